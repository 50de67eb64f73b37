"""Whether a job works on the user's data and store, or on the sample's."""

from collections.abc import Callable
from pathlib import Path

from xmf_spark.cli.preflight import check_column_mappings
from xmf_spark.cli.run import Run
from xmf_spark.disk import path_exists
from xmf_spark.errors import InputError
from xmf_spark.settings.common import DEFAULT_STORE, CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.layers import TABLES, flag_of

SAMPLE_FOLDER = Path("xmf-sample")
SAMPLE_DATA = SAMPLE_FOLDER / "data"
SAMPLE_STORE = str(SAMPLE_FOLDER / "store")


def names_nothing(run: Run) -> bool:
    return not run.layers.gives(*TABLES, "pairs", "users", "store")


def inputs_and_store(
    run: Run, needs: str | None, check_options: Callable[[InputSettings], None]
) -> tuple[InputSettings, CommonSettings]:
    """The user's tables, among them the one the job `needs`; or, with nothing named, the sample.

    `check_options` runs before the sample is written, which starts Spark.
    """
    inputs, common = run.layers.resolve(InputSettings), run.layers.resolve(CommonSettings)
    check_column_mappings(inputs)
    if not names_nothing(run):
        if needs and not run.layers.gives(needs):
            raise InputError(
                f"{run.job} needs {needs}: pass {flag_of(needs)} PATH, or set {needs} in the "
                "config file. The sample is used only when no input and no store is named."
            )
        check_options(inputs)
        return inputs, common

    from xmf_spark.workflows.sample import keep_sample

    inputs = inputs.model_copy(update={table: str(SAMPLE_DATA / table) for table in TABLES})
    check_options(inputs)
    run.log.say(f"No input is named, so this runs on synthetic sample data, in {SAMPLE_FOLDER}.")
    keep_sample(run.spark(writes=str(SAMPLE_FOLDER)), SAMPLE_DATA, run.log)
    return inputs, common.model_copy(update={"store": SAMPLE_STORE})


def store_to_read(run: Run) -> CommonSettings:
    """The store for a job that only reads one. The user's own always comes before the sample's."""
    common = run.layers.resolve(CommonSettings)
    if run.layers.gives("store") or path_exists(Path(DEFAULT_STORE)):
        return common
    has_sample = path_exists(Path(SAMPLE_STORE))
    if has_sample and names_nothing(run):
        run.log.say(f"No input is named, so this uses the synthetic sample's {SAMPLE_STORE}.")
        return common.model_copy(update={"store": SAMPLE_STORE})
    raise InputError(
        f"There is no store at {DEFAULT_STORE}. Run `{run.launcher.command('train')}` first, or "
        f"name one with --store{f' (the sample has {SAMPLE_STORE})' if has_sample else ''}."
    )
