"""Which values mean "not rated", and which columns are site averages. No Spark is needed."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from xmf_spark.tables.sentinels import (
    Sentinels,
    build_histogram,
    find_scale_sentinels,
    infer_sentinels,
)
from xmf_spark.tables.site_averages import find_site_average, sample_item_ranges

FIVE_STARS = {1: 60, 2: 110, 3: 270, 4: 340, 5: 210}
TEN_POINTS = dict(enumerate([4, 6, 14, 21, 118, 85, 176, 240, 156, 180], 1))
POLARIZED = dict(enumerate([40, 30, 30, 30, 40, 40, 60, 110, 150, 350], 1))
JOKES = dict.fromkeys(np.arange(-9.95, 10, 0.3).tolist(), 5) | {0: 3, -1: 2}


def infer_from_counts(counts):
    ratings = np.repeat(np.array(list(counts), float), list(counts.values()))
    return infer_sentinels(build_histogram(ratings))


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        (FIVE_STARS | {0: 1100}, {0}),
        (FIVE_STARS | {0: 300}, {0}),
        (TEN_POINTS | {0: 1600}, {0}),
        (TEN_POINTS | {0: 100}, {0}),
        (dict.fromkeys(range(1, 11), 70) | {0: 300}, {0}),
        ({0: 6, 7: 3, 8: 4, 9: 2}, {0}),
        ({0: 200, 1: 10, 2: 20, 3: 30, 4: 60, 5: 90, 6: 80, 7: 40}, {0}),
        (TEN_POINTS | {-1: 230}, {-1}),
        (FIVE_STARS | {-1: 1}, {-1}),
        (FIVE_STARS | {0: 30, -1: 200}, {-1}),
        (TEN_POINTS | {0: 700, -1: 200}, {0, -1}),
        (JOKES | {99: 200}, {99}),
        (FIVE_STARS | {-999: 4, 0: 900}, {0, -999}),
    ],
)
def test_sentinels_are_inferred_from_the_distribution(counts, expected):
    sentinels = infer_from_counts(counts)
    assert (set(sentinels.values), sentinels.ambiguous_value) == (expected, None)


@pytest.mark.parametrize(
    "counts",
    [
        {0: 900, 1: 100},
        {0: 900, 5: 100},
        {0: 1000},
        {-1: 300, 1: 700},
        {-1: 100, 0: 800, 1: 100},
        {-1: 100, 1: 600, 2: 300},
        {-2: 10, -1: 20, 0: 900, 1: 30, 2: 40},
        {0: 1, 3: 1, 5: 1},
        {0: 900, 0.3: 20, 0.8: 50, 1: 200},
        {0: 5000, 1: 500, 2: 200, 3: 90, 4: 30, 9: 2},
        {0: 5000, 1: 500, 2: 200, 3: 90, 9: 2, 99: 1},
        {0: 900, 35: 1, 99: 1, 4000: 1, 12_000: 3},
        {60: 30, 80: 50, 99: 20},
        JOKES,
        FIVE_STARS | {0: 70},
        TEN_POINTS | {0: 15},
        POLARIZED | {0: 160},
        {0: 1000, 1: 500, 2: 800, 3: 2000, 4: 5700},
        dict.fromkeys(range(6), 100),
    ],
)
def test_feedback_counts_and_scales_that_include_zero_have_no_sentinel(counts):
    assert infer_from_counts(counts) == Sentinels()


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        (FIVE_STARS | {0: 180}, 0),
        (FIVE_STARS | {0: 110}, 0),
        ({0: 110, 1: 25, 2: 25, 3: 80, 4: 200, 5: 670}, 0),
        (TEN_POINTS | {0: 40}, 0),
        (POLARIZED | {0: 260}, 0),
        # Small tables of counts, and of ratings that lack a 1 by chance.
        ({0: 30, 4: 2, 6: 5, 7: 4, 8: 7, 9: 5, 10: 3, 11: 2, 13: 1}, 0),
        ({0: 11, 2: 1, 3: 2, 4: 3, 6: 2, 7: 1}, 0),
        ({0: 40, 1: 8, 2: 6, 3: 6, 4: 6, 5: 4}, 0),
        ({0: 6, 2: 3, 3: 4, 4: 3, 5: 4}, 0),
        ({0: 300, 10: 20, 40: 20, 70: 30, 100: 400}, 0),
        ({-1: 50, 1: 900, 3: 100, 5: 30}, -1),
    ],
)
def test_a_value_that_fits_both_meanings_is_ambiguous(counts, expected):
    assert infer_from_counts(counts) == Sentinels((), expected)


@pytest.mark.parametrize("row_count", [60, 300, 5000])
def test_random_samples_of_ratings_from_zero_and_of_counts_keep_every_value(row_count):
    random = np.random.default_rng(0)
    for _ in range(20):
        for ratings in (
            random.integers(0, 6, row_count),
            random.binomial(10, 0.6, row_count),
            random.poisson(2, row_count) * random.integers(0, 2, row_count),
            random.geometric(0.3, row_count) - 1,
            random.normal(3.5, 1.2, row_count).clip(0, 5),
        ):
            sentinels = infer_sentinels(build_histogram(ratings.astype(float)))
            assert not sentinels.values
            # A few dozen counts can have the shape of five stars.
            is_small_spike = row_count < 100 and np.mean(ratings == 0) > 0.4
            assert sentinels.ambiguous_value is None or is_small_spike


def test_a_known_scale_has_only_sentinels_that_lie_outside_it():
    assert {0, -1, 99} <= set(find_scale_sentinels(1, 10))
    assert not {0, 99} & set(find_scale_sentinels(0, 80))
    assert not {0, -1} & set(find_scale_sentinels(-10, 10))


def is_site_average(codes, ratings, has_alternative):
    item_ids, ranges = pa.array(map(str, range(codes.max() + 1))), Counter()
    for batch in np.array_split(np.arange(len(codes)), 3):
        ranges.update(sample_item_ranges(item_ids, codes[batch], ratings[batch]))
    return find_site_average(ranges, has_alternative) is not None


@pytest.mark.parametrize("has_alternative", [False, True])
def test_only_values_that_are_constant_per_item_are_site_averages(has_alternative):
    random = np.random.default_rng(0)
    codes = random.integers(0, 2000, 3000)
    averages = random.uniform(6, 9.5, 2000).round(1)[codes]
    drift = 0.1 * random.integers(0, 2, len(codes))
    assert is_site_average(codes, averages, has_alternative)
    assert is_site_average(codes, averages + drift, has_alternative)
    assert is_site_average(codes, averages.round(), has_alternative) == has_alternative
    assert not is_site_average(codes, averages + random.normal(size=3000), has_alternative)
    assert not is_site_average(codes, np.ones(3000), has_alternative)
    assert not is_site_average(codes, np.where(random.random(3000) < 0.98, 0.1, 1), has_alternative)
