"""Both placements give the same bits, from the files to the model."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.workflows.jobs import refusal, run, scores
from xmf_spark.distributed import indexing, memory, staging
from xmf_spark.distributed.blocks import matrix
from xmf_spark.distributed.blocks.loading import index_in_blocks
from xmf_spark.distributed.blocks.solver import BlockedSolver
from xmf_spark.distributed.blocks.workers import Workers
from xmf_spark.distributed.placement import blocked_loader, large_domains
from xmf_spark.models import penalised, remote, tight, validation
from xmf_spark.models.fitting import Tuning, solve, tune
from xmf_spark.models.ids import IndexedRatings
from xmf_spark.models.lists import search
from xmf_spark.models.solver import Solver
from xmf_spark.runlog import RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.model import ModelSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.store.records import flattened
from xmf_spark.synthetic.world import World
from xmf_spark.text.lexicon import Lexicon
from xmf_spark.workflows.gather import Needs, gather_domains

MODELS = {
    "bayes": {},
    "mf with a filter": {"model": "mf", "min_ratings": 30},
    "wide mf": {"model": "mf", "rank": 29},
    "pmf": {"model": "pmf"},
    "hft": {"model": "hft"},
    "tight trustmf": {"model": "trustmf", "coupling": "tight", "alpha": 2},
}


@pytest.fixture(scope="module")
def site(spark, tmp_path_factory):
    folder, world = tmp_path_factory.mktemp("site"), World("small", seed=5)
    files = {}
    for name, step in {"ratings": 3, "posts": 9, "follows": 1, "accounts": 1}.items():
        files[name] = str(folder / f"{name}.parquet")
        pq.write_table(world.table(name)[::step], files[name])
    common = CommonSettings(store=str(folder / "store"), domain=("movie",))
    needs = Needs(reviews=True, follows=True, other_domains=True)
    (source,) = gather_domains(
        spark,
        InputSettings(**files),
        TextSettings(),
        ModelSettings(min_ratings=10),
        common,
        needs,
        folder / "work",
        RunLog(),
    )
    return SimpleNamespace(files=files, store=folder / "store", source=source)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(remote, "RUN_ENTRIES", 9000)
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 20_000)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_the_same_in_blocks(name, site, tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "ENOUGH_RATINGS", 1)
    monkeypatch.setattr(penalised, "STEPS", (64.0,))
    monkeypatch.setattr(search, "SHARES", search.SHARES[:2])
    monkeypatch.setattr(tight, "ROUNDS", 1)
    settings, source = ModelSettings(**{"sweeps": 2, "rank": 5} | MODELS[name]), site.source
    if not settings.min_ratings:
        source = replace(source, user_filter=None)

    def fitted(domain, solver):
        data = domain.training()
        tuning = tune(data, settings, 1, solver) if name in ("bayes", "hft") else Tuning()
        fit = solve(data, settings, tuning, 1, solver)
        return tuning, flattened(replace(fit, sdae=None))

    workers = Workers(None, tmp_path, 2 + len(name) % 3)
    found = fitted(source.load(settings, blocked_loader(workers)), BlockedSolver(workers))
    np.testing.assert_equal(found, fitted(source.load(settings), Solver()))


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("most_reviews", [None, 500])
def test_indexing_in_blocks_finds_the_same_ratings_and_reviews(
    most_reviews, site, tmp_path, monkeypatch
):
    monkeypatch.setattr(staging, "_PIECE_ROWS", 3000)
    table = pq.read_table(site.files["ratings"]).drop_columns("timestamp")
    pq.write_table(table, tmp_path / "all.parquet", row_group_size=1000)
    staged = staging.StagedTable(tmp_path, ("all.parquet",))
    whole = IndexedRatings.of("book", staged.read("book"), Lexicon(), most_reviews)
    found, has_reviews = index_in_blocks(
        Workers(None, tmp_path, 3), staged, "book", Lexicon(), most_reviews
    )
    assert (found.user_ids, found.item_ids) == (whole.user_ids, whole.item_ids)
    assert (found.ratings[np.arange(len(whole.user_ids))] != whole.ratings).nnz == 0
    assert has_reviews
    assert found.reviews.words == whole.reviews.words
    counts = whole.reviews.counts
    assert (found.reviews.fetched().counts != counts[np.diff(counts.indptr) > 0]).nnz == 0


def test_train_in_blocks_lists_the_same_and_leaves_nothing_behind(site, tmp_path):
    files = {"ratings": site.files["ratings"], "domain": "movie,book", "model": "mf", "sweeps": 2}
    lists = {}
    for solver in ("whole", "blocked"):
        summary = run("train", tmp_path, store=tmp_path / solver, solver=solver, **files)
        assert summary["metrics"]["movie"]["solver"] == solver
        found = scores(tmp_path, store=tmp_path / solver, top_k=5)
        lists[solver] = found.sort_values(["domain", "user_id", "rank"], ignore_index=True)
    pd.testing.assert_frame_equal(*lists.values(), check_exact=True)
    assert not list((tmp_path / "blocked" / "_scratch").iterdir())


def test_auto_takes_blocks_only_for_what_a_task_cannot_hold(spark, site):
    source, settings = site.source, ModelSettings()
    huge = replace(source.ratings, name="huge", rating_count=10**12)
    assert large_domains(spark, [source], settings) == set()
    assert large_domains(spark, [source, replace(source, ratings=huge)], settings) == {"huge"}
    assert large_domains(spark, [replace(source, others=(huge,))], settings) == {"movie"}
    assert (
        large_domains(spark, [replace(source, ratings=huge)], ModelSettings(solver="whole"))
        == set()
    )


def test_what_the_driver_cannot_hold_is_refused_before_the_posts_are_read(
    site, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(indexing, "INDEXING_RATING", 10**12)
    monkeypatch.setattr(memory, "BAYES_USER", 10**12)
    pq.write_table(pq.read_table(site.files["ratings"])[:200], tmp_path / "few.parquet")
    inputs = {"ratings": tmp_path / "few.parquet", "posts": site.files["posts"]}
    printed = refusal("train", capsys, store=tmp_path / "store", **inputs)
    assert "in the driver, outside its heap" in printed
    assert "spark.driver.memory" in printed
    assert "Counting words" not in printed


def test_a_containers_limit_counts_but_sends_no_small_domain_into_blocks(
    spark, site, tmp_path, monkeypatch
):
    (tmp_path / "limit").write_text(f"{2**30 + 2**29}\n")
    monkeypatch.setattr(memory, "_CONTAINER_LIMIT", tmp_path / "limit")
    assert large_domains(spark, [site.source] * 3, ModelSettings()) == set()
    assert not memory.fits_a_task(spark, 10**9, 1)


def test_evaluate_refuses_a_domain_that_no_task_can_hold(site, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(memory, "RATING", 10**12)
    folders = {"store": tmp_path / "store", "output": tmp_path / "report"}
    printed = refusal("evaluate", capsys, ratings=site.files["ratings"], domain="book", **folders)
    assert "Evaluating book takes one task" in printed
