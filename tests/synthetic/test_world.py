from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import rjieba

from xmf_spark.synthetic.size import size_of
from xmf_spark.synthetic.world import SCHEMAS, World


@pytest.fixture(scope="module")
def world():
    return World("small", seed=0)


@pytest.fixture(scope="module")
def tables(world):
    return {name: world.table(name).to_pandas() for name in SCHEMAS}


@pytest.fixture(scope="module")
def tastes(world):
    user_ids, tastes = world.tastes()
    return pd.DataFrame(tastes, index=user_ids.to_pylist())


@pytest.fixture(scope="module")
def user_of(tables):
    return tables["accounts"].set_index("social_id").user_id


@pytest.fixture(scope="module")
def words_by_user(tables, user_of):
    posts = tables["posts"]
    histories = posts.groupby(posts.user_id.map(user_of)).text.agg(" ".join)
    return histories.map(lambda history: Counter(rjieba.cut(history)))


def explained(features, targets):
    """The share of each target's variance that a linear fit explains."""
    design = np.column_stack([features, np.ones(len(features))])
    targets = np.asarray(targets)
    residuals = targets - design @ np.linalg.lstsq(design, targets)[0]
    return 1 - residuals.var(axis=0) / targets.var(axis=0)


def leading_components(matrix, count):
    centred = matrix - matrix.mean(axis=0)
    return centred @ np.linalg.eigh(centred.T @ centred)[1][:, -count:]


def test_paper_scale_has_the_counts_of_table_2():
    book = World("paper").ratings("book").to_pandas()
    assert (book.user_id.nunique(), book.item_id.nunique(), len(book)) == (11_515, 35_397, 487_846)
    assert size_of("paper").posts == 21_356 * 1_521
    assert size_of(10).ratings == 10 * (1_144_193 + 2_541_243 + 487_846)


def test_the_smallest_scale_fills_every_table():
    world = World(0.001)
    assert world.table("posts").num_rows == 21 * 1_521
    assert all(world.table(name).num_rows for name in SCHEMAS)


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_block_depends_on_the_seed_but_not_on_the_blocks_made_before(name):
    alone = next(World("small", 0).parts(name, [3]))
    assert alone.equals(list(World("small", 0).parts(name, [5, 3]))[1])
    assert not alone.equals(next(World("small", 1).parts(name, [3])))


def test_ratings_alone_are_the_rows_of_the_ratings_table(world):
    table = world.table("ratings").drop_columns("review")
    assert world.ratings("music").equals(table.filter(pa.compute.field("domain") == "music"))


def test_nothing_repeats(tables):
    assert tables["posts"].text.is_unique
    assert tables["posts"].post_id.is_unique
    assert not tables["ratings"].duplicated(["domain", "user_id", "item_id"]).any()
    assert not tables["items"].duplicated(["domain", "title"]).any()
    assert not tables["follows"].duplicated().any()
    assert (tables["follows"].follower_id != tables["follows"].followee_id).all()


def test_accounts_link_the_two_sites_and_some_users_are_on_one_only(tables, user_of):
    social_ids = set(user_of.index)
    assert set(tables["posts"].user_id) == social_ids
    assert set(tables["follows"].to_numpy().ravel()) <= social_ids
    raters, posters = set(tables["ratings"].user_id), set(user_of)
    assert not raters & social_ids
    assert len(raters | posters) == 1_500
    assert min(len(raters - posters), len(posters - raters)) > 30


def test_activity_and_popularity_are_skewed(tables):
    movie = tables["ratings"].query("domain == 'movie'")
    for column in (movie.user_id, movie.item_id, tables["posts"].user_id):
        counts = column.value_counts()
        assert counts[: len(counts) // 10].sum() > 0.3 * counts.sum()


def test_word_frequencies_follow_zipfs_law(words_by_user):
    totals = Counter()
    for words in words_by_user:
        totals.update(words)
    counts = [count for _, count in totals.most_common(5_000)]
    slope = np.polyfit(np.log(np.arange(1, 5_001)), np.log(counts), 1)[0]
    assert -1.2 < slope < -0.8


def test_a_few_posts_name_an_item(tables):
    titles = tables["posts"].text.str.extract("《(.*)》")[0].dropna()
    assert 0.01 < len(titles) / len(tables["posts"]) < 0.02
    assert set(titles) <= set(tables["items"].title)


def test_taste_is_the_dominant_variation_in_words(words_by_user, tastes):
    common = Counter(word for words in words_by_user for word in words).most_common(1_000)
    counts = np.array([[words[word] for word, _ in common] for words in words_by_user])
    # Standardised counts, so that the commonest words and the busiest users weigh no more.
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    components = leading_components(np.log((counts + 1) / (expected + 1)), 4)
    assert explained(components, tastes.loc[words_by_user.index]).min() > 0.5


@pytest.mark.parametrize("domain", ["movie", "music", "book"])
def test_taste_shapes_who_rates_an_item_and_how(tables, tastes, domain):
    ratings = tables["ratings"][tables["ratings"].domain == domain]
    how, who = [], []
    for item in ratings.item_id.value_counts().index[10:40]:
        rows = ratings[ratings.item_id == item]
        raters = tastes.loc[rows.user_id]
        how.append(explained(raters, rows.rating))
        # For raters chosen without regard to taste, this averages 1.
        who.append(len(raters) * np.square(raters.mean()).mean())
    assert np.mean(how) > 0.15
    assert np.mean(who) > 2


def test_half_of_the_ratings_have_reviews_whose_words_depend_on_the_item(tables):
    ratings = tables["ratings"]
    assert 0.45 < ratings.review.notna().mean() < 0.55
    movie = ratings.query("domain == 'movie'").dropna()
    halves = [
        Counter(rjieba.cut(" ".join(movie.review[movie.item_id == item][half::2])))
        for half in (0, 1)
        for item in movie.item_id.value_counts().index[:20]
    ]
    shares = pd.DataFrame(halves).fillna(0).apply(lambda row: row / row.sum(), axis=1)
    likeness = np.corrcoef(shares - shares.mean())[:20, 20:]
    # Guessing would match one item in twenty to its other half.
    assert (likeness.argmax(axis=1) == np.arange(20)).sum() >= 6


def test_follow_links_join_users_of_like_taste(tables, tastes, user_of):
    follower, followee = (
        tastes.loc[ids.map(user_of)].to_numpy() for _, ids in tables["follows"].items()
    )
    assert np.corrcoef(follower.ravel(), followee.ravel())[0, 1] > 0.5
