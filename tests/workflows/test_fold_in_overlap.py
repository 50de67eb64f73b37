"""Fold-in of rows that overlap with what training had."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tests.workflows.jobs import KEYS, run, saved, scores
from xmf_spark.store.seals import seal

pytestmark = pytest.mark.usefixtures("spark")
WORDS = ["robot", "planet", "rocket", "garden", "letter", "wedding", "piano", "summer"]
USERS, ITEMS = [f"u{index}" for index in range(24)], [f"i{index}" for index in range(8)]
RATED_AT = pd.Timestamp("2024-06-01", tz="UTC")
SECOND = pd.Timedelta(seconds=1)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """No table names a domain. u4's ratings have no time, and s1's posts have no id."""
    directory, generator = tmp_path_factory.mktemp("overlap"), np.random.default_rng(0)
    ratings = pd.DataFrame(
        {
            "user_id": user,
            "item_id": item,
            "rating": 5 if user_index % 2 == item_index % 2 else 2 - user_index % 3 // 2,
            "timestamp": None if user == "u4" else RATED_AT,
        }
        for user_index, user in enumerate(USERS)
        for item_index, item in enumerate(ITEMS)
        if item_index == 0 or (user_index + item_index) % 5
    )
    posts = pd.DataFrame(
        {
            "user_id": f"s{index}",
            "post_id": None if index == 1 else f"p{post_index}",
            "text": " ".join(generator.choice(WORDS[3 * (index % 2) :][:5], 6)),
        }
        for index in range(len(USERS))
        for post_index in range(3)
    )
    accounts = pd.DataFrame({"user_id": USERS, "social_id": [f"s{user[1:]}" for user in USERS]})
    tables = {"ratings": ratings, "posts": posts, "accounts": accounts}
    paths = {name: saved(table, directory / f"{name}.parquet") for name, table in tables.items()}
    pairs = pd.DataFrame({"user_id": USERS}).merge(pd.Series(ITEMS, name="item_id"), how="cross")
    return SimpleNamespace(directory=directory, paths=paths, pairs=pairs, **tables)


def train_model(data, name, **options):
    store = data.directory / name
    run("train", data.directory, store=store, rank=5, sweeps=4, force=True, **data.paths, **options)
    return store


@pytest.fixture(scope="module")
def default_store(data):
    return train_model(data, "default")


@pytest.fixture(scope="module")
def legacy_store(data, default_store):
    """The same model, without the files that earlier releases did not write."""
    store = shutil.copytree(default_store, data.directory / "legacy")
    for pattern in ("versions/*/domain-0/times", "encoders/*/posts"):
        (directory,) = store.glob(pattern)
        shutil.rmtree(directory)
    for directory in [*store.glob("versions/*"), *store.glob("encoders/*")]:
        seal(directory)
    return store


@pytest.fixture
def predict(data, tmp_path):
    def predict_ratings(store, **tables):
        accounts = {"accounts": data.accounts} if "posts" in tables else {}
        result = scores(tmp_path, store=store, pairs=data.pairs, **accounts | tables)
        assert set(result.domain) == {"default"}
        return result.sort_values(KEYS).groupby("user_id").prediction.agg(tuple)

    return predict_ratings


def find_changed_users(before, after):
    return set(before.index[before != after])


def read_summary(tmp_path):
    return json.loads((tmp_path / "summary.json").read_text())


def build_low_ratings(**times):
    """Each of these users has given i0 five stars."""
    columns = {"user_id": list(times), "timestamp": list(times.values())}
    return pd.DataFrame(columns).assign(item_id="i0", rating=1)


@pytest.mark.parametrize("solver", ["whole", "blocked"])
def test_the_latest_rating_wins(data, default_store, predict, tmp_path, solver):
    store = default_store
    if solver == "blocked":
        store = train_model(data, solver, solver=solver, model="mf", encoder="none")
    ratings = build_low_ratings(
        u0=RATED_AT - SECOND, u2=None, u4=None, u6=RATED_AT, u8=RATED_AT + SECOND
    )
    assert find_changed_users(predict(store), predict(store, ratings=ratings)) == {"u4", "u6", "u8"}
    assert read_summary(tmp_path)["rows"]["ratings"]["dropped"] == {"superseded": 2}


def test_without_stored_times_a_rating_from_before_training_replaces_nothing(
    legacy_store, predict, tmp_path
):
    ratings = build_low_ratings(u0=RATED_AT - SECOND, u2=None, u6=pd.Timestamp.now("UTC") + SECOND)
    before, after = predict(legacy_store), predict(legacy_store, ratings=ratings)
    assert find_changed_users(before, after) == {"u2", "u6"}
    assert "no rating times" in read_summary(tmp_path)["warnings"][0]


def build_new_posts(*authors):
    return pd.DataFrame({"user_id": authors, "post_id": "new", "text": "summer piano wedding"})


@pytest.mark.parametrize("encoder", ["cached", "legacy", "word2vec", "tight"])
def test_the_whole_export_gives_what_its_new_posts_give(data, predict, request, encoder):
    if encoder == "word2vec":
        pytest.importorskip("gensim")
        store = train_model(data, encoder, encoder=encoder, model="mf")
    elif encoder == "tight":
        store = train_model(data, encoder, coupling="tight", model="mf")
    else:
        store = request.getfixturevalue("legacy_store" if encoder == "legacy" else "default_store")
    new_posts = build_new_posts("s0", "s1")
    expected = predict(store, posts=new_posts)
    assert find_changed_users(predict(store), expected) == {"u0", "u1"}
    pd.testing.assert_series_equal(
        predict(store, posts=pd.concat([data.posts, new_posts])), expected
    )


def test_some_of_the_trained_posts_change_nothing_without_their_ids(
    data, default_store, predict, tmp_path
):
    posts = data.posts[::2].drop(columns="post_id")
    assert not find_changed_users(predict(default_store), predict(default_store, posts=posts))
    assert read_summary(tmp_path)["rows"]["posts"]["dropped"] == {"already trained": len(posts)}


def test_an_edited_post_replaces_its_stored_words_if_all_of_the_authors_posts_are_given(
    data, default_store, predict, tmp_path
):
    # The edit moves a word between two posts, so the author's bag of words is as it was.
    posts = data.posts.copy()
    first_word, posts.loc[0, "text"] = posts.text[0].split(" ", 1)
    posts.loc[1, "text"] += f" {first_word}"
    # s2 and s4 rewrite a post, and one of s4's other posts is not given.
    posts.loc[[6, 12], "text"] = "summer piano wedding"
    before, after = predict(default_store), predict(default_store, posts=posts.drop(index=13))
    np.testing.assert_allclose(after["u0"], before["u0"], atol=1e-4)
    assert find_changed_users(before, after) - {"u0"} == {"u2"}
    assert read_summary(tmp_path)["rows"]["posts"]["dropped"]["edited"] == 1


def test_trained_posts_are_new_to_a_user_who_has_since_linked_the_account(
    data, default_store, predict
):
    link = pd.DataFrame({"user_id": ["u3"], "social_id": ["s0"]})
    after = predict(default_store, posts=data.posts, accounts=pd.concat([data.accounts, link]))
    assert find_changed_users(predict(default_store), after) == {"u3"}
