import shutil

import numpy as np
import pandas as pd
import pytest

from tests.workflows.jobs import KEYS, refusal, run, saved, scores
from xmf_spark.store.files import read_json, write_json

pytestmark = pytest.mark.usefixtures("spark")


def new_user_rmse(trained, store, tmp_path):
    scored = scores(tmp_path, store=store, pairs=trained.unseen).merge(trained.unseen, on=KEYS)
    assert len(scored) == len(trained.unseen)
    return np.sqrt(np.mean((scored.prediction - scored.rating) ** 2))


def test_text_helps_new_users_clearly_and_shuffled_text_does_not(trained, tables, tmp_path):
    accounts = tables["accounts"].to_pandas()
    accounts["user_id"] = np.random.default_rng(0).permutation(accounts.user_id)
    shuffled = trained.inputs | {"accounts": saved(accounts, tmp_path / "accounts.parquet")}
    run("train", tmp_path, domain="movie", store=tmp_path / "shuffled", **shuffled)
    run(
        "train", tmp_path, domain="movie", store=tmp_path / "none", encoder="none", **trained.inputs
    )
    without = new_user_rmse(trained, tmp_path / "none", tmp_path)
    assert new_user_rmse(trained, trained.store, tmp_path) < 0.97 * without
    assert new_user_rmse(trained, tmp_path / "shuffled", tmp_path) == pytest.approx(
        without, rel=4e-3
    )


def test_the_summary_has_rows_stages_version_and_metrics(trained):
    summary = trained.summary
    assert summary["rows"]["ratings"]["kept"] == len(trained.seen)
    stages = {"read", "tokenize", "encode", "index", "tune", "solve", "write"}
    assert stages <= set(summary["seconds"])
    assert (trained.store / "versions" / summary["version"]).is_dir()
    for domain in ("movie", "music", "book"):
        metrics = summary["metrics"][domain]
        assert metrics["validation_rmse"] < metrics["biases_rmse"]
        assert metrics["validation_ndcg"] > 0 < metrics["popular_ndcg"]


def test_the_store_holds_only_parquet_arrow_json_and_safetensors(trained):
    files = [path for path in trained.store.rglob("*") if path.is_file() and path.stat().st_size]
    assert {path.suffix for path in files} == {".parquet", ".arrow", ".json", ".safetensors"}


def test_every_pair_gets_a_finite_prediction_and_its_basis(trained, tables, tmp_path):
    movies = trained.seen[trained.seen.domain == "movie"]
    posts = movies.user_id.isin(tables["accounts"]["user_id"].to_pylist())
    expected = {
        movies.user_id[posts].iloc[0]: "ratings+posts",
        trained.unseen.user_id.iloc[0]: "posts",
        movies.user_id[~posts].iloc[0]: "ratings",
        "stranger": "none",
    }
    items = [movies.item_id.iloc[0], "unheard of", "unheard of"]
    pairs = pd.DataFrame([(user, item) for user in expected for item in items], columns=KEYS[1:])
    scored = scores(tmp_path, store=trained.store, domain="movie", pairs=pairs)
    assert list(scored) == [*KEYS, "prediction", "sd", "basis"]
    assert len(scored) == len(pairs)
    assert dict(zip(scored.user_id, scored.basis, strict=True)) == expected
    assert scored.prediction.between(1, 5).all()
    assert scored.sd.between(0.1, 3).all()


def test_lists_are_ranked_titled_and_free_of_rated_items(trained, tables, tmp_path):
    lists = scores(tmp_path, store=trained.store, domain="all", top_k=7)
    assert list(lists) == [
        "domain",
        "user_id",
        "rank",
        "item_id",
        "score",
        "prediction",
        "basis",
        "title",
    ]
    assert lists.merge(trained.seen, on=KEYS).empty
    assert set(lists.user_id) >= set(trained.seen.user_id) | set(trained.unseen.user_id)
    by_user = lists.sort_values("rank").groupby(["domain", "user_id"])
    assert set(by_user["rank"].agg(tuple)) == {tuple(range(1, 8))}
    assert (by_user.score.diff().dropna() <= 0).all()
    assert len(lists.merge(tables["items"].to_pandas(), on=["domain", "item_id", "title"])) == len(
        lists
    )


def test_a_long_list_holds_every_unrated_item_with_the_prediction_of_its_pair(trained, tmp_path):
    books = trained.seen[trained.seen.domain == "book"]
    reader = books.user_id.iloc[0]
    users = pd.DataFrame({"user_id": [reader, "stranger", reader]})
    lists = scores(tmp_path, store=trained.store, domain="book", top_k=10_000, users=users)
    catalogue, rated = set(books.item_id), set(books.item_id[books.user_id == reader])
    listed = lists.groupby("user_id").item_id.agg(sorted).to_dict()
    assert listed == {reader: sorted(catalogue - rated), "stranger": sorted(catalogue)}
    both = lists.merge(scores(tmp_path, store=trained.store, pairs=lists[KEYS]), on=KEYS)
    assert (both.prediction_x == both.prediction_y).all()


def test_the_result_does_not_depend_on_partitions_or_row_order(spark, trained, tmp_path):
    inputs = dict(trained.inputs)
    for name, partitions in (("ratings", 5), ("posts", 7)):
        spark.read.parquet(str(inputs[name])).repartition(partitions).write.parquet(
            str(tmp_path / name)
        )
        inputs[name] = tmp_path / name
    run("train", tmp_path, domain="music", store=tmp_path / "store", **inputs)
    first, second = (
        scores(tmp_path, store=store, domain="music").sort_values(KEYS, ignore_index=True)
        for store in (trained.store, tmp_path / "store")
    )
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_training_one_domain_again_reuses_the_text_and_leaves_the_others(trained, tmp_path):
    store = shutil.copytree(trained.store, tmp_path / "store")
    again = run("train", tmp_path, domain="book", store=store, rank=4, **trained.inputs)
    assert not again["seconds"].get("tokenize")
    assert not again["seconds"].get("encode")
    old, new = trained.summary["version"], again["version"]
    used = run("score", tmp_path, store=store, top_k=1, output=tmp_path / "lists")["metrics"]
    assert used["versions"] == {"book": new, "movie": old, "music": old}
    earlier = run(
        "score", tmp_path, store=store, domain="book", version=old, output=tmp_path / "lists"
    )
    assert earlier["version"] == old


def test_a_domain_whose_users_have_no_posts_trains_without_text(trained, tmp_path):
    games = trained.seen[:3000].assign(
        domain="game/../a b", user_id=lambda rows: "g" + rows.user_id
    )
    ratings = saved(pd.concat([trained.seen[:3000], games]), tmp_path / "ratings.parquet")
    store = shutil.copytree(trained.store, tmp_path / "store")
    run("train", tmp_path, store=store, force=True, **trained.inputs | {"ratings": ratings})
    assert set(scores(tmp_path, store=store, domain="game/../a b").basis) == {"ratings"}


def test_posts_that_match_no_rater_are_refused(trained, tmp_path, capsys):
    inputs = {"ratings": trained.inputs["ratings"], "posts": trained.inputs["posts"]}
    printed = refusal("train", capsys, domain="book", store=tmp_path, **inputs)
    assert "--accounts" in printed and "Validating" not in printed
    assert not (tmp_path / "versions").exists()


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (None, "ratings.csv"),
        ("user_id,item_id,colour\na,b,red\n", "rating"),
        ("user_id,item_id,rating\n", "ratings.csv"),
        ("user_id,item_id,rating\na,b,3\na,c,good\n", '"good"'),
    ],
)
def test_bad_ratings_are_refused_by_name(content, named, tmp_path, capsys):
    if content:
        (tmp_path / "ratings.csv").write_text(content)
    options = {"ratings": tmp_path / "ratings.csv", "store": tmp_path / "store"}
    assert named in refusal("train", capsys, domain="movie", **options)


def test_scoring_names_what_the_store_lacks(trained, tmp_path, capsys):
    output = tmp_path / "scores"
    assert "no model" in refusal("score", capsys, store=tmp_path / "empty", output=output)
    assert "book, movie, music" in refusal(
        "score", capsys, store=trained.store, domain="film", output=output
    )
    assert '"7"' in refusal("score", capsys, store=trained.store, version=7, output=output)
    pairs = saved(trained.unseen.assign(domain="film"), tmp_path / "pairs.parquet")
    assert '"film"' in refusal("score", capsys, store=trained.store, pairs=pairs, output=output)
    assert not output.exists()


def test_a_damaged_or_newer_version_gets_a_clear_message(trained, tmp_path, capsys):
    store = shutil.copytree(trained.store, tmp_path / "store")
    version = store / "versions" / trained.summary["version"]
    (version / "domain-0" / "factors.safetensors").write_bytes(b"cut short")
    assert "damaged" in refusal("score", capsys, store=store, output=tmp_path / "scores")
    write_json(version / "version.json", read_json(version / "version.json") | {"format": 99})
    assert "format 99" in refusal("score", capsys, store=store, output=tmp_path / "scores")
