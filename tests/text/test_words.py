import difflib
import random
from pathlib import Path

import jieba
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.text.tokens import tokenize_post as words
from xmf_spark.errors import InputError
from xmf_spark.settings.text import TextSettings
from xmf_spark.text.lexicon import Lexicon, read_lexicon
from xmf_spark.text.segmenting import segmenter_for, tokenize

PLAIN = Lexicon()


@pytest.mark.parametrize(
    ("post", "expected"),
    [
        ("周末去爬山了[太阳][doge]", "周末 爬山"),
        ("#电影#音乐 http://t.cn/A0b1?x=2小说", "电影 音乐 小说"),
        ("好笑//@路人甲:动画片值得看\n第二行//@路人乙:同意", "好笑"),
        ("@路人甲 @路人乙@Some_One 电影", "电影"),
        ("回复@路人甲:电影", "电影"),
        ("感谢@路人甲，电影@路人乙[心]", "感谢 电影"),
        ("电影@路人甲", "电影"),
        ("@Some_One喜欢电影音乐小说", "喜欢 电影 音乐 小说"),
        ("@老师今天推荐的电影很好看", "老师 今天 推荐 电影 好看"),
        ("转发微博", ""),
        ("轉發微博", ""),
        ("Repost", ""),
        ("分享图片 网页链接", ""),
        ("音乐 路人甲的微博视频 ", "音乐"),
        ("音乐，电影的微博视频", "音乐 电影"),
        ("音乐 ...全文", "音乐"),
        ("背诵全文", "背诵 全文"),
        ("抱歉，此微博已被作者删除。查看帮助：http://t.cn/x", ""),
        ("电\u200b影\u3000音乐❤️🙏", "电影 音乐"),
        ("這部電影的音樂", "这部 电影 音乐"),
        ("乾隆", "乾隆"),
        ("It isn't the GUITAR, it's 2 Ｐｅｄａｌｓ&amp;<br />mp3", "guitar pedals mp3"),
        ("喜欢Café和cafe\u0301 Привет", "喜欢 café café привет"),
        ("电影\x00音乐\r\n小说", "电影 音乐 小说"),
        (None, ""),
    ],
)
def test_a_post_gives_its_authors_own_words(post, expected):
    assert words(post) == expected.split()


PIECES = ["电影", "音樂", "好看", "ab", "//", "http://", *"é7@:[]# \n\u200b"]
PIECES += ["アニメ", "の", "東京", "หนัง", "\u0e31", "<b>", "&gt; ", "RT @a", "[quote]"]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.lists(st.sampled_from(PIECES) | st.text(max_size=2)).map("".join), min_size=1))
def test_a_posts_words_do_not_depend_on_its_neighbours(posts):
    together = tokenize(pa.array(posts), PLAIN)
    alone = [tokenize(pa.array([post]), PLAIN).spellings.to_pylist() for post in posts]
    assert together.per_post.tolist() == [len(post) for post in alone]
    assert together.spellings.to_pylist() == [word for post in alone for word in post]


def test_users_files_apply_in_any_spelling_and_are_then_forgotten(tmp_path):
    (tmp_path / "words").write_text("音樂電影 500 n\r\n\r\nB站\napp\n", "utf-8-sig")
    (tmp_path / "stop").write_text("小說\nGuitar\n", "utf-8")
    files = TextSettings(dictionary=str(tmp_path / "words"), stop_words=str(tmp_path / "stop"))
    post = "音乐电影，b站 apple 的小说 guitar"
    assert words(post, read_lexicon(files)) == ["音乐电影", "b站", "apple"]
    assert words(post) == ["音乐", "电影", "站", "apple", "小说", "guitar"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        ("电影".encode("gb18030") + b"\xff", "not UTF-8"),
        ("电影\n音乐 0".encode(), "line 2: the frequency 0"),
    ],
)
def test_a_bad_dictionary_is_named(tmp_path, content, message):
    path = tmp_path / "words.txt"
    if content:
        path.write_bytes(content)
    with pytest.raises(InputError, match=f"words.txt.*{message}"):
        read_lexicon(TextSettings(dictionary=str(path)))


@pytest.mark.parametrize("own_word_count", [0, 300])
def test_rjieba_gives_jiebas_tokens(own_word_count):
    lines = (Path(jieba.__file__).parent / "dict.txt").read_text("utf-8").splitlines()
    known, frequencies = zip(*((w, int(n)) for w, n, _ in map(str.split, lines)), strict=True)
    rng = random.Random(0)
    drawn = rng.choices(known, frequencies, k=30_000)
    sentences = ["".join(drawn[start : start + 12]) for start in range(0, len(drawn), 12)]
    # Cut from the text at random, so that they are new words and do occur.
    own = tuple((s[3:7], rng.choice([None, 5, 2000])) for s in sentences[:own_word_count])

    expected, found = (
        list(map(segmenter_for(Lexicon(name, own)), sentences)) for name in ("jieba", "rjieba")
    )
    equal = sum(
        block.size
        for pair in zip(expected, found, strict=True)
        for block in difflib.SequenceMatcher(None, *pair).get_matching_blocks()
    )
    assert equal >= 0.999 * sum(map(len, expected))
    used = sum(word in tokens for (word, _), tokens in zip(own, found, strict=False))
    assert used >= own_word_count / 2
