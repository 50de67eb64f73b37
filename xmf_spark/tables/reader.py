"""The one reader of every job's inputs. Each `read_` function returns a `Table`."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from xmf_spark.errors import InputError
from xmf_spark.settings.common import DEFAULT_DOMAIN
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.tables.flow import Flow
from xmf_spark.tables.kinds import kind_named
from xmf_spark.tables.layout import Reading
from xmf_spark.tables.listing import CATALOG_PREFIX, SourceFile, list_files
from xmf_spark.tables.ratings_table import RatingsTable
from xmf_spark.tables.scan import (
    Origin,
    Scan,
    catalog_table,
    flow_of_cells,
    flow_of_pieces,
    own_cells,
    pieces_of,
    scan_files,
    scan_frame,
)
from xmf_spark.tables.table import FrameTable, Table
from xmf_spark.tables.task_table import TaskTable

# A path, glob, URI or `table:NAME`, or a DataFrame.
Source = str | DataFrame

# Marks followers who have no account. Ids are read without outer spaces, so none can equal these.
UNLINKED_PREFIX = " social:"
_MAX_BROADCAST_ACCOUNTS_BYTES = 32 * 1024 * 1024


def read_ratings(
    spark: SparkSession,
    inputs: InputSettings,
    domains: tuple[str, ...],
    source: Source | None = None,
    model_scales: Mapping[str, tuple[float, float]] | None = None,
) -> TaskTable:
    """domain, user_id, item_id, rating, timestamp, review, fold, user_fold, of every domain.

    For fold-in, `model_scales` has each stored model's rating scale. It decides which values mean
    "not rated", because the distribution of a few new ratings does not. Rows that are not rated
    are then kept with a null rating, so that they can withdraw a stored one.
    """
    reading = reading_for("ratings", inputs, domains)
    origin, scan = _plan_scan(spark, inputs.ratings if source is None else source, reading, domains)
    return RatingsTable(origin, scan, reading, inputs, domains, model_scales)


def read_posts(
    spark: SparkSession,
    inputs: InputSettings,
    source: Source | None = None,
    accounts: Source | None = None,
    with_ids: bool = False,
    with_timestamp: bool = False,
) -> FrameTable:
    """user_id, text, under the rating site's ids. `source` and `accounts` stand in for paths.

    `with_ids` adds post_id and author_id, which is the user_id before the accounts are applied.
    """
    reading = reading_for("posts", inputs) if with_timestamp else posts_reading(inputs)
    source = inputs.posts if source is None else source
    table = FrameTable(_scan(spark, source, reading), reading, inputs)
    columns = ["text", "author_id", "post_id"] if with_ids else ["text"]
    columns += ["timestamp"] if with_timestamp else []
    table.frame = table.frame.withColumn("author_id", F.col("user_id")).select("user_id", *columns)
    if linked := _links(spark, inputs, accounts):
        account_table, links = linked
        joined = table.frame.join(links, F.col("user_id") == F.col("social_id"), "left")
        table.link(account_table, joined, F.col("owners").isNotNull())
        table.frame = table.frame.select(F.explode("owners").alias("user_id"), *columns)
    return table


def read_follows(
    spark: SparkSession,
    inputs: InputSettings,
    source: Source | None = None,
    accounts: Source | None = None,
    with_timestamp: bool = False,
) -> FrameTable:
    """follower_id, followee_id, under the rating site's ids or else UNLINKED_PREFIX."""
    reading = reading_for("follows", inputs)
    if not with_timestamp:
        reading = replace(reading, kind=reading.kind.without("timestamp"))
    source = inputs.follows if source is None else source
    table = FrameTable(_scan(spark, source, reading), reading, inputs)
    if linked := _links(spark, inputs, accounts):
        account_table, links = linked
        frame = table.frame
        for end in ("follower_id", "followee_id"):
            ids = F.coalesce("owners", F.array(F.concat(F.lit(UNLINKED_PREFIX), end)))
            frame = frame.join(links, F.col(end) == F.col("social_id"), "left")
            frame = frame.withColumn(end, F.explode(ids)).select(*reading.kind.names)
        table.link(account_table, frame.distinct())
    return table


def read_items(
    spark: SparkSession,
    inputs: InputSettings,
    domains: tuple[str, ...],
    source: Source | None = None,
) -> TaskTable:
    """domain (null for any), item_id, title."""
    return _task_table(spark, inputs.items if source is None else source, "items", inputs, domains)


def read_accounts(spark: SparkSession, inputs: InputSettings) -> TaskTable:
    """user_id, social_id."""
    return _task_table(spark, inputs.accounts, "accounts", inputs)


def read_pairs(
    spark: SparkSession, source: Source, inputs: InputSettings, domains: tuple[str, ...]
) -> TaskTable:
    """domain, user_id, item_id: one row for each input row."""
    return _task_table(spark, source, "pairs", inputs, domains)


def read_users(spark: SparkSession, source: Source, inputs: InputSettings) -> TaskTable:
    """user_id, each once."""
    return _task_table(spark, source, "users", inputs)


def read_item_ids(
    spark: SparkSession, source: Source, inputs: InputSettings, domains: tuple[str, ...]
) -> TaskTable:
    """domain (null for any), item_id: a list of items to allow or to exclude."""
    return _task_table(spark, source, "item_ids", inputs, domains)


def read_table(
    spark: SparkSession,
    source: Source | None,
    kind: str,
    inputs: InputSettings,
    domains: tuple[str, ...] = (),
) -> Table:
    """All of the kind's columns, with ids as the source has them."""
    if kind == "ratings":
        return read_ratings(spark, inputs, domains, source)
    if kind != "posts":
        return _task_table(spark, source, kind, inputs, domains)
    reading = reading_for(kind, inputs)
    return FrameTable(_scan(spark, source, reading, domains), reading, inputs)


def reading_for(kind: str, inputs: InputSettings, domains: tuple[str, ...] = ()) -> Reading:
    return Reading(
        kind_named(kind, inputs.columns, inputs.rating_scale),
        inputs.encoding,
        None if inputs.date_order is None else inputs.date_order == "day-first",
        None if len(domains) > 1 else domains[0] if domains else DEFAULT_DOMAIN,
        max_bad_rows=inputs.max_bad_rows,
    )


def posts_reading(inputs: InputSettings) -> Reading:
    reading = reading_for("posts", inputs)
    return replace(reading, kind=reading.kind.without("timestamp"))


def fingerprint(source: str, domains: tuple[str, ...] = ()) -> str | None:
    """Changes when a file is added, removed or rewritten. None if that can't be known."""
    if source.startswith(CATALOG_PREFIX):
        # A view's files stay the same when its query changes.
        return None
    return files_fingerprint(list_files(source, domains))


def files_fingerprint(files: Sequence[SourceFile]) -> str | None:
    return _digest(files) if files and all(file.modified for file in files) else None


def posts_fingerprint(inputs: InputSettings, files: Sequence[SourceFile] = ()) -> str | None:
    """Changes whenever `read_posts` could give other rows. None if that can't be known.

    `files` are those of the posts, if they have been listed.
    """
    if inputs.posts is None:
        return None
    sources = [files_fingerprint(files) if files else fingerprint(inputs.posts)]
    sources += [fingerprint(inputs.accounts)] if inputs.accounts else []
    if None in sources:
        return None
    columns = [sorted(inputs.columns.get(table, {}).items()) for table in ("posts", "accounts")]
    return _digest([sources, columns, inputs.encoding, inputs.max_bad_rows])


def _digest(content: object) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:32]


def _found(
    spark: SparkSession, source: Source | None, kind: str, domains: tuple[str, ...]
) -> tuple[str, DataFrame | Sequence[SourceFile]]:
    """The source's name in messages, and its rows or files."""
    if isinstance(source, DataFrame):
        return f"the {kind} DataFrame", source
    if not source:
        raise InputError(f"No {kind} are given. Name them with --{kind}, or in the config file.")
    if source.startswith(CATALOG_PREFIX):
        return source, catalog_table(spark, source.removeprefix(CATALOG_PREFIX))
    return source, list_files(source, domains)


def _scan(
    spark: SparkSession, source: Source | None, reading: Reading, domains: tuple[str, ...] = ()
) -> Scan:
    name, found = _found(spark, source, reading.kind.name, domains)
    if isinstance(found, DataFrame):
        return scan_frame(found, name, reading)
    # Whether any posts have ids decides how their duplicates are found.
    sought = "post_id" if reading.kind.name == "posts" else None
    return scan_files(spark, found, name, reading, sought)


def _task_table(
    spark: SparkSession,
    source: Source | None,
    kind: str,
    inputs: InputSettings,
    domains: tuple[str, ...] = (),
) -> TaskTable:
    reading = reading_for(kind, inputs, domains)
    return TaskTable(*_plan_scan(spark, source, reading, domains), reading, inputs)


def _plan_scan(
    spark: SparkSession, source: Source | None, reading: Reading, domains: tuple[str, ...]
) -> tuple[Origin, Callable[[Reading], Flow]]:
    name, found = _found(spark, source, reading.kind.name, domains)
    if isinstance(found, DataFrame):
        origin = Origin(name=name, frame_columns=found.columns)
        cells = own_cells(found, name, reading)
        return origin, partial(flow_of_cells, cells, name, header=origin.frame_columns)
    origin = Origin(name=name, files=found, pieces=pieces_of(found, reading))
    return origin, partial(flow_of_pieces, spark, origin.pieces)


def _links(
    spark: SparkSession, inputs: InputSettings, source: Source | None
) -> tuple[Table, DataFrame] | None:
    """The accounts, and from them each social_id with its `owners` on the rating site."""
    source = inputs.accounts if source is None else source
    if source is None:
        return None
    reading = reading_for("accounts", inputs)
    scan = _scan(spark, source, reading)
    accounts = FrameTable(scan, reading, inputs)
    links = accounts.frame.groupBy("social_id").agg(F.collect_list("user_id").alias("owners"))
    # Without the hint, Spark shuffles the posts before it learns that the accounts are few.
    is_small = scan.files and scan.size <= _MAX_BROADCAST_ACCOUNTS_BYTES
    return accounts, F.broadcast(links) if is_small else links
