"""The `sample` job: synthetic tables with planted tastes."""

from pathlib import Path

from pyspark.sql import SparkSession

from xmf_spark.cores import task_count
from xmf_spark.disk import path_exists
from xmf_spark.runlog import RunLog
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.store.files import whole_folder
from xmf_spark.synthetic.world import SCHEMAS, World
from xmf_spark.tables.flow import Batches, Flow
from xmf_spark.tables.output import check_output, write_output

_ROWS_PER_FILE = 500_000


def write_sample(
    spark: SparkSession, output: str, scale: str | float, seed: int, log: RunLog
) -> InputSettings:
    """Write each table to `output/<table>`, and return where they are."""
    inputs = _tables_in(output)
    paths = {name: getattr(inputs, name) for name in SCHEMAS}
    for path in paths.values():
        check_output(path)
    with log.stage("write", "Writing synthetic tables"):
        for name, path in paths.items():
            rows = write_output(sample_table(spark, name, scale, seed), path, "parquet")
            log.metrics.setdefault("sample", {})[name] = rows
    return inputs


def keep_sample(spark: SparkSession, folder: Path, log: RunLog) -> InputSettings:
    """The small sample in `folder`, which is written if it isn't there."""
    if not path_exists(folder):
        with whole_folder(folder) as draft:
            write_sample(spark, str(draft), "small", 0, log)
    return _tables_in(str(folder))


def sample_table(
    spark: SparkSession, name: str, scale: str | float, seed: int, partitions: int | None = None
) -> Flow:
    """One synthetic table. Its rows are the same on any number of partitions."""
    world = World(scale, seed)
    if partitions is None:
        rows = {"posts": world.size.posts, "ratings": world.size.ratings}.get(name, 0)
        partitions = task_count(spark, rows, 1, _ROWS_PER_FILE)
    blocks = len(world.blocks)
    tasks = min(partitions, blocks)

    def generate(task: int) -> Batches:
        own = range(task * blocks // tasks, (task + 1) * blocks // tasks)
        for part in World(scale, seed).parts(name, own):
            yield from part.to_batches()

    return Flow.of_tasks(spark, tasks, generate, SCHEMAS[name])


def _tables_in(folder: str) -> InputSettings:
    return InputSettings.model_validate({name: f"{folder.rstrip('/')}/{name}" for name in SCHEMAS})
