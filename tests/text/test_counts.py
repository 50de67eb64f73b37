import random
from collections import Counter, defaultdict

import pyarrow as pa
import pytest

from xmf_spark.distributed import exchange, regrouping
from xmf_spark.distributed.regrouping import build_vocabulary, for_each_share
from xmf_spark.store.counts import write_shard
from xmf_spark.text.counting import count_words
from xmf_spark.text.lexicon import Lexicon
from xmf_spark.text.users import Bags
from xmf_spark.text.vocabulary import VocabularyRule

WORDS = ["电影", "音乐", "小说", *(f"word{number}" for number in range(60))]


@pytest.fixture(scope="module")
def posts():
    rng = random.Random(0)
    rows = [(f"{rng.randrange(40):03}", rng.choices(WORDS, k=rng.randrange(6))) for _ in range(300)]
    return [*rows, ("silent", []), ("rare", ["unheard"])]


def shards_of(posts, folder, block_size):
    table = pa.table({"user_id": [u for u, _ in posts], "text": [" ".join(w) for _, w in posts]})
    blocks = count_words(table.to_batches(1 + block_size // 20), Lexicon(), block_size)
    return [write_shard(folder, block) for block in blocks]


def regrouped(shards, size):
    rule = VocabularyRule("occurrences", size)
    vocabulary = build_vocabulary(None, shards, rule)["word"].combine_chunks()
    return vocabulary, Bags.stack(for_each_share(None, shards, vocabulary, lambda _, bags: bags))


@pytest.mark.parametrize(("block_size", "share_size"), [(10**6, 10**6), (150, 250), (400, 12)])
def test_counts_equal_plain_counting_however_they_are_split(
    posts, tmp_path, monkeypatch, block_size, share_size
):
    monkeypatch.setattr(regrouping, "_MOST_ENTRIES", share_size)
    monkeypatch.setattr(exchange, "_OUTBOX_BYTES", 1000)
    totals = Counter(word for _, words in posts for word in words)
    top = sorted(totals, key=lambda word: (-totals[word], word))[:30]
    expected = defaultdict(Counter)
    for user, words in posts:
        expected[user].update(word for word in words if word in top)
    post_counts = Counter(user for user, _ in posts)

    vocabulary, bags = regrouped(shards_of(posts, tmp_path, block_size), 30)

    users = bags.user_ids.to_pylist()
    assert vocabulary.to_pylist() == top
    assert sorted(users) == sorted(user for user in expected if expected[user])
    assert bags.word_counts.toarray().tolist() == [[expected[u][w] for w in top] for u in users]
    assert bags.post_counts.tolist() == [post_counts[user] for user in users]


def test_users_come_in_one_order_for_any_order_of_posts_and_any_split(posts, tmp_path, monkeypatch):
    _, whole = regrouped(shards_of(posts, tmp_path, 10**6), 30)
    monkeypatch.setattr(regrouping, "_MOST_ENTRIES", 100)
    _, split = regrouped(shards_of(posts[::-1], tmp_path, 200), 30)
    assert len(whole) > 30
    assert whole.to_table() == split.to_table()


def test_a_block_with_no_words_still_counts_its_posts(tmp_path):
    shards = shards_of([("a", []), ("a", ["the"]), ("a", ["电影"])], tmp_path, block_size=1)
    _, bags = regrouped(shards, 5)
    assert [shard.entries for shard in shards] == [0, 0, 1]
    assert bags.post_counts.tolist() == [3]
