import pyarrow as pa
import pytest

from xmf_spark.text.lexicon import Lexicon
from xmf_spark.text.titles import TitleFinder, telling_titles

TITLES = [
    "流浪地球",
    "哈利·波特",
    "The Ring (2002)",
    "Amélie Poulain",
    "哆啦A梦",
    "美麗人生",
    "朋友",
    "Love",
    "It Is",
    "2012",
    "!!!",
    "在路上",
    "東京物語",
    "となりのトトロ",
    "アニメ",
    "แฟนฉันกลับมา",
]


@pytest.fixture(scope="module")
def finder():
    return TitleFinder(telling_titles(TITLES, ["《在路上》", ""], Lexicon()))


@pytest.mark.parametrize(
    ("post", "expected"),
    [
        ("昨天看了《流浪地球》，不错", True),
        ("重温哈利波特", True),
        ("重温哈利•波特", True),
        ("ＴＨＥ　ring!", True),
        ("看了the ring之后", True),
        ("Ame\u0301lie Poulain", True),
        ("哆啦a夢", True),
        ("美丽人生", True),
        ("きのう東京物語を見ました", True),
        ("きのうとなりのトトロをみました", True),
        ("ชอบแฟนฉันกลับมามาก", True),
        ("アニメが好きです", False),
        ("great RT @someone: the ring", False),
        ("breathe ring, the ringing", False),
        ("他在流浪，地球很大", False),
        ("好看 //@someone: 流浪地球", False),
        ("朋友 love, it is 2012!!!", False),
        ("我在路上", False),
        ("", False),
    ],
)
def test_a_post_is_on_topic_if_it_names_an_unambiguous_title(finder, post, expected):
    posts = pa.array(["第一行\n流浪", post, "地球 😀", "流浪地球"])
    assert finder.on_topic(posts).tolist() == [False, expected, False, True]


def test_a_title_is_found_inside_a_longer_one_that_does_not_match():
    finder = TitleFinder(["the ring", "he ring of", "ring of fire"])
    assert finder.on_topic(pa.array(["breathe ring of fire"])).tolist() == [True]


def test_ambiguous_titles_alone_leave_nothing_to_look_for():
    assert telling_titles(["朋友", "Love"], [], Lexicon()) == []
