"""Where a job that writes tables puts them."""

from xmf_spark.settings.group import Group


class OutputSettings(Group):
    output: str
    """The folder to write. Each table becomes a folder of Parquet files inside it."""
