import pandas as pd
import pytest

from xmf_spark.runlog import Display, RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.workflows.on_topic import embed_on_topic

POSTS = [
    ("a", "流浪地球 guitar"),
    ("a", "散步"),
    ("b", "美丽人生 piano"),
    ("c", "百年孤独 violin"),
    (None, "流浪地球"),
]
ITEMS = [("movie", "1", "流浪地球"), ("movie", "2", "美丽人生"), ("book", "1", "百年孤独")]
ITEMS += [("music", "1", "范特西")]


class Lines(Display, list):
    say = list.append


@pytest.fixture
def embed(spark, tmp_path):
    pd.DataFrame(POSTS, columns=["user_id", "text"]).to_parquet(tmp_path / "posts.parquet")
    items = pd.DataFrame(ITEMS, columns=["domain", "item_id", "title"])
    items.to_parquet(tmp_path / "items.parquet")
    files = {name: str(tmp_path / f"{name}.parquet") for name in ("posts", "items")}
    inputs = InputSettings(**files, max_bad_rows=1, bad_rows_dir=str(tmp_path / "bad"))

    def run(domain, **text):
        log, common = RunLog(Lines()), CommonSettings(store=str(tmp_path / "store"))
        return embed_on_topic(spark, inputs, TextSettings(**text), common, domain, log), log

    return run


def test_a_domains_encoder_reads_only_its_posts_and_is_reused(embed, tmp_path):
    encoder, log = embed("movie")
    users = encoder.load_users()
    assert (users.user_ids.to_pylist(), users.post_counts.tolist()) == (["a", "b"], [1, 1])
    assert "散步" not in encoder.vocabulary()
    assert encoder.record().rows.dropped == {"bad row": 1, "off topic": 2}

    again, second_log = embed("movie")
    assert again == encoder
    assert "tokenize" not in second_log.seconds
    assert second_log.rows == log.rows
    (listing,) = (tmp_path / "bad").iterdir()
    for lines in (log.display, second_log.display):
        assert f"Bad rows left out of posts: 1, listed in {listing}" in lines
        assert "movie: 2 of 4 posts are on topic." in lines

    (tmp_path / "ambiguous").write_text("美麗人生\n", "utf-8")
    fewer, _ = embed("movie", ambiguous_titles=str(tmp_path / "ambiguous"))
    assert fewer.load_users().user_ids.to_pylist() == ["a"]


@pytest.mark.parametrize(("domain", "encoder"), [("music", "sdae"), ("book", "word2vec")])
def test_a_domain_with_nothing_to_learn_from_has_no_encoder(embed, tmp_path, domain, encoder):
    assert embed(domain, encoder=encoder)[0] is None
    assert not list((tmp_path / "store" / "encoders").iterdir())
