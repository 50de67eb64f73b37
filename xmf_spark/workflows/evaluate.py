"""The `evaluate` job."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from xmf_spark.distributed.memory import require_a_task
from xmf_spark.distributed.placement import size_of
from xmf_spark.distributed.sources import DomainSource, FilterSource
from xmf_spark.distributed.studies import (
    Subject,
    distinct_cells,
    find_cutoffs,
    run_cells,
    survey_domains,
    tabulate,
)
from xmf_spark.errors import InputError
from xmf_spark.evaluation.cells import Posts, Variant, is_finished
from xmf_spark.evaluation.fingerprints import code_fingerprint, digest
from xmf_spark.evaluation.page import write_page
from xmf_spark.evaluation.report import DomainNote, Report, write_csv, write_json, write_latex
from xmf_spark.evaluation.splits import DETAILS
from xmf_spark.evaluation.studies import ACCURACY, Study, model_name, plan
from xmf_spark.evaluation.summary import LISTS
from xmf_spark.evaluation.tables import Table, merged
from xmf_spark.evaluation.verdict import Verdict, verdict_of
from xmf_spark.runlog import RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.evaluate import EvaluateSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.model import ModelSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.store.versions import Store
from xmf_spark.tables.output import check_output, output_path
from xmf_spark.tables.swap import replacing
from xmf_spark.text.extras import require_encoder_packages
from xmf_spark.workflows.evaluation_encoders import Encoders, embed_for_evaluation
from xmf_spark.workflows.evaluation_inputs import MissingTimestampError, stage_earlier_follows
from xmf_spark.workflows.gather import Needs, check_settings, gather_ratings


def evaluate(
    spark: SparkSession,
    request: EvaluateSettings,
    inputs: InputSettings,
    text: TextSettings,
    model: ModelSettings,
    common: CommonSettings,
    log: RunLog,
) -> Report:
    """Run the studies, or else cross-validate the model, and write the report's folder."""
    check_settings(inputs, text, model)
    store, output = Store.at(common.store), output_path(request.output)
    check_output(output)
    if output in (store.root, *store.root.parents):
        raise InputError(f"--output {request.output} would hold the store. Name another folder.")
    with store.workspace() as workspace:
        subjects, notes = _subjects(spark, request, inputs, text, model, common, workspace, log)
        cells = distinct_cells(subjects)
        unfinished = [cell for cell in cells if not is_finished(cell.path)]
        if len(unfinished) < len(cells):
            log.say(f"{len(cells) - len(unfinished):,} of {len(cells):,} fits are already done.")
        with log.stage("solve", f"Tuning and testing {len(unfinished):,} fits"):
            run_cells(spark, unfinished)
        with log.stage("score", "Comparing"):
            tables = merged(tabulate(spark, subjects, request, common.seed))

    notes += _explain_missing_ranking_metrics(tables)
    if not cells:
        verdict = Verdict.untested("these studies fit no model")
    elif not any(subject.encoders for subject in subjects):
        verdict = Verdict.untested("no posts were used")
    else:
        verdict = verdict_of(tables)
    data = {subject.source.name: _domain_note(subject) for subject in subjects}
    settings = _settings(request, inputs, text, model, common)
    report = Report(verdict, tables, notes, data, settings, version("xmf-spark"))
    with log.stage("write", "Writing the report"):
        _write(report, output)

    log.metrics |= {
        "posts_help": verdict.posts_help,
        "fits": {"run": len(unfinished), "reused": len(cells) - len(unfinished)},
        "accuracy": next((asdict(each)["rows"] for each in tables if each.name == ACCURACY), []),
    }
    log.say(verdict.headline)
    log.say(f"The report is {request.output.rstrip('/')}/report.html.")
    return report


def _subjects(
    spark: SparkSession,
    request: EvaluateSettings,
    inputs: InputSettings,
    text: TextSettings,
    model: ModelSettings,
    common: CommonSettings,
    workspace: Path,
    log: RunLog,
) -> tuple[list[Subject], list[str]]:
    """Each domain with the part of the studies that it can run, and notes on the rest."""
    has_posts = inputs.posts is not None and text.encoder != "none"
    own = Posts(text.encoder, text.on_topic) if has_posts or request.studies else None
    studies = plan(request, model, own)
    lines = [line for study in studies for line in study.lines]
    wanted = [own, *(variant.posts for line in lines for variant in line.variants)]
    for posts in filter(None, wanted) if has_posts else ():
        require_encoder_packages(posts.encoder)

    needs = replace(Needs.of(model), details=DETAILS, may_use_blocks=False)
    if request.studies:
        # The same for every study, so that all have one fingerprint and can share their cells.
        needs = replace(needs, reviews=True, follows=True)
    is_time_split = request.split == "time"
    # A time split reads the follow links itself, with their timestamps.
    untimed_needs = replace(needs, follows=needs.follows and not is_time_split)
    sources = gather_ratings(spark, inputs, text, common, untimed_needs, workspace, log)
    sources.sort(key=lambda source: source.name)
    with log.stage("index", "Splitting"):
        cutoffs = find_cutoffs(spark, sources) if is_time_split else {}
    follows_error = None
    if is_time_split and needs.follows and inputs.follows:
        try:
            sources = stage_earlier_follows(spark, inputs, sources, cutoffs, workspace, log)
        except MissingTimestampError as error:
            if not request.studies:
                raise
            follows_error = str(error)
    for source in sources:
        if missing := source.lacks(model):
            raise InputError(missing)
        needed = size_of(source, model).whole_bytes(model)
        require_a_task(spark, needed, f"Evaluating {source.name}", "evaluate on fewer users")
    if model.solver == "blocked":
        log.say("evaluate solves each fit in one task, which gives the same model as blocks.")
    with log.stage("index", "Splitting"):
        kinds = list(dict.fromkeys(line.audience.split for line in lines))
        surveys = survey_domains(spark, sources, kinds, common.seed)

    post_variants = [*dict.fromkeys(filter(None, wanted))]
    embedded = embed_for_evaluation(
        spark, sources, post_variants, cutoffs, inputs, text, common, workspace, log
    )

    subjects, notes, code = [], [], code_fingerprint()
    for source, survey in zip(sources, surveys, strict=True):
        encoder, usable = embedded.default[source.name], embedded.usable[source.name]
        source = replace(source, encoder=encoder)
        if encoder and (model.min_posts or model.min_ratings):
            rule = FilterSource(model.min_posts, model.min_ratings, encoder)
            source = replace(source, user_filter=rule)
        runnable, skipped = _runnable(studies, source, usable, inputs, follows_error)
        if "case" in request.studies and not usable:
            skipped.append(f"{source.name}: skipped the case study, which needs its users' posts.")
        notes += skipped
        folder = Store.at(common.store).root / "evaluations" / survey.fingerprint
        subjects.append(
            Subject(source, usable, survey, runnable, request.rating_share, folder, code)
        )
    for note in notes:
        log.say(note)
    return subjects, notes + embedded.notes


def _runnable(
    studies: Sequence[Study],
    source: DomainSource,
    encoders: Encoders,
    inputs: InputSettings,
    follows_error: str | None,
) -> tuple[list[Study], list[str]]:
    def skipped(variant: Variant) -> str | None:
        """What is skipped and why, if this variant is."""
        model, posts = variant.model, variant.posts
        if model and (missing := source.lacks(model)):
            cause = follows_error if model.model == "trustmf" else None
            return f"{model_name(model)}, because {cause or missing}"
        if posts is None or posts in encoders:
            return None
        if inputs.posts is None:
            return "the models with posts, because none were given. Name them with --posts."
        if not posts.on_topic and not encoders:
            return "the models with posts, because none of its raters has usable ones."
        if not posts.on_topic:
            return f"{posts.encoder}, because it knows no word that the domain's raters wrote."
        if inputs.items is None:
            return "on-topic posts, which are found by their titles. Name those with --items."
        return "on-topic posts, because none of its raters has usable ones."

    reasons = dict.fromkeys(skipped(line.variant) for study in studies for line in study.lines)
    notes = [f"{source.name}: skipped {reason}" for reason in reasons if reason]
    return [study.without(skipped) for study in studies], notes


def _explain_missing_ranking_metrics(tables: Sequence[Table]) -> list[str]:
    domains = {table.name: {str(row["domain"]) for row in table.rows} for table in tables}
    return [
        f"{domain}: there are no ranking metrics, because no held-out rating is relevant."
        for domain in sorted(domains.get(ACCURACY, set()) - domains.get(LISTS, set()))
    ]


def _domain_note(subject: Subject) -> DomainNote:
    posts = subject.source.encoder
    return DomainNote(
        digest(subject.survey.fingerprint, posts and posts.key), subject.survey.splits
    )


def _settings(
    request: EvaluateSettings,
    inputs: InputSettings,
    text: TextSettings,
    model: ModelSettings,
    common: CommonSettings,
) -> dict[str, Any]:
    settings = {"seed": common.seed} | request.model_dump(mode="json", exclude={"output"})
    for group in (model, text, inputs):
        settings |= group.model_dump(mode="json")
    return settings


def _write(report: Report, output: Path) -> None:
    with replacing(output) as draft:
        draft.mkdir(parents=True)
        write_json(report, draft / "results.json")
        write_page(report, draft / "report.html")
        for table in report.tables:
            write_csv(table, draft / f"{table.name}.csv")
            write_latex(table, draft / f"{table.name}.tex")
