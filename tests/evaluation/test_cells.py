import shutil
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest

from tests.evaluation import town
from xmf_spark.evaluation import fingerprints
from xmf_spark.evaluation.cells import Outcome, Posts, Variant, is_finished, measure
from xmf_spark.evaluation.fingerprints import ratings_fingerprint
from xmf_spark.evaluation.splits import Fold
from xmf_spark.models.domain import UserFilter
from xmf_spark.models.solver import Solver
from xmf_spark.settings.model import ModelSettings

MF = ModelSettings(model="mf", rank=3, sweeps=4)
RATINGS = town.ratings().assign(fold=lambda frame: frame.index % 5)
FIRST = Fold("ratings", 0, seed=0)


@pytest.mark.parametrize("variant", [Variant(None), Variant(MF, Posts("sdae"))])
def test_held_out_ratings_change_neither_predictions_nor_lists(variant):
    low, high = (
        measure(
            town.domain(RATINGS.assign(rating=RATINGS.rating.mask(RATINGS.fold == 0, stars))),
            variant,
            FIRST,
            Solver(),
        )
        for stars in (1, 5)
    )
    # If a prediction p stays, its distances to both ends of the scale add up to 4.
    assert low.absolute + high.absolute == pytest.approx(4 * low.tested)
    assert (low.lists == high.lists).all()
    assert (low.tested == 2).all() and (low.trained == 8).all()


def test_the_user_filter_leaves_the_baseline_the_same_test_ratings():
    domain = town.domain(RATINGS)
    authors = replace(domain.text, post_counts=np.arange(120))
    domain = replace(domain, user_filter=UserFilter(100, 0, authors))
    for variant in (Variant(None), Variant(MF), Variant(MF, Posts("sdae"))):
        assert measure(domain, variant, FIRST, Solver()).users.tolist() == list(range(100, 120))


def test_a_fold_without_ratings_gives_an_empty_cell_and_a_cut_file_is_unfinished(tmp_path):
    path = tmp_path / "cell"
    assert not is_finished(path)
    measure(town.domain(RATINGS), Variant(MF), Fold("ratings", 9, 0), Solver()).save(path)
    assert is_finished(path)
    assert Outcome.load(path).lists.shape == (0, 10)
    measure(town.domain(RATINGS), Variant(None), FIRST, Solver()).save(path)
    path.write_bytes(path.read_bytes()[:-8])
    assert not is_finished(path)


def test_the_fingerprint_ignores_row_order_and_notices_any_changed_value():
    original = ratings_fingerprint(town.indexed(RATINGS))
    assert ratings_fingerprint(town.indexed(RATINGS[::-1])) == original
    for column, value in (("rating", 2.5), ("fold", 3), ("item_id", "new"), ("user_id", "new")):
        changed = RATINGS.copy()
        changed.loc[0, column] = value
        assert ratings_fingerprint(town.indexed(changed)) != original


def test_fits_are_not_reused_once_the_fitting_code_changes(tmp_path, monkeypatch):
    copy = shutil.copytree(files("xmf_spark"), tmp_path / "copy")
    monkeypatch.setattr(fingerprints, "files", lambda _: copy)
    before = fingerprints.code_fingerprint()
    (copy / "evaluation/page.py").write_text("")
    assert fingerprints.code_fingerprint() == before
    (copy / "models/nested").mkdir()
    (copy / "models/nested/term.py").write_text("WEIGHT = 1")
    assert fingerprints.code_fingerprint() != before


def test_counts_given_as_ratings_get_ranking_metrics():
    counts = np.random.default_rng(0).geometric(0.4, len(RATINGS)).astype(float)
    counts[1] = 10_000
    domain = replace(town.domain(RATINGS.assign(rating=counts)), scale=None)
    outcome = measure(domain, Variant(None), FIRST, Solver())
    expected = RATINGS.user_id[(RATINGS.fold == 0) & (counts >= 3)].nunique()
    assert np.isfinite(outcome.ndcg).sum() == expected > 30


@pytest.mark.parametrize("fold_number", [0, 1])
def test_an_outlier_changes_no_metric_whether_held_out_or_trained_on(fold_number):
    row = RATINGS.index[(RATINGS.fold == 0) & (RATINGS.rating == 5)][0]
    variant = Variant(ModelSettings(model="pmf", rank=3, sweeps=4))
    expected, actual = (
        measure(
            replace(town.domain(ratings), scale=None),
            variant,
            Fold("ratings", fold_number, seed=0),
            Solver(),
        )
        for ratings in (
            RATINGS,
            RATINGS.assign(rating=RATINGS.rating.mask(RATINGS.index == row, 1e6)),
        )
    )
    np.testing.assert_equal(vars(actual), vars(expected))
