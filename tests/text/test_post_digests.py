import numpy as np
import pyarrow as pa
import pytest

from xmf_spark.text.post_digests import PostStatus, classify_posts, digest_words

NEW, UNCHANGED, EDITED, RECOUNTED = PostStatus
SCHEMA = pa.schema({"user_id": pa.string(), "id_digest": pa.int32(), "words_digest": pa.int32()})
STORED = [("ann", 1, 10), ("ann", -2, -20), ("bo", None, 30), ("bo", None, 30)]


def build_table(rows):
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], SCHEMA)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (STORED, [UNCHANGED] * 4),
        ([("ann", -2, -20), ("ann", 3, 40)], [UNCHANGED, NEW]),
        ([("ann", 3, 10)], [NEW]),
        ([("cy", 1, 10)], [NEW]),
        ([("ann", None, 10), ("bo", 7, 30)], [UNCHANGED, UNCHANGED]),
        ([("ann", 1, 10), ("ann", None, 10)], [UNCHANGED, NEW]),
        ([("ann", 1, 11), ("ann", 3, 40)], [EDITED, NEW]),
        ([("ann", 1, 11), *STORED[1:3], ("ann", 3, 40)], [*[RECOUNTED] * 2, UNCHANGED, RECOUNTED]),
    ],
)
def test_posts_match_by_id_or_else_by_words(given, expected):
    assert classify_posts(build_table(given), build_table(STORED)).tolist() == expected


def test_a_stored_post_matches_only_one_of_several_repeats():
    status = classify_posts(build_table([("bo", None, 30)] * 3), build_table(STORED))
    assert sorted(status) == [NEW, UNCHANGED, UNCHANGED]


def test_the_words_digest_depends_on_word_counts_and_not_on_order():
    posts = [[0, 1, 2], [2, 0, 1], [], [0, 1, 2, 2], [0, 1]]
    offsets = np.cumsum([0, *map(len, posts)])
    indices = np.array([index for post in posts for index in post])
    digests = digest_words(pa.array(["robot", "花园", "piano"]), indices, offsets)
    assert digests[0] == digests[1]
    assert len(set(digests)) == 4
    other_block = digest_words(pa.array(["花园", "robot"]), np.array([0, 1]), np.array([0, 2]))
    assert other_block[0] == digests[4]
