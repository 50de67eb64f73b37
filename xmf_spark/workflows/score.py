"""The `score` job."""

from contextlib import ExitStack
from functools import partial

import numpy as np
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from xmf_spark.cores import core_count, is_local
from xmf_spark.distributed.scoring import (
    ALL_LISTS,
    KNOWN_LISTS,
    KNOWN_PAIRS,
    ListOptions,
    lists_for,
    lists_for_all,
    predict_pairs,
)
from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.distributed.user_posts import Writing
from xmf_spark.errors import EmptyTableError, InputError
from xmf_spark.runlog import RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.score import DEFAULT_LIST_LENGTH, ScoreSettings
from xmf_spark.store.encoders import StoredEncoder
from xmf_spark.store.files import damaged
from xmf_spark.store.recommenders import has_ranking, load_item_ids
from xmf_spark.store.seals import damage
from xmf_spark.store.version_record import StoredDomain
from xmf_spark.store.versions import Store
from xmf_spark.store.workspace import fall_back_to_local_workspace
from xmf_spark.tables.output import check_output, write_output
from xmf_spark.tables.parts import WRITTEN
from xmf_spark.tables.reader import read_item_ids, read_pairs, read_users
from xmf_spark.tables.table import record_rows
from xmf_spark.workflows.fold_in import describe_missing_domain, fold_in, with_fresh_posts

# A table is taken for the wrong one if less than this share of its rows has a known id. A few
# rows may well all be strangers.
LEAST_KNOWN_SHARE, FEWEST_JUDGED_ROWS = 0.02, 20


def score(
    spark: SparkSession,
    request: ScoreSettings,
    inputs: InputSettings,
    common: CommonSettings,
    log: RunLog,
) -> None:
    """Write predictions for pairs, or each user's top k."""
    store = Store.at(common.store, partial(run_tasks, spark))
    with log.stage("read", "Opening the model"):
        models = store.open(common.named_domains, request.version)
        for model in models:
            if request.explain and not has_ranking(model.path):
                raise InputError(
                    f"--explain needs the default model, and {model.name} has one of the paper's. "
                    "Train it without --model and --preset."
                )
        is_folding = bool(inputs.posts or inputs.ratings)
        writings = _writings(store, models) if is_folding or request.explain else {}
    log.version = max(model.version for model in models)
    # Rows without a domain belong to the one that is named, or to the only one there is.
    domains = common.named_domains or ((models[0].name,) if len(models) == 1 else ())
    with ExitStack() as stack:
        if is_folding:
            scratch = fall_back_to_local_workspace(store.workspace(), is_local(spark))
            workspace = stack.enter_context(scratch)
            if inputs.posts:
                writings = with_fresh_posts(spark, store, models, writings, inputs, workspace, log)
            folded = fold_in(spark, store, models, writings, inputs, domains, workspace, log)
            if "ratings" in log.rows:
                known = sum(each.counts.known_row_count for each in folded)
                rows = sum(each.counts.row_count for each in folded) or log.rows["ratings"].read
                _check_known(str(inputs.ratings), known, rows, request)
            models = [each.model for each in folded]
        with log.stage("score", "Scoring"):
            if request.pairs:
                rows = _write_predictions(spark, models, request, inputs, domains, common, log)
            else:
                allowed = _allowed_items(spark, store, models, request, inputs, domains, log)
                options = ListOptions(allowed, writings if request.explain else None)
                rows = _write_lists(spark, models, options, request, inputs, log)
    log.metrics |= {"rows": rows, "versions": {model.name: model.version for model in models}}
    what = "predictions" if request.pairs else "recommendations"
    log.say(f"Wrote {rows:,} {what} to {request.output}.")


def check_score_options(request: ScoreSettings, common: CommonSettings) -> None:
    """Raise InputError for an unusable output, store, domain or version. It needs no Spark."""
    check_output(request.output)
    Store.at(common.store).resolve_versions(common.named_domains, request.version)


def _writings(store: Store, models: list[StoredDomain]) -> dict[str, Writing]:
    writings = {
        model.name: Writing(StoredEncoder.at(store.root, model.record.encoder))
        for model in models
        if model.record.encoder
    }
    for path in {writing.encoder.path for writing in writings.values()}:
        if how := damage(path, spread=store.spread):
            raise damaged(path, how)
    return writings


def _check_known(source: str, known: int, rows: int, request: ScoreSettings) -> None:
    if (
        rows >= FEWEST_JUDGED_ROWS
        and known < LEAST_KNOWN_SHARE * rows
        and not request.allow_unknown
    ):
        raise InputError(
            f"Hardly any rows of {source} have a user or an item that the model knows "
            f"({known / rows:.1%}), so it looks like the wrong file, columns or domain. "
            "Nothing was written. If it is right, add --allow-unknown."
        )


def _write_predictions(
    spark: SparkSession,
    models: list[StoredDomain],
    request: ScoreSettings,
    inputs: InputSettings,
    domains: tuple[str, ...],
    common: CommonSettings,
    log: RunLog,
) -> int:
    source, names = str(request.pairs), tuple(model.name for model in models)
    pairs = read_pairs(spark, source, inputs, domains)
    scored = predict_pairs(pairs.rows(), models)

    def check() -> None:
        pairs.record(log)
        unknown = sorted(set(pairs.domain_counts()) - set(names))
        if unknown and not common.named_domains:
            raise InputError(describe_missing_domain(source, "pairs", unknown[0]))
        known, rows = scored.tally()[KNOWN_PAIRS], scored.tally()[WRITTEN]
        _check_known(source, known, rows or log.rows["pairs"].kept, request)

    rows = write_output(scored, request.output, request.format, check)
    if others := log.rows["pairs"].kept - rows:
        log.say(f"Left out {others:,} pairs of other domains than {', '.join(names)}.")
    log.rows["pairs"] = log.rows["pairs"].keeping(rows, "other domain")
    return rows


def _allowed_items(
    spark: SparkSession,
    store: Store,
    models: list[StoredDomain],
    request: ScoreSettings,
    inputs: InputSettings,
    domains: tuple[str, ...],
    log: RunLog,
) -> dict[str, np.ndarray]:
    """For each domain that has a restriction, whether each of its items may be listed."""
    allowed: dict[str, np.ndarray] = {}
    for option, is_wanted in (("only_items", True), ("exclude_items", False)):
        if not (source := getattr(request, option)):
            continue
        try:
            table = read_item_ids(spark, source, inputs, domains)
            named, known = table.collect(), 0
            record_rows(log, option, table.counts(), table.bad_rows_file)
        except EmptyTableError:
            if is_wanted:
                raise
            # On some nights nothing is out of stock.
            continue
        for model in models:
            own = named.filter(pc.equal(named["domain"], model.name).fill_null(True))["item_id"]
            is_named = np.asarray(pc.is_in(load_item_ids(model.path), own))
            allowed[model.name] = allowed.get(model.name, True) & (is_named == is_wanted)
            known += int(is_named.sum())
        if is_wanted and not known:
            raise InputError(f"The model knows none of the items in {source}. Check its ids.")
        # Exclusions for the store's other domains are no sign of wrong ids.
        other_domains = set(store.current()) - {model.name for model in models}
        is_relevant = not other_domains.issuperset(named["domain"].unique().to_pylist())
        if is_relevant and not known and not request.allow_unknown:
            raise InputError(
                f"The model knows none of the items in {source}, such as "
                f'"{named["item_id"][0].as_py()}", so nothing would be excluded. Check its ids and '
                "domains. If they are right, add --allow-unknown."
            )
        log.say(f"The model knows {known:,} of the {len(named):,} items in {source}.")
    return allowed


def _write_lists(
    spark: SparkSession,
    models: list[StoredDomain],
    options: ListOptions,
    request: ScoreSettings,
    inputs: InputSettings,
    log: RunLog,
) -> int:
    k = request.top_k or DEFAULT_LIST_LENGTH
    if request.users is None:
        return write_output(
            lists_for_all(spark, models, k, options), request.output, request.format
        )
    users = read_users(spark, request.users, inputs)
    lists = lists_for(users.rows().grouped("user_id", core_count(spark)), models, k, options)

    def check() -> None:
        users.record(log)
        known, rows = lists.tally()[KNOWN_LISTS], lists.tally()[ALL_LISTS]
        _check_known(str(request.users), known, rows // len(models), request)

    return write_output(lists, request.output, request.format, check)
