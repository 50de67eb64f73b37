from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tests.workflows.jobs import refusal, run, saved, scores
from xmf_spark.store.encoders import StoredEncoder
from xmf_spark.store.versions import Store

KEYS = ["domain", "user_id", "item_id"]
pytestmark = pytest.mark.usefixtures("spark")


@pytest.fixture(scope="module")
def site(tables, tmp_path_factory):
    """The movies, with one id for each user and a part of the posts. A tenth is held out."""
    folder = tmp_path_factory.mktemp("site")
    owners = tables["accounts"].to_pandas().set_index("social_id").user_id
    posts = tables["posts"].to_pandas()[["user_id", "text"]][::4]
    posts["user_id"] = posts.user_id.map(owners)
    follows = tables["follows"].to_pandas().apply(lambda ids: ids.map(owners))
    ratings = tables["ratings"].to_pandas().query("domain == 'movie'")
    is_new = ratings.user_id.isin(posts.user_id.unique()[::40])
    is_held = is_new | (np.arange(len(ratings)) % 10 == 0)
    frames = {"ratings": ratings[~is_held], "posts": posts, "follows": follows}
    frames["items"] = tables["items"].to_pandas()
    return SimpleNamespace(
        **frames,
        held=ratings[is_held][[*KEYS, "rating"]].assign(is_new=is_new),
        files={name: saved(frame, folder / f"{name}.parquet") for name, frame in frames.items()},
    )


def train(site, tmp_path, *more_tables, **options):
    files = {name: site.files[name] for name in ("ratings", "posts", *more_tables)}
    summary = run("train", tmp_path, store=tmp_path / "store", **files, **options)
    (domain,) = Store.at(str(tmp_path / "store")).open(("movie",))
    return summary, StoredEncoder.at(tmp_path / "store", domain.record.encoder)


def held_out_scores(site, tmp_path):
    """The held-out ratings with their predictions, which must beat the mean rating."""
    scored = scores(tmp_path, store=tmp_path / "store", pairs=site.held).merge(site.held, on=KEYS)
    assert len(scored) == len(site.held)
    assert np.sqrt(np.mean((scored.prediction - scored.rating) ** 2)) < 0.95 * scored.rating.std()
    return scored


def test_pmf_with_word2vec_gives_new_users_their_nearest_neighbours_taste(site, tmp_path):
    options = {"encoder": "word2vec", "word_epochs": 1, "cold_start": "cosine"}
    _, encoder = train(site, tmp_path, model="pmf", rank=5, **options)
    assert encoder.record().settings.encoder == "word2vec"
    assert set(held_out_scores(site, tmp_path).query("is_new").basis) == {"posts"}


def test_hft_with_doc2vec_on_the_posts_that_name_a_title(site, tmp_path):
    options = {"encoder": "doc2vec", "on_topic": True, "min_posts": 2}
    summary, encoder = train(site, tmp_path, "items", model="hft", rank=5, sweeps=5, **options)
    titles = site.items.query("domain == 'movie'").title
    named = site.posts[site.posts.text.str.extract("《(.*?)》")[0].isin(titles)]
    assert len(named) <= encoder.record().rows.kept < 1.2 * len(named)
    # The filter counts all posts.
    post_counts = site.ratings.user_id.map(site.posts.user_id.value_counts())
    assert summary["rows"]["ratings"]["kept"] == (post_counts >= 2).sum()
    with_posts = held_out_scores(site, tmp_path).query("basis.str.contains('posts')")
    assert (
        0
        < len(with_posts)
        == with_posts.user_id.isin(encoder.load_users().user_ids.to_pylist()).sum()
    )


def test_tight_trustmf_publishes_an_encoder_of_its_own(site, tmp_path):
    options = {"coupling": "tight", "alpha": 1, "rank": 5, "sweeps": 5}
    _, tight = train(site, tmp_path, "follows", model="trustmf", **options)
    (loose,) = (StoredEncoder(p.name, p) for p in tight.path.parent.iterdir() if p != tight.path)
    before, after = (encoder.load_users().text_factors.ravel() for encoder in (loose, tight))
    assert 0.5 < np.corrcoef(before, after)[0, 1] < 0.99999
    held_out_scores(site, tmp_path)


def test_the_preset_filters_users_but_keeps_their_items_out_of_their_lists(site, tmp_path):
    summary, encoder = train(site, tmp_path, preset="paper", sdae_epochs=1, vocabulary_size=500)
    assert [len(layer.bias) for layer in encoder.load_sdae().layers] == [800, 100, 20, 3]
    users = site.ratings.user_id
    passes = (users.map(site.posts.user_id.value_counts()) >= 5) & (
        users.map(users.value_counts()) >= 3
    )
    assert summary["rows"]["ratings"]["dropped"] == {"user filter": (~passes).sum()}
    left_out = site.ratings[~passes]
    asked = pd.DataFrame({"user_id": left_out.user_id.unique()})
    lists = scores(tmp_path, store=tmp_path / "store", top_k=100, users=asked)
    assert len(lists) == 100 * len(asked) > 0
    assert lists.merge(left_out, on=KEYS).empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 2}, "no room for --text-dims 3"),
        ({"coupling": "tight", "encoder": "doc2vec"}, "trains the SDAE"),
        ({"coupling": "tight", "model": "hft"}, "mf, pmf or trustmf"),
        ({"on_topic": True}, "Name the titles with --items"),
        ({"on_topic": True, "encoder": "none"}, "needs --posts and an encoder"),
        ({"model": "hft"}, "hft needs reviews"),
        ({"model": "trustmf"}, "trustmf needs follow links"),
    ],
)
def test_a_method_that_cannot_work_is_refused_before_any_text_work(
    site, tmp_path, capsys, options, message
):
    ratings = saved(site.ratings[[*KEYS, "rating"]][:50], tmp_path / "ratings.parquet")
    inputs = {"ratings": ratings, "posts": site.files["posts"], "store": tmp_path / "store"}
    assert message in " ".join(
        refusal("train", capsys, **inputs | {"model": "mf"} | options).split()
    )
    assert not (tmp_path / "store" / "encoders").exists()
