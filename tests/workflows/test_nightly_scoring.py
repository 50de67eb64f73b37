"""What `score` does beyond plain lists: folding in, restricting, explaining and refusing."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.workflows.jobs import refusal, saved, scores
from xmf_spark.distributed import folding

pytestmark = pytest.mark.usefixtures("spark")


def test_new_users_are_folded_in_and_the_store_is_left_alone(trained, tables, tmp_path):
    accounts, posts = tables["accounts"].to_pandas(), tables["posts"].to_pandas()
    author = trained.unseen.user_id.iloc[0]
    own = posts[posts.user_id == accounts.social_id[accounts.user_id == author].item()]
    rater = trained.unseen[trained.unseen.user_id == trained.unseen.user_id.mode()[0]]
    options = {"store": trained.store, "domain": "movie", "top_k": 10_000, "explain": True}
    options["users"] = pd.DataFrame({"user_id": [author, "twin", "rater"]})
    stored = sorted(trained.store.rglob("*.*"))
    lists = scores(
        tmp_path,
        posts=own.assign(user_id="s1"),
        accounts=pd.DataFrame({"user_id": ["twin"], "social_id": ["s1"]}),
        ratings=rater.assign(user_id="rater"),
        **options,
    ).sort_values("rank")
    first, twin, late = (lists[lists.user_id == user] for user in (author, "twin", "rater"))
    assert set(twin.basis) == {"posts"}
    np.testing.assert_allclose(twin.score, first.score, atol=1e-4)
    assert twin.because.iloc[0] == first.because.iloc[0]
    assert twin.because.iloc[0].startswith("wrote ")
    assert set(late.basis) == {"ratings"}
    assert set(late.item_id) == set(first.item_id) - set(rater.item_id)
    titles = tables["items"].to_pandas().merge(rater, on=["domain", "item_id"]).title
    assert set(late.because.iloc[0].removeprefix("rated ").split(" | ")) <= set(titles)
    assert sorted(trained.store.rglob("*.*")) == stored


def test_a_quiet_day_does_not_stop_the_job(trained, tmp_path):
    options = {"store": trained.store, "domain": "movie,book", "top_k": 1}
    options["users"] = pd.DataFrame({"user_id": ["late"]})
    few = trained.unseen.drop_duplicates("item_id")[:20].assign(user_id="late")
    # The rows of a domain that was not asked for do not make it the wrong file.
    busy = trained.seen[trained.seen.domain == "music"]
    assert len(few) < 0.02 * len(busy)
    lists = scores(tmp_path, ratings=pd.concat([few, busy]), **options)
    assert dict(zip(lists.domain, lists.basis, strict=True)) == {"movie": "ratings", "book": "none"}
    (tmp_path / "posts.csv").write_text("user_id,text\n")
    options |= {"posts": tmp_path / "posts.csv", "accounts": trained.inputs["accounts"]}
    assert list(scores(tmp_path, ratings=few[:0], **options).basis) == ["none", "none"]
    posts, ratings = json.loads((tmp_path / "summary.json").read_text())["warnings"]
    assert "posts table is empty" in posts
    assert "ratings table is empty" in ratings


def test_lists_keep_to_the_allowed_items_and_stay_full(trained, tmp_path):
    items = sorted(set(trained.seen.item_id[trained.seen.domain == "book"]))
    only = pd.DataFrame({"item_id": [*items[:200], "unheard of"]})
    barred = pd.DataFrame({"item_id": items[::2], "domain": "book"})
    lists = scores(
        tmp_path, store=trained.store, domain="book", top_k=3, only_items=only, exclude_items=barred
    )
    assert set(lists.item_id) <= set(items[1:200:2])
    assert set(lists.groupby("user_id").size()) == {3}
    rows = json.loads((tmp_path / "summary.json").read_text())["rows"]
    assert (rows["only_items"]["read"], rows["exclude_items"]["read"]) == (len(only), len(barred))


def test_an_empty_list_of_exclusions_excludes_nothing(trained, tmp_path):
    (tmp_path / "none.csv").write_text("item_id\n")
    options = {"store": trained.store, "domain": "book", "top_k": 10_000}
    lists = scores(
        tmp_path,
        users=pd.DataFrame({"user_id": ["new"]}),
        exclude_items=tmp_path / "none.csv",
        **options,
    )
    assert set(lists.item_id) == set(trained.seen.item_id[trained.seen.domain == "book"])


@pytest.mark.parametrize("table", ["pairs", "users", "ratings"])
def test_a_table_of_nothing_but_unknown_ids_is_taken_for_the_wrong_file(
    trained, table, tmp_path, capsys
):
    swapped = trained.unseen.rename(columns={"user_id": "item_id", "item_id": "user_id"})
    options = {
        table: saved(swapped, tmp_path / "wrong.parquet"),
        "store": trained.store,
        "domain": "movie",
    }
    assert "--allow-unknown" in refusal("score", capsys, output=tmp_path / "scores", **options)
    assert not (tmp_path / "scores").exists()
    if table == "pairs":
        assert len(scores(tmp_path, allow_unknown=True, **options)) == len(swapped)


def test_fresh_activity_that_would_be_misread_is_refused(trained, files, tmp_path, capsys):
    options = {"store": trained.store, "domain": "movie", "output": tmp_path / "scores"}
    assert "--accounts" in refusal("score", capsys, posts=files["posts"], **options)
    doubled = saved(
        trained.unseen.assign(rating=2 * trained.unseen.rating), tmp_path / "ten.parquet"
    )
    assert "same scale" in refusal("score", capsys, ratings=doubled, **options)


def test_folding_into_more_than_a_task_can_hold_is_refused(trained, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(folding, "FOLDING_RATING", 10**12)
    options = {"store": trained.store, "domain": "movie", "output": tmp_path / "scores"}
    fresh = saved(trained.unseen, tmp_path / "fresh.parquet")
    assert "Folding into movie takes one task" in refusal("score", capsys, ratings=fresh, **options)


def test_rows_without_a_domain_need_a_default_model_among_several(trained, tmp_path, capsys):
    path = saved(trained.unseen[:3].drop(columns="domain"), tmp_path / "rows.parquet")
    for table in ("pairs", "ratings"):
        options = {table: path, "store": trained.store, "output": tmp_path / "scores"}
        assert "without a domain" in refusal("score", capsys, **options)


def test_exclusions_that_match_no_item_are_refused(trained, tmp_path, capsys):
    options = {"store": trained.store, "domain": "book", "top_k": 1}
    options["users"] = saved(pd.DataFrame({"user_id": ["new"]}), tmp_path / "users.parquet")
    unknown = pd.DataFrame({"item_id": ["sku-50"]})
    path = saved(unknown, tmp_path / "unknown.parquet")
    printed = refusal("score", capsys, exclude_items=path, output=tmp_path / "scores", **options)
    assert '"sku-50"' in printed
    assert not (tmp_path / "scores").exists()
    assert len(scores(tmp_path, exclude_items=unknown, allow_unknown=True, **options)) == 1
    assert len(scores(tmp_path, exclude_items=unknown.assign(domain="music"), **options)) == 1
