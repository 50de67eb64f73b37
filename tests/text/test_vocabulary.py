import random
from collections import Counter

import pyarrow as pa
import pytest

from xmf_spark.distributed import regrouping
from xmf_spark.runlog import RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.text import PAPER_TEXT, TextSettings
from xmf_spark.store.counts import write_shard
from xmf_spark.text.counting import count_words
from xmf_spark.text.lexicon import Lexicon
from xmf_spark.text.vocabulary import VocabularyRule
from xmf_spark.workflows.embed import embed_posts

# They sort before every other word, so a tie by spelling would favor them.
SPAM_WORDS = [f"aaa{number:03}" for number in range(200)]
BOT_POSTS = [("bot", SPAM_WORDS)] * 20


def generate_posts():
    generator = random.Random(0)
    words = [f"word{number}" for number in range(300)]
    weights = [1 / rank for rank in range(1, 301)]
    return [
        (f"user{generator.randrange(20)}", generator.choices(words, weights, k=5))
        for _ in range(150)
    ]


def create_table(posts):
    users, words = zip(*posts, strict=True)
    return pa.table({"user_id": users, "text": list(map(" ".join, words))})


@pytest.fixture
def select_words(tmp_path):
    def select(posts, rule, block_size=10**6):
        batches = create_table(posts).to_batches(1 + block_size // 20)
        blocks = count_words(batches, Lexicon(), block_size)
        shards = [write_shard(tmp_path, block) for block in blocks]
        return regrouping.build_vocabulary(None, shards, rule)["word"].to_pylist()

    return select


@pytest.mark.parametrize(("block_size", "partition_size"), [(10**6, 10**6), (200, 50)])
def test_words_are_ranked_by_distinct_users_however_posts_are_split(
    select_words, monkeypatch, block_size, partition_size
):
    monkeypatch.setattr(regrouping, "_MOST_ENTRIES", partition_size)
    posts = generate_posts()
    pairs = {(user, word) for user, words in posts for word in words}
    user_counts = Counter(word for _, word in pairs)
    expected = sorted(user_counts, key=lambda word: (-user_counts[word], word))[:40]
    assert select_words(posts, VocabularyRule("users", 40), block_size) == expected


def test_a_bot_does_not_change_a_full_vocabulary(select_words):
    rule = VocabularyRule("users", 40)
    assert select_words(generate_posts() + BOT_POSTS, rule) == select_words(generate_posts(), rule)


def test_an_account_that_repeats_common_words_counts_as_one_user(select_words):
    post = ("prolific", [f"word{number}" for number in range(20, 300, 2)])
    rule = VocabularyRule("users", 40)
    expected = select_words([*generate_posts(), post], rule)
    assert select_words(generate_posts() + [post] * 50, rule) == expected


def test_single_user_words_come_last_and_alternate_between_accounts(select_words):
    posts = [("ann", ["shared", "violin", "violin", "cello"]), ("bob", ["shared", "tennis"])]
    expected = ["shared", "aaa000", "tennis", "violin", "aaa001", "cello"]
    assert select_words(posts + BOT_POSTS, VocabularyRule("users", 6)) == expected


@pytest.mark.parametrize("keeps_all_words", [False, True])
def test_a_bot_gets_only_its_fraction_of_unused_capacity_on_any_partitions(
    select_words, monkeypatch, keeps_all_words
):
    posts = generate_posts() + BOT_POSTS
    rule = VocabularyRule("users", 300, keeps_all_words=keeps_all_words)
    words = select_words(posts, rule)
    # All 20 other users wrote word0.
    assert len(set(words) & set(SPAM_WORDS)) == 300 // 20
    monkeypatch.setattr(regrouping, "_MOST_ENTRIES", 50)
    assert select_words(posts[::-1], rule, block_size=400) == words


def embed_with_bot(spark, store, **options):
    posts = spark.createDataFrame(create_table(generate_posts() + BOT_POSTS)).coalesce(1)
    settings = TextSettings(vocabulary_size=40, word_epochs=1, **options)
    return embed_posts(spark, posts, settings, CommonSettings(store=str(store)), RunLog())


@pytest.mark.parametrize(("encoder", "spam_count"), [("sdae", 0), ("word2vec", 2), ("doc2vec", 2)])
def test_a_bot_stays_out_of_the_stored_vocabulary(spark, tmp_path, encoder, spam_count):
    stored = embed_with_bot(spark, tmp_path, encoder=encoder)
    assert set(stored.vocabulary()).isdisjoint(SPAM_WORDS)
    # Word vectors also cover the words after the vocabulary, where an account gets 40 // 20.
    assert len(set(stored.load().words.to_pylist()) & set(SPAM_WORDS)) == spam_count


def test_the_paper_preset_stores_the_most_frequent_words(spark, tmp_path):
    stored = embed_with_bot(spark, tmp_path, vocabulary_ranking=PAPER_TEXT["vocabulary_ranking"])
    totals = Counter(word for _, words in generate_posts() + BOT_POSTS for word in words)
    assert stored.vocabulary() == sorted(totals, key=lambda word: (-totals[word], word))[:40]
