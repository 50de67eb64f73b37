"""Training the encoder in one task, then applying it in many."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from xmf_spark.cores import threads_per_task
from xmf_spark.disk import path_exists
from xmf_spark.distributed.counting import count_posts
from xmf_spark.distributed.exchange import each
from xmf_spark.distributed.regrouping import (
    build_vocabulary,
    for_each_share,
    share_count,
    write_histories,
)
from xmf_spark.distributed.task_resources import explain_address_space_limit, get_assigned_gpu
from xmf_spark.errors import InputError
from xmf_spark.settings.text import TextSettings
from xmf_spark.store.counts import Shard, counts_folder, read_table, write_table
from xmf_spark.store.encoders import EncodedUsers, StoredEncoder, write_users
from xmf_spark.store.files import whole_folder
from xmf_spark.text.counting import BETWEEN_WORDS
from xmf_spark.text.extras import require_encoder_packages
from xmf_spark.text.sdae import Sdae
from xmf_spark.text.users import Bags
from xmf_spark.text.vocabulary import VocabularyRule
from xmf_spark.text.word_vectors import MIN_COUNT, WordModel

# Enough users to find D's mean and variance.
_STANDARDISING_SAMPLE = 2048


class NoWordsError(InputError):
    """The posts leave an encoder nothing to learn from."""


def train_and_encode(
    spark: SparkSession,
    shards: list[Shard],
    target: StoredEncoder,
    scratch: Path,
    device: str = "auto",
) -> int:
    """Add a model to `target`, made as its record says, and its users. Return how many they are."""
    if not any(shard.entries for shard in shards):
        raise NoWordsError(
            "The posts hold no words, apart from markup, signs, numbers and stop words. "
            "Check their text column, or do without them with --encoder none."
        )
    threads = threads_per_task(spark, 1)
    if share_count(spark, shards) > 1:
        return _train_and_encode(spark, shards, target, threads, device, scratch)
    in_one_task = partial(_train_and_encode, None, shards, target, threads, device)
    return each(spark, in_one_task, [scratch])[0]


def encode_with(
    spark: SparkSession, encoder: StoredEncoder, posts: DataFrame, folder: Path
) -> EncodedUsers:
    """Apply a stored encoder to the authors of `posts` (user_id, text), reading them once.

    The result goes into `folder`, which must not exist yet, and which every executor must reach.
    """
    folder = folder.absolute()
    if path_exists(folder):
        raise FileExistsError(folder)
    loaded = encoder.load()
    with whole_folder(folder) as draft, counts_folder(draft) as scratch:
        shards = count_posts(posts, loaded.lexicon, scratch)
        counts = for_each_share(spark, shards, loaded.words, partial(_encode, encoder, draft))
    return EncodedUsers(folder, sum(counts), loaded.bag_size)


def _train_and_encode(
    spark: SparkSession | None,
    shards: list[Shard],
    target: StoredEncoder,
    threads: int,
    device: str,
    scratch: Path,
) -> int:
    record = target.record()
    settings, histories = record.settings.model_copy(update={"device": device}), []
    ranking, size = settings.vocabulary_ranking, settings.vocabulary_size
    if settings.encoder == "sdae":
        totals = build_vocabulary(spark, shards, VocabularyRule(ranking, size))
    else:
        rule = VocabularyRule(ranking, size, min_occurrences=MIN_COUNT, keeps_all_words=True)
        totals = build_vocabulary(spark, shards, rule)
        if not len(totals):
            raise NoWordsError(
                f"No word occurs {MIN_COUNT} times in the posts, which {settings.encoder} needs. "
                "Give more posts, or use --encoder sdae."
            )
        histories = write_histories(spark, shards, scratch)
    words = totals["word"].combine_chunks()
    shares = for_each_share(
        spark, shards, words, lambda _, bags: write_table(scratch, bags.to_table(), is_packed=False)
    )
    read = partial(_read_bags, len(words))

    def train(seed: int) -> None:
        if settings.encoder == "sdae":
            target.write_model(words, _trained_sdae(map(read, shares), settings, seed, threads))
        else:
            model = _trained_word_model(totals, shares, histories, settings, seed)
            target.write_model(words, model)

    def encode(part: int) -> int:
        return _encode(target, target.users_folder, part, read(shares[part]))

    each(spark, train, [record.seed])
    return sum(each(spark, encode, range(len(shares))))


def _encode(encoder: StoredEncoder, folder: Path, part: int, bags: Bags) -> int:
    write_users(folder, part, *encoder.load().encode_bags(bags))
    return len(bags)


def _read_bags(word_count: int, share: Path) -> Bags:
    return Bags.from_table(read_table(share), word_count)


def _first_users(shares: Iterable[Bags], size: int) -> Bags:
    parts: list[Bags] = []
    for bags in shares:
        parts.append(bags if len(bags) <= size else bags.take(np.arange(size)))
        size -= len(parts[-1])
        if not size:
            break
    return Bags.stack(parts)


def _read_histories(files: Sequence[Path]) -> Iterator[list[list[str]]]:
    """Each user's posts, as lists of words."""
    for posts in map(read_table, files):
        ends = pc.run_end_encode(posts["user_id"].combine_chunks()).run_ends.to_pylist()
        for start, end in pairwise([0, *ends]):
            yield [post.split(BETWEEN_WORDS) for post in posts["words"][start:end].to_pylist()]


def _trained_sdae(shares: Iterable[Bags], settings: TextSettings, seed: int, threads: int) -> Sdae:
    # Importing torch takes seconds, and only this task needs it.
    with explain_address_space_limit():
        from xmf_spark.text.sdae_training import train_sdae

    sample = _first_users(shares, settings.sdae_sample).word_counts
    return train_sdae(sample, settings, seed, threads, get_assigned_gpu())


def _trained_word_model(
    totals: pa.Table,
    shares: Sequence[Path],
    histories: Sequence[Path],
    settings: TextSettings,
    seed: int,
) -> WordModel:
    # An executor may lack what the driver has.
    require_encoder_packages(settings.encoder)
    from xmf_spark.text.word_training import Corpus, train_doc2vec, train_word2vec

    corpus = Corpus(
        dict(zip(totals["word"].to_pylist(), totals["total"].to_pylist(), strict=True)),
        partial(_read_histories, histories),
    )
    read = partial(_read_bags, len(totals))
    model: WordModel
    if settings.encoder == "word2vec":
        model = train_word2vec(corpus, settings, seed)
    else:
        writers = np.zeros(len(totals), np.int64)
        for bags in map(read, shares):
            writers += np.bincount(bags.word_counts.indices, minlength=len(totals))
        model = train_doc2vec(corpus, writers, settings, seed)
    return model.standardised(_first_users(map(read, shares), _STANDARDISING_SAMPLE).word_counts)
