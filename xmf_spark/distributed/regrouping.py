"""Bringing together what blocks of counts hold apart: each word's counts, and each user's words.

Every shard is read once. Users are shared out by a hash of their ids, and come in the order of
those hashes and then of the ids, however many shares there are.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from xmf_spark.cores import task_count
from xmf_spark.distributed.exchange import Stage, by_hash, exchange, lots
from xmf_spark.store.counts import Shard, write_table
from xmf_spark.tables.flow import text_hashes
from xmf_spark.text.users import Bags
from xmf_spark.text.vocabulary import (
    VocabularyRule,
    list_word_users,
    merge_word_statistics,
    select_candidates,
    select_vocabulary,
)

_FEWEST_ENTRIES = 2_000_000
_MOST_ENTRIES = 12_000_000
_MOST_POSTS = 300_000
_WORD_TOTALS = pa.schema({"word": pa.string(), "total": pa.int64()})
_WORD_USERS = pa.field("users", pa.list_(pa.uint32()))


def share_count(spark: SparkSession | None, shards: Sequence[Shard]) -> int:
    entries = sum(shard.entries for shard in shards)
    return task_count(spark, entries, _FEWEST_ENTRIES, _MOST_ENTRIES)


def build_vocabulary(
    spark: SparkSession | None, shards: Sequence[Shard], rule: VocabularyRule
) -> pa.Table:
    """word and total (its number of occurrences) of the words that `rule` selects, by rank."""
    count = share_count(spark, shards)
    own = _lots(shards, count)
    schema = _WORD_TOTALS.append(_WORD_USERS) if rule.counts_users else _WORD_TOTALS

    def send(task: int, _: list[pa.Table]) -> Iterator[pa.Table]:
        for shard in own[task]:
            rows = shard.totals()
            if rule.counts_users:
                bags = shard.read_bags(len(rows))
                users = list_word_users(bags.word_counts, text_hashes(bags.user_ids))
                rows = rows.append_column(_WORD_USERS, users)
            # A shard may list the words of posts that it leaves out, with a total of 0.
            rows = rows.filter(rows["total"].to_numpy() > 0)
            yield by_hash(rows, text_hashes(rows["word"].combine_chunks()), count)

    def receive(_: int, parts: list[pa.Table]) -> pa.Table:
        rows = pa.concat_tables([schema.empty_table(), *parts])
        return select_candidates(merge_word_statistics(rows), rule)

    candidates = exchange(spark, [Stage(count, send)], Stage(count, receive))
    return select_vocabulary(pa.concat_tables(candidates), rule)


def for_each_share[Result](
    spark: SparkSession | None,
    shards: Sequence[Shard],
    vocabulary: pa.StringArray,
    use: Callable[[int, Bags], Result],
) -> list[Result]:
    """Call `use` with each share's number, and its users who wrote a word of the vocabulary."""
    count = share_count(spark, shards)
    own = _lots(shards, count)

    def send(task: int, _: list[pa.Table]) -> Iterator[pa.Table]:
        for shard in own[task]:
            bags = shard.bags(vocabulary)
            yield by_hash(bags.to_table(), text_hashes(bags.user_ids), count)

    def receive(share: int, parts: list[pa.Table]) -> Result:
        nothing = Bags.empty(len(vocabulary)).to_table()
        bags = Bags.from_table(pa.concat_tables([nothing, *parts]), len(vocabulary)).added_up()
        return use(share, bags.take(_order(pa.table({"user_id": bags.user_ids}))))

    return exchange(spark, [Stage(count, send)], Stage(count, receive))


def write_histories(
    spark: SparkSession | None, shards: Sequence[Shard], folder: Path
) -> list[Path]:
    """Files of user_id and words, a row for each post, in an order of their own."""
    count = 1 + sum(shard.posts for shard in shards) // _MOST_POSTS
    own = _lots(shards, count)

    def send(task: int, _: list[pa.Table]) -> Iterator[pa.Table]:
        for posts in map(Shard.histories, own[task]):
            yield by_hash(posts, text_hashes(posts["user_id"].combine_chunks()), count)

    def receive(_: int, parts: list[pa.Table]) -> Path | None:
        if not parts:
            return None
        posts = pa.concat_tables(parts)
        return write_table(folder, posts.take(_order(posts)))

    return list(filter(None, exchange(spark, [Stage(count, send)], Stage(count, receive))))


def _lots(shards: Sequence[Shard], count: int) -> list[list[Shard]]:
    return lots(shards, [shard.entries for shard in shards], count)


def _order(rows: pa.Table) -> np.ndarray:
    """By the hash of user_id, and then by each column."""
    keys = rows.add_column(0, "hash", pa.array(text_hashes(rows["user_id"].combine_chunks())))
    return pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]).to_numpy()
