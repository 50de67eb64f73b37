import subprocess
import sys
from pathlib import Path

import pytest

from tests.text.tokens import tokenize_post
from xmf_spark.settings.text import TextSettings
from xmf_spark.store.encoders import EncoderRecord, StoredEncoder
from xmf_spark.text.lexicon import Lexicon, read_lexicon

FORMAT_1_STORE = Path(__file__).parents[1] / "compatibility" / "format-1-0.1.0" / "store"


@pytest.mark.parametrize(
    ("post", "expected"),
    [
        ("ピアノとギターが好きです", "ピアノ ギター 好き"),
        ("ﾋﾟｱﾉとｷﾞﾀｰ", "ピアノ ギター"),
        ("ヒ\u309aアノとキ\u3099ター", "ピアノ ギター"),
        ("𠮷 新しいiPhoneでゲーム", "𠮷 新しい iphone ゲーム"),
        ("ผมชอบฟังเพลงและอ่านหนังสือ", "ชอบ ฟัง เพลง อ่าน หนังสือ"),
        ("ดื่มน้ำเย็นๆ", "ดื่ม น้ำ เย็น"),
        ("ฟังjazzสนุก555", "ฟัง jazz สนุก"),
        ("ຂ້ອຍມັກເບິ່ງຮູບເງົາ", "ຂ້ອຍ ມັກ ເບິ່ງ ຮູບເງົາ"),
        ("ខ្ញុំចូលចិត្ត", "ខ្ញុំ ចូលចិត្ត"),
        ("ကျွန်တော်ရုပ်ရှင်", "ကျွန်တော် ရုပ်ရှင်"),
        ("हिन्दी किताबें தமிழ் 电影", "हिन्दी किताबें தமிழ் 电影"),
        ("영화 음악", "영화 음악"),
    ],
)
def test_each_script_is_split_at_its_word_boundaries(post, expected):
    assert tokenize_post(post) == expected.split()


@pytest.mark.parametrize(
    ("post", "expected"),
    [
        ("東京で機械の勉強をする #時間", "東京 機械 勉強 時間"),
        ("音楽 時間", "音楽 時間"),
        ("這部電影的音樂很像トトロ", "这部 电影 音乐 像 トトロ"),
        ("時間 (づ￣3￣)づ", "时间"),
    ],
)
def test_han_characters_are_simplified_only_outside_japanese_posts(post, expected):
    assert tokenize_post(post) == expected.split()


def test_the_dictionary_and_stop_words_apply_to_japanese(tmp_path):
    (tmp_path / "words").write_text("機械学習\nアニ\n", "utf-8")
    (tmp_path / "stop").write_text("東京\n", "utf-8")
    files = TextSettings(dictionary=str(tmp_path / "words"), stop_words=str(tmp_path / "stop"))
    post = "東京で機械学習とアニメ"
    assert tokenize_post(post) == ["東京", "機械", "学習", "アニメ"]
    assert tokenize_post(post, read_lexicon(files)) == ["機械学習", "アニメ"]


def test_icu_is_loaded_only_for_the_scripts_that_need_it():
    script = (
        "import sys; from tests.text.tokens import tokenize_post\n"
        "for post in ['電影音乐 café', 'アニメ']:\n"
        "    tokenize_post(post); print('icu4py' in sys.modules)"
    )
    root = Path(__file__).parents[2]
    output = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=root)
    assert output.split() == ["False", "True"]


def test_a_stored_encoder_keeps_the_rules_that_made_its_vocabulary(tmp_path):
    released = StoredEncoder.at(FORMAT_1_STORE, "dba3cb3bccbfd0a4").record()
    current = StoredEncoder("current", tmp_path)
    current.write_record(EncoderRecord(TextSettings(), 0, Lexicon(), 0, None))
    post = "東京のアニメ RT @desk: market"
    assert tokenize_post(post, released.lexicon) == ["东京", "のアニメ", "rt", "market"]
    assert tokenize_post(post, current.record().lexicon) == ["東京", "アニメ"]
    assert released.settings.vocabulary_ranking == "occurrences"
