"""Whether the posts and the ratings have a user in common."""

import pyarrow.compute as pc
from pyspark.sql import SparkSession

from xmf_spark.distributed.sources import DomainSource
from xmf_spark.distributed.tasks import run_tasks


def has_rater_with_posts(spark: SparkSession, sources: list[DomainSource]) -> bool:
    """Return whether any of `sources` has a user who is also in its encoder."""

    def has_author(source: DomainSource) -> bool:
        assert source.encoder
        raters = (source.ratings.blocks or source.ratings.load()).user_ids
        return bool(pc.any(pc.is_in(raters, source.encoder.load_users().user_ids)).as_py())

    encoded = [source for source in sources if source.encoder]
    # The driver has the user ids of a domain that was indexed in blocks.
    return any(has_author(source) for source in encoded if source.ratings.blocks) or any(
        run_tasks(spark, has_author, [source for source in encoded if not source.ratings.blocks])
    )
