"""The jobs. To add one, write its function, list it in JOBS, and copy a script in jobs/.

Each function checks its settings first and imports its workflow late, so that `--help` and a
mistyped option answer at once.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from xmf_spark.cli.preflight import (
    check_column_mappings,
    check_text_options,
    check_training_options,
)
from xmf_spark.cli.run import Run
from xmf_spark.cli.sources import (
    SAMPLE_FOLDER,
    SAMPLE_STORE,
    inputs_and_store,
    names_nothing,
    store_to_read,
)
from xmf_spark.disk import path_exists
from xmf_spark.errors import InputError
from xmf_spark.settings.common import DEFAULT_STORE, CommonSettings
from xmf_spark.settings.evaluate import CHOSEN_BY_STUDIES, EvaluateSettings
from xmf_spark.settings.group import Group
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.layers import TABLES, PresetSettings, flag_of
from xmf_spark.settings.model import ModelSettings
from xmf_spark.settings.output import OutputSettings
from xmf_spark.settings.sample import SampleSettings
from xmf_spark.settings.score import ScoreSettings
from xmf_spark.settings.store import ModelsSettings, PublishSettings, RetentionSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.text.extras import require_encoder_packages


def sample(run: Run) -> None:
    """Write synthetic tables with planted tastes, in the domains movie, music and book."""
    output = run.layers.resolve(OutputSettings).output
    scale = run.layers.resolve(SampleSettings).scale
    seed = run.layers.resolve(CommonSettings).seed
    from xmf_spark.synthetic.size import size_of
    from xmf_spark.workflows.sample import write_sample

    inputs = write_sample(run.spark(writes=output), output, scale, seed, run.log)
    size = size_of(scale)
    run.log.say(
        f"Wrote {size.ratings:,} ratings and {size.posts:,} posts by {size.users:,} synthetic "
        f"users to {output}."
    )
    # A store of its own keeps a synthetic model from replacing a real one.
    store = f"{output.rstrip('/')}/store"
    paths = [word for table in TABLES for word in (flag_of(table), getattr(inputs, table))]
    run.suggest("train", *paths, "--store", store)


def prepare(run: Run) -> None:
    """Read and check the inputs, and write them clean as Parquet."""
    output = run.layers.resolve(OutputSettings).output
    from xmf_spark.workflows.prepare import check_prepare_options, prepare

    inputs, common = inputs_and_store(run, None, partial(check_prepare_options, output))
    prepare(run.spark(inputs, writes=output), inputs, common, output, run.log)
    tables = ", ".join(f"{name} ({rows.kept:,} rows)" for name, rows in run.log.rows.items())
    run.log.say(f"Wrote {tables} to {output}.")


def embed(run: Run) -> None:
    """Turn users' posts into text factors, and keep them in the store for train."""
    text = run.layers.resolve(TextSettings)
    if text.encoder == "none":
        raise InputError("With --encoder none there is nothing to embed. Choose an encoder.")
    require_encoder_packages(text.encoder)
    retention = run.layers.resolve(RetentionSettings)
    inputs, common = inputs_and_store(run, "posts", partial(check_text_options, text))
    from xmf_spark.workflows.train import embed_ahead

    spark = run.spark(None, inputs.posts, inputs.accounts, inputs.items, writes=common.store)
    embed_ahead(spark, inputs, text, common, retention, run.log)


def train(run: Run) -> None:
    """Fit a model for each domain, embedding posts if needed, and publish it."""
    text, model = run.layers.resolve(TextSettings), run.layers.resolve(ModelSettings)
    publishing = run.layers.resolve(PublishSettings)
    inputs, common = inputs_and_store(run, "ratings", partial(check_training_options, text, model))
    from xmf_spark.workflows.train import train

    train(run.spark(inputs, writes=common.store), inputs, text, model, common, run.log, publishing)
    arguments = ["--top-k", "10"]
    if names_nothing(run):
        arguments += ["--output", str(SAMPLE_FOLDER / "scores")]
    if "domain" in run.layers.flags:
        arguments = ["--domain", ",".join(common.domain), *arguments]
    is_outranked = common.store == SAMPLE_STORE and path_exists(Path(DEFAULT_STORE))
    if "store" in run.layers.flags or is_outranked:
        arguments += ["--store", common.store]
    run.suggest("score", *arguments)


def score(run: Run) -> None:
    """Predict ratings for pairs, or list the best unrated items for each user."""
    request = run.layers.resolve(ScoreSettings)
    # The config's ratings and posts are for training. Its accounts and ways of reading apply here.
    unread = set(TABLES) - {"accounts"}
    config = {name: value for name, value in run.layers.config.items() if name not in unread}
    reading = replace(run.layers, config=config).resolve(InputSettings)
    common = store_to_read(run)
    check_column_mappings(reading)
    from xmf_spark.workflows.score import check_score_options, score

    check_score_options(request, common)
    tables = request.pairs, request.users, request.only_items, request.exclude_items
    spark = run.spark(reading, *tables, reads=common.store, output=request.output)
    score(spark, request, reading, common, run.log)


def evaluate(run: Run) -> None:
    """Measure whether posts help, or rerun the paper's studies, and write a report."""
    request, layers = run.layers.resolve(EvaluateSettings), run.layers
    if request.studies:
        layers = layers.for_studies()
        if unused := [flag_of(name) for name in CHOSEN_BY_STUDIES if name in run.layers.flags]:
            run.log.say(f"Each study sets {', '.join(unused)} itself, so yours is not used.")
    text, model = layers.resolve(TextSettings), layers.resolve(ModelSettings)
    inputs, common = inputs_and_store(run, "ratings", partial(check_training_options, text, model))
    if names_nothing(run) and not layers.gives("output"):
        request = request.model_copy(update={"output": str(SAMPLE_FOLDER / "report")})
    from xmf_spark.tables.output import check_output
    from xmf_spark.workflows.evaluate import evaluate

    check_output(request.output)
    evaluate(run.spark(inputs, writes=common.store), request, inputs, text, model, common, run.log)


def models(run: Run) -> None:
    """List, show, roll back and prune the versions in a store, or retire a domain.

    \b
    list                every version with its state and results; the default
    show [VERSION]      settings, inputs, metrics and packages; by default of the current ones
    rollback [VERSION]  go back to that version, or by default to the one before the current
    publish VERSION     make a version current, such as one that the quality check held back
    prune               remove old versions, and the caches that no version needs
    retire              stop serving the domains that --domain names; prune then removes them
    """
    request, common = run.layers.resolve(ModelsSettings), store_to_read(run)
    # The config's domains are those to train, so they are never retired by default.
    if request.action == "retire" and not ("domain" in run.layers.flags and common.named_domains):
        raise InputError("`models retire` needs --domain NAME, and does not accept `all`.")
    from xmf_spark.workflows.models import manage_models

    manage_models(request, common, run.log)


@dataclass(frozen=True)
class Job:
    """The function gives the job its name and help. The groups' fields are its flags."""

    function: Callable[[Run], None]
    groups: tuple[type[Group], ...]
    without: tuple[str, ...] = ()
    positional: tuple[str, ...] = ()


_TRAINING = (InputSettings, CommonSettings, PresetSettings, ModelSettings, TextSettings)

JOBS = (
    Job(sample, (OutputSettings, SampleSettings, CommonSettings), without=("store",)),
    Job(prepare, (OutputSettings, InputSettings, CommonSettings), without=("store",)),
    Job(embed, _TRAINING),
    Job(train, (*_TRAINING, PublishSettings)),
    Job(score, (ScoreSettings, CommonSettings, InputSettings), without=("follows", "items")),
    Job(evaluate, (EvaluateSettings, *_TRAINING)),
    Job(models, (ModelsSettings, CommonSettings), positional=("action", "version")),
)
