"""The ratings table, in which a value's meaning depends on all of its domain's rows.

Tasks profile the ratings while they remove duplicates. Only if the profile shows a sentinel value
does that last stage run again.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xmf_spark.errors import EmptyTableError, InputError
from xmf_spark.runlog import RowCounts
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.tables.checks import NOT_RATED, filter_rated
from xmf_spark.tables.flow import Batches, Flow, Step, Tally
from xmf_spark.tables.kinds import is_personal_rating_name
from xmf_spark.tables.layout import Reading
from xmf_spark.tables.scan import Origin
from xmf_spark.tables.sentinels import (
    Histogram,
    build_histogram,
    find_scale_sentinels,
    infer_sentinels,
)
from xmf_spark.tables.site_averages import find_site_average, sample_item_ranges
from xmf_spark.tables.task_table import TaskTable

# A profile's tally keys are (one of these, the domain, a bin or an ItemRange).
_HISTOGRAM, _ITEM_RANGES = "histogram", "item ranges"


@dataclass(frozen=True)
class _RevisedFlow(Flow):
    """Runs a second time if `revise` returns True. Spark then reuses the shuffle's output."""

    revise: Callable[[], bool] = field(kw_only=True)

    def run[Result](self, consume: Callable[[Batches, Tally], Result]) -> list[Result]:
        results = super().run(consume)
        return super().run(consume) if self.revise() else results


class RatingsTable(TaskTable):
    _CARRIED_COLUMNS = ("rating",)

    def __init__(
        self,
        origin: Origin,
        scan: Callable[[Reading], Flow],
        reading: Reading,
        inputs: InputSettings,
        domains: tuple[str, ...] = (),
        model_scales: Mapping[str, tuple[float, float]] | None = None,
    ) -> None:
        """With `model_scales` or --rating-scale, sentinels are not inferred from the data."""
        super().__init__(origin, scan, reading, inputs, domains)
        self._is_fold_in = model_scales is not None
        self._infers_sentinels = not self._is_fold_in and inputs.rating_scale is None
        # By domain. Each run sends the current content to the tasks.
        self._sentinels: dict[str, tuple[float, ...]] = {}
        if model_scales and inputs.rating_scale is None:
            self._sentinels = {name: find_scale_sentinels(*s) for name, s in model_scales.items()}

    def _remove_duplicates(self, grouped: Flow, keep_latest: Step) -> Flow:
        flow = grouped.then(_encode_domains)
        if self._infers_sentinels:
            flow = flow.then(_tally_histograms)
        flow = flow.then(partial(_clear_sentinels, self._sentinels)).then(keep_latest)
        flow = flow.then(_tally_item_ranges)
        if not self._is_fold_in:
            flow = flow.then(_drop_unrated_rows)
        return _RevisedFlow(**vars(flow), revise=self._update_sentinels)

    def _update_sentinels(self) -> bool:
        """Returns whether the rows were read with other sentinels than their histograms show."""
        histograms = self._get_profiles(_HISTOGRAM)
        inferred = {domain: infer_sentinels(bins).values for domain, bins in histograms.items()}
        changes = {
            domain: values
            for domain, values in inferred.items()
            if values != self._sentinels.get(domain, ())
        }
        self._sentinels.update(changes)
        return bool(changes)

    def _get_profiles(self, profile_name: str) -> dict[str, dict[Any, int]]:
        profiles: dict[str, dict[Any, int]] = defaultdict(dict)
        for key, count in self._tally().items():
            if isinstance(key, tuple) and key[0] == profile_name:
                profiles[key[1]][key[2]] = count
        return dict(sorted(profiles.items()))

    def _count(self) -> RowCounts:
        try:
            counts = super()._count()
        except EmptyTableError:
            if not (self._is_fold_in and self._tally()[NOT_RATED]):
                raise
            # Withdrawals alone still change a model.
            return self._count_dropped_rows()
        for domain, ranges in self._get_profiles(_ITEM_RANGES).items():
            self._reject_site_averages(domain, ranges)
        for domain, histogram in self._get_profiles(_HISTOGRAM).items():
            # --rating-scale applies to every domain, so it could not settle an unrequested one.
            if not self._domains or domain in self._domains:
                self._reject_ambiguous_sentinel(domain, histogram)
        return counts

    def _reject_ambiguous_sentinel(self, domain: str, histogram: Histogram) -> None:
        sentinels = infer_sentinels(histogram)
        if (value := sentinels.ambiguous_value) is None:
            return
        others = histogram.keys() - {value, *sentinels.values}
        # Only a fractional rating below 0.5 has no exact bin above the value.
        low = max(np.floor(2 * min(*others, 1)) / 2, value + 0.01)
        high = np.ceil(max(others))
        raise InputError(
            f"{self._origin.name}: {histogram[value]:,} of the {sum(histogram.values()):,} ratings "
            f'in the domain "{domain}" are {value:g}, which could be the lowest rating or mean '
            f'"not rated". Set --rating-scale to {value:g},{high:g} to keep these rows, or to '
            f"{low:g},{high:g} to drop them."
        )

    def _reject_site_averages(self, domain: str, ranges: Mapping[Any, int]) -> None:
        column = self._reading.kind.get_column("rating")
        if column.mapped_to:
            return
        candidates = max(map(column.find_candidates, sorted(self._origin.headers)), key=len)
        name, *alternatives = candidates or ["rating"]
        # A few new ratings often have no item in common, which is no evidence.
        is_trusted = self._is_fold_in or is_personal_rating_name(name)
        example = find_site_average(ranges, bool(alternatives) and not is_trusted)
        if example is not None:
            choices = " or ".join(f'"{choice}"' for choice in alternatives) or '"..."'
            raise InputError(
                f'{self._origin.name}: the column "{name}" has one value per item in the domain '
                f'"{domain}" ({example.low:g} for the item "{example.item_id}"), so it may be the '
                "site's average and not the user's rating. Name the user's rating with "
                f"columns.ratings.rating = {choices} in the config file (ratingCol in XMF), "
                f'even if it is "{name}".'
            )


def _split_by_domain(batch: pa.RecordBatch) -> Iterator[tuple[str, np.ndarray | slice]]:
    """Each domain, with an index of its rows. The domain column is dictionary-encoded."""
    names, codes = batch["domain"].dictionary.to_pylist(), np.asarray(batch["domain"].indices)
    if len(names) == 1:
        yield names[0], slice(None)
    else:
        ends = np.cumsum(np.bincount(codes, minlength=len(names)))
        yield from zip(names, np.split(np.argsort(codes, kind="stable"), ends[:-1]), strict=True)


def _replace_column(batch: pa.RecordBatch, name: str, values: pa.Array) -> pa.RecordBatch:
    return batch.set_column(batch.schema.get_field_index(name), name, values)


def _encode_domains(batches: Batches, _: Tally) -> Batches:
    for batch in batches:
        yield _replace_column(batch, "domain", pc.dictionary_encode(batch["domain"]))


def _tally_histograms(batches: Batches, tally: Tally) -> Batches:
    for batch in batches:
        ratings = batch["rating"].to_numpy(zero_copy_only=False)
        for domain, rows in _split_by_domain(batch):
            for value, count in build_histogram(ratings[rows]).items():
                tally[_HISTOGRAM, domain, value] += count
        yield batch


def _clear_sentinels(
    sentinels: Mapping[str, tuple[float, ...]], batches: Batches, tally: Tally
) -> Batches:
    """A sentinel becomes a blank rating, and like one it withdraws an earlier rating."""
    for batch in batches:
        if sentinels:
            ratings = batch["rating"].to_numpy(zero_copy_only=False)
            is_sentinel = np.zeros(len(batch), bool)
            for domain, rows in _split_by_domain(batch):
                is_sentinel[rows] = np.isin(ratings[rows], sentinels.get(domain, ()))
            tally[NOT_RATED] += int(is_sentinel.sum())
            batch = _replace_column(batch, "rating", pc.if_else(is_sentinel, None, batch["rating"]))
        yield batch


def _drop_unrated_rows(batches: Batches, _: Tally) -> Batches:
    return filter(len, map(filter_rated, batches))


def _tally_item_ranges(batches: Batches, tally: Tally) -> Batches:
    for batch in batches:
        rated = filter_rated(batch)
        items, ratings = pc.dictionary_encode(rated["item_id"]), np.asarray(rated["rating"])
        codes = np.asarray(items.indices)
        for domain, rows in _split_by_domain(rated):
            sample = sample_item_ranges(items.dictionary, codes[rows], ratings[rows])
            tally.update({(_ITEM_RANGES, domain, item): count for item, count in sample.items()})
        yield batch
