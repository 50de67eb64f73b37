import pyarrow as pa
import pytest

from xmf_spark.distributed.review_copies import IS_COPY, mark_review_copies
from xmf_spark.evaluation.review_copies import ReviewIndex, normalize_texts

REVIEW = (
    "The lighthouse scenes don't drag for a second, and the keeper's final monologue left the "
    "whole theater silent. Only the soundtrack disappoints, with its endless accordion."
)
CHINESE_REVIEW = "灯塔那几场戏一点都不拖沓，守塔人最后的独白让全场安静下来，只有配乐令人失望。"
DISCLAIMER = "Warning: the following review may contain spoilers. "
REVIEWS = [
    REVIEW,
    CHINESE_REVIEW,
    "Loved it",
    "好看",
    "★★★★",
    DISCLAIMER + "A submarine comedy that sinks within minutes and never comes up for air again.",
    DISCLAIMER + "Three generations of beekeepers quarrel over a hive, and it is riveting stuff.",
]


def is_copy(post, reviews=REVIEWS):
    posts = pa.array(["An unrelated first post", post, ""])
    mask = ReviewIndex(normalize_texts(pa.array(reviews))).find_copies(
        normalize_texts(posts), posts
    )
    assert not mask[[0, 2]].any()
    return mask[1]


@pytest.mark.parametrize(
    "post",
    [
        REVIEW,
        REVIEW.upper().replace("'", "").replace(",", " -"),
        f"I rated The Keeper ★★★★☆ {REVIEW} https://example.org/r/1 via @films",
        f"My review of The Keeper of the Northern Light (2019), 4/5: {REVIEW[:45]}… #films",
        f"My review of The Keeper of the Northern Light (2019): {REVIEW[:25]}... #films",
        REVIEW[:14],
        REVIEW[50:],
        REVIEW.replace("lighthouse", "tower").replace("endless", "tiresome"),
        "Long day at the harbor office again, with nothing but forms to fill in. " * 9 + REVIEW,
        f"我看过《守塔人》★★★★ {CHINESE_REVIEW[:14]}... http://example.org/1",
        "燈塔那幾場戲一點都不拖沓 守塔人最後的獨白讓全場安靜下來",
        "LOVED IT!!!",
        "The Keeper 4/5 loved it https://example.org/r/2",
        "看过《守塔人》：好看！（来自某网站）",
        f"Watched Deep Trouble: {REVIEWS[5][:80]}…",
    ],
)
def test_a_copy_of_a_review_is_found(post):
    assert is_copy(post)


@pytest.mark.parametrize(
    "post",
    [
        "We went sailing and the children loved it so much",
        "今天的晚霞真好看啊",
        "The lighthouse is closed on Mondays, so we went to the theater.",
        DISCLAIMER + "My neighbor's novel about competitive knitting has a twist that nobody will "
        "see coming, and I have been asked to keep it secret until spring.",
        "★★★★",
    ],
)
def test_a_post_that_only_shares_a_phrase_with_a_review_is_kept(post):
    assert not is_copy(post)


def test_an_author_whose_reviews_have_no_words_has_no_copies():
    assert not is_copy(REVIEW, ["!!!"])


def test_only_the_authors_own_reviews_count_across_batches(spark):
    posts = [(user, text) for user in "abc" for text in (REVIEW, CHINESE_REVIEW, "Nice weather")]
    reviews = [("a", REVIEW), ("a", "Dull"), ("a", "Too long"), ("b", CHINESE_REVIEW), ("d", "Hm")]
    key = "spark.sql.execution.arrow.maxRecordsPerBatch"
    original = spark.conf.get(key)
    spark.conf.set(key, 2)
    try:
        rows = mark_review_copies(
            spark.createDataFrame(posts, "user_id string, text string"),
            spark.createDataFrame(reviews, "user_id string, review string"),
        ).collect()
    finally:
        spark.conf.set(key, original)
    assert sorted((row.user_id, row.text) for row in rows) == sorted(posts)
    copies = {(row.user_id, row.text) for row in rows if row[IS_COPY]}
    assert copies == {("a", REVIEW), ("b", CHINESE_REVIEW)}
