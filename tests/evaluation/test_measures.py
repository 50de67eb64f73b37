import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csr_array

from xmf_spark.evaluation.lists import coverage, most_popular, relevant
from xmf_spark.evaluation.statistics import Gain, holm, mean, paired_gain, root_mean
from xmf_spark.evaluation.tables import Table
from xmf_spark.evaluation.verdict import verdict_of
from xmf_spark.models.histogram import Histogram
from xmf_spark.models.lists.quality import ndcg_and_recall


def test_with_one_rating_each_the_statistics_are_the_textbook_ones():
    random = np.random.default_rng(0)
    ours, theirs = random.normal(0, 1, 500) ** 2, random.normal(0, 1.1, 500) ** 2
    users, ones = np.arange(500), np.ones(500)
    gain = paired_gain(users, ours, theirs, ones)
    assert gain.z == pytest.approx(stats.ttest_rel(theirs, ours).statistic)
    assert gain.p == pytest.approx(2 * stats.norm.sf(abs(gain.z)))
    assert gain.value == pytest.approx(100 - 100 * np.sqrt(ours.mean() / theirs.mean()))
    interval = stats.norm.interval(0.95, ours.mean(), stats.sem(ours))
    rmse = root_mean(users, ours, ones)
    assert (rmse.low, rmse.high) == pytest.approx(np.sqrt(interval))


def test_a_users_many_ratings_do_not_count_as_independent_evidence():
    random = np.random.default_rng(0)
    users, ones = np.repeat(np.arange(150), 20), np.ones(3000)
    clustered, naive = [], []
    for _ in range(400):
        ours, theirs = (random.normal(size=(2, 150))[:, users] + random.normal(size=(2, 3000))) ** 2
        clustered.append(paired_gain(users, ours, theirs, ones).p < 0.05)
        naive.append(paired_gain(np.arange(3000), ours, theirs, ones).p < 0.05)
    assert 0.025 < np.mean(clustered) < 0.08
    assert np.mean(naive) > 0.3


def test_a_handful_of_users_gives_no_interval_and_equal_models_no_difference():
    squares = np.arange(100.0)
    assert mean(np.arange(100) % 5, squares, np.ones(100)).low is None
    assert paired_gain(np.arange(100), squares, squares, np.ones(100)) == Gain(0, 0, 0, 0, 1)


def test_holms_correction_by_hand():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def verdict(*pairs):
    rows = tuple(
        {
            "domain": "film",
            "users": f"group {number}",
            "model": "MF",
            "gain_over_no_posts": Gain(plain[0], -9, 9, 0, plain[1]),
            "gain_over_shuffled_posts": Gain(shuffled[0], -9, 9, 0, shuffled[1]),
        }
        for number, (plain, shuffled) in enumerate(pairs)
    )
    return verdict_of([Table("accuracy", "", "", (), rows)])


@pytest.mark.parametrize(
    ("over_no_posts", "over_shuffled", "effect"),
    [
        ((2, 0.001), (2, 0.001), "help"),
        ((2, 0.001), (2, 0.2), "no evidence"),
        ((2, 0.2), (2, 0.001), "no evidence"),
        ((2, 0.001), (-2, 0.001), "no evidence"),
        ((0.001, 1e-9), (0.001, 1e-9), "no evidence"),
        ((-2, 0.001), (2, 0.001), "harm"),
    ],
)
def test_posts_help_only_if_they_beat_both_controls(over_no_posts, over_shuffled, effect):
    result = verdict((over_no_posts, over_shuffled))
    assert result.findings[0].effect == effect
    assert result.posts_help == result.headline.startswith("Posts help") == (effect == "help")


def test_one_lucky_group_among_many_is_no_evidence():
    lucky, dull = ((1, 0.02), (1, 0.02)), ((0.1, 0.6), (0.1, 0.6))
    assert verdict(lucky).posts_help
    assert not verdict(lucky, dull, dull, dull, dull).posts_help


def test_list_measures_by_hand():
    held_out = csr_array(np.float32([[5, 0, 4, 3.5, 0], [0, 0, 0, 0, 4], [0, 2, 0, 0, 0]]))
    lists = np.array([[3, 2, 1], [0, 1, -1], [1, -1, -1]])
    ndcg, recall = ndcg_and_recall(lists, relevant(held_out, (1, 5)))
    second = 1 / np.log2(3)
    assert ndcg == pytest.approx([second / (1 + second), 0, np.nan], nan_ok=True)
    assert recall == pytest.approx([0.5, 0, np.nan], nan_ok=True)
    assert coverage(lists, 5) == 0.8


def test_most_popular_equals_sorting_each_users_unrated_items():
    rated = np.random.default_rng(0).random((40, 15)) < np.linspace(0, 1, 40)[:, None]
    order = sorted(range(15), key=lambda item: -rated[:, item].sum())
    expected = [([item for item in order if not row[item]] + [-1] * 10)[:10] for row in rated]
    assert most_popular(csr_array(rated), np.arange(40)).tolist() == expected


def test_only_the_top_quarter_of_a_scale_far_from_zero_is_relevant():
    held_out = csr_array(np.arange(81, 101, dtype=np.float32)[None])
    assert relevant(held_out, (81, 100)).data.tolist() == [95, 96, 97, 98, 99, 100]


def test_the_relevance_threshold_of_counts_comes_from_the_training_ratings():
    training = Histogram.of_values(np.float32([1] * 60 + [2] * 10 + [3] * 29 + [5000]))
    held_out = csr_array(np.float32([[1, 2, 3, 40, 50, 60, 70]]))
    assert relevant(held_out, (1, 5000), training).data.tolist() == [3, 40, 50, 60, 70]
