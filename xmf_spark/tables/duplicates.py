"""Which of several rows in the JVM is kept. No rule depends on Spark's partitions."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from xmf_spark.tables.scan import Scan
from xmf_spark.tables.values import FILE, LINE

# Below this, shuffling the posts is cheaper than a job that looks for repeats first.
SMALL_POSTS_BYTES = 64 * 1024 * 1024
_MAX_BROADCAST_REPEATS = 200_000
_POST = ["user_id", "post_id"]
_RANK, _HASH = "_rank", "_hash"


def distinct_rows(rows: DataFrame, kind: str, scan: Scan) -> DataFrame:
    if kind == "posts":
        return _distinct_posts(rows, scan)
    return rows.select(*(name for name in rows.columns if not name.startswith("_"))).distinct()


def _ranked(rows: DataFrame, key: list[str], order: list[Column]) -> DataFrame:
    # A window, unlike max_by over a struct, lets Spark skip the columns that nobody selects.
    # Spark's sort is quick only where the first key differs, so a hash of the whole key leads.
    window = Window.partitionBy(_HASH, *key).orderBy(*(by.desc_nulls_last() for by in order))
    return rows.withColumn(_HASH, F.xxhash64(*key)).withColumn(_RANK, F.row_number().over(window))


def _distinct_posts(rows: DataFrame, scan: Scan) -> DataFrame:
    if "post_id" not in scan.present:
        return rows
    has_id = F.col("post_id").isNotNull()
    if scan.size > SMALL_POSTS_BYTES and not scan.pieces:
        # Parquet gives the ids without the text, and most inputs repeat few posts or none.
        key = F.xxhash64(*_POST).alias("key")
        copies = scan.rows.where(has_id).groupBy(key).count().where(F.col("count") > 1)
        repeats = copies.agg(F.sum("count")).collect()[0][0]
        if not repeats:
            return rows
        if repeats <= _MAX_BROADCAST_REPEATS:
            suspects = scan.rows.withColumn("key", key).join(F.broadcast(copies), "key", "semi")
            usable = suspects.where(has_id & F.col("text").rlike(r"(?U)\S"))
            earlier = _ranked(usable, _POST, scan.position()).where(F.col(_RANK) > 1)
            return rows.join(F.broadcast(earlier.select(FILE, LINE)), [FILE, LINE], "anti")
    # Rows of a DataFrame have no order, so their own text settles a tie.
    order = scan.position() if scan.files else [F.col("text")]
    return _ranked(rows, _POST, order).where((F.col(_RANK) == 1) | ~has_id)
