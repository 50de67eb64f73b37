"""Fitting a ranking, with the penalty and blend that find held-out ratings best."""

from dataclasses import dataclass, field, replace

import numpy as np

from xmf_spark.kernels.products import as_panels, largest_products
from xmf_spark.models.data import DomainData
from xmf_spark.models.lists.picks import RANK, Picks, targets_of
from xmf_spark.models.lists.quality import ndcg_and_recall
from xmf_spark.models.lists.ranking import Blend, Ranking
from xmf_spark.models.outside import Outside
from xmf_spark.models.relevance import compute_relevance_threshold
from xmf_spark.models.solver import Solver
from xmf_spark.models.sparse import from_entries, row_counts, without_empty_rows
from xmf_spark.models.validation import Holdout

# Shares of the penalty that leaves nothing. The search walks up them, each fit starting the next.
SHARES = 0.04 * 1.3 ** np.arange(12)
POPULARITIES = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
HUNCHES = (0.1, 1.0, 4.0)
# Popularity stands in for the average user's scores and is sharper, so the words need more weight.
WORD_WEIGHT = 2
FIRST_SWEEPS, NEXT_SWEEPS, FINAL_SWEEPS = 4, 2, 8
# Longer than most lists, since more hits make the choice steadier.
JUDGED_LENGTH = 20
# Each trial ranks every item for each user that it judges, so large catalogues get fewer users.
JUDGED_PAIRS, FEWEST_JUDGED = 50_000_000, 1000


@dataclass(frozen=True)
class ListTuning:
    penalty_share: float = float(SHARES[6])
    blend: Blend = field(default_factory=Blend)


def fit_ranking(data: DomainData, outside: Outside, tuning: ListTuning, solver: Solver) -> Ranking:
    fitting = _Fitting(data, outside)
    fitting.solve(tuning.penalty_share, FINAL_SWEEPS, solver)
    return fitting.ranking(tuning.blend)


def tune_lists(holdouts: list[Holdout], outside: Outside, solver: Solver) -> ListTuning:
    trials = [_Trial(holdout, outside) for holdout in holdouts]
    trials = [trial for trial in trials if len(trial.users)]
    if not trials:
        return ListTuning()

    def quality(blend: Blend) -> float:
        return sum(trial.quality(blend) for trial in trials)

    best, best_quality, misses = ListTuning(), -1.0, 0
    blend = best.blend
    for share in SHARES.tolist():
        for trial in trials:
            trial.solve(share, FIRST_SWEEPS if share == SHARES[0] else NEXT_SWEEPS, solver)
        qualities = {blend: quality(blend)}
        for name, values in (("popularity", POPULARITIES), ("hunch", HUNCHES)):
            place = values.index(getattr(blend, name))
            for value in values[max(place - 1, 0) : place + 2]:
                if (near := replace(blend, **{name: value})) not in qualities:
                    qualities[near] = quality(near)
            blend = max(qualities, key=qualities.__getitem__)
        if qualities[blend] > best_quality:
            best, best_quality, misses = ListTuning(share, blend), qualities[blend], 0
        elif (misses := misses + 1) == 3:
            break
    return best


class _Fitting:
    def __init__(self, data: DomainData, outside: Outside) -> None:
        self._outside, self._counts = outside, row_counts(data.ratings)
        self._raters = np.flatnonzero(self._counts)
        self._liked_from = compute_relevance_threshold(data.histogram, data.scale)
        targets = targets_of(without_empty_rows(data.ratings), self._liked_from)
        self._popularity = targets.T @ np.ones(len(self._raters), np.float32) / len(self._raters)
        self._picks = Picks(targets)

    def solve(self, penalty_share: float, sweeps: int, solver: Solver) -> None:
        picks = self._picks
        self._penalty = penalty_share * picks.full_penalty
        picks.solve(self._penalty, sweeps, solver)
        self._items = picks.items.copy()
        self._items[:, RANK] = self._popularity
        self._hunches, word_slopes = self._outside.guess(
            picks.users, self._raters, len(self._counts), [slice(0, RANK)]
        )
        self._word_slopes = WORD_WEIGHT * word_slopes
        if words := self._outside.words:
            self._hunches[:-1] += words.values @ (self._word_slopes - word_slopes)
        # The average user's scores are a blurred copy of popularity, so popularity stands in.
        blurred = picks.items @ picks.users.mean(axis=0)
        self._hunches[:, RANK] = blurred @ self._popularity / (self._popularity @ self._popularity)
        self._users = np.zeros_like(self._hunches)
        self._users[self._raters] = picks.users

    def ranking(self, blend: Blend) -> Ranking:
        users = blend.rows(self._users, self._hunches, np.append(self._counts, 0))
        return Ranking(
            users,
            self._items,
            self._hunches,
            self._outside.word_map(self._word_slopes),
            blend,
            self._penalty,
            self._liked_from,
        )


class _Trial(_Fitting):
    def __init__(self, holdout: Holdout, outside: Outside) -> None:
        super().__init__(holdout.train, outside)
        ratings, is_liked = holdout.train.ratings, holdout.ratings >= self._liked_from
        is_liked &= ~holdout.is_new_user
        wanted = from_entries(
            holdout.users[is_liked], holdout.items[is_liked], np.ones(is_liked.sum()), ratings.shape
        )
        users = np.flatnonzero(row_counts(wanted))
        self.users = users[
            :: len(users) // max(JUDGED_PAIRS // ratings.shape[1], FEWEST_JUDGED) + 1
        ]
        self._wanted, self._rated = wanted[self.users], ratings[self.users]

    def solve(self, penalty_share: float, sweeps: int, solver: Solver) -> None:
        super().solve(penalty_share, sweeps, solver)
        self._panels = as_panels(self._items)

    def quality(self, blend: Blend) -> float:
        users = self.users
        rows = blend.rows(self._users[users], self._hunches[users], self._counts[users])
        barred = self._rated.indptr, self._rated.indices
        lists, _ = largest_products(as_panels(rows), self._panels, *barred, JUDGED_LENGTH)
        return float(ndcg_and_recall(lists, self._wanted)[0].mean())
