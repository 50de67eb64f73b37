"""The `prepare` job: read and check the inputs, and write them clean."""

from contextlib import ExitStack

from pyspark.sql import SparkSession

from xmf_spark.errors import InputError
from xmf_spark.runlog import RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.layers import TABLES
from xmf_spark.tables.output import check_output, output_path, staged_output
from xmf_spark.tables.reader import read_table


def check_prepare_options(output: str, inputs: InputSettings) -> None:
    """Raise InputError if no table is named, or if one cannot be written under `output`."""
    names = [name for name in TABLES if getattr(inputs, name)]
    if not names:
        raise InputError("There is nothing to prepare. Name an input, such as --ratings PATH.")
    for name in names:
        check_output(output_path(output) / name)


def prepare(
    spark: SparkSession, inputs: InputSettings, common: CommonSettings, output: str, log: RunLog
) -> None:
    """Write each given table as `output/<table>`; if one is refused, none is written.

    Ids are not mapped through the accounts, so the clean tables can stand in for the raw ones.
    """
    sources = {name: source for name in TABLES if (source := getattr(inputs, name))}
    check_prepare_options(output, inputs)
    folder = output_path(output)
    with log.stage("read", "Finding the tables"):
        tables = [
            read_table(spark, source, name, inputs, common.named_domains)
            for name, source in sources.items()
        ]
    with ExitStack() as staged:
        for table in tables:
            with log.stage("write", f"Checking and writing {table.name}"):
                staged.enter_context(staged_output(table.rows(), folder / table.name))
                table.record(log)
