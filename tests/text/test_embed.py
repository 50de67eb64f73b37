import json
import shutil
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from xmf_spark.errors import InputError
from xmf_spark.runlog import RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.store.encoders import StoredEncoder
from xmf_spark.text import fingerprint
from xmf_spark.workflows.embed import embed_users

POSTS = [
    ("7", "音乐电影，小说，小说"),
    ("7", "Guitar 散步"),
    ("007", "吉他 guitar 小說"),
    ("007", "转发微博"),
    ("quiet", "[太阳] 2020"),
]


@dataclass
class Job:
    spark: object
    folder: object

    def __post_init__(self):
        self.write_posts(POSTS)
        (self.folder / "words").write_text("音乐电影\n", "utf-8")
        (self.folder / "stop").write_text("散步\n", "utf-8")

    def write_posts(self, posts):
        users, texts = zip(*posts, strict=True)
        pq.write_table(pa.table({"user_id": users, "text": texts}), self.folder / "posts.parquet")

    def run(self, seed=0, **text):
        self.log = RunLog()
        files = {"dictionary": str(self.folder / "words"), "stop_words": str(self.folder / "stop")}
        return embed_users(
            self.spark,
            InputSettings(posts=str(self.folder / "posts.parquet")),
            TextSettings(**files, **text),
            CommonSettings(store=str(self.folder / "store"), seed=seed),
            self.log,
        )


@pytest.fixture(scope="module")
def encoder(spark, tmp_path_factory):
    return Job(spark, tmp_path_factory.mktemp("embed")).run()


def test_posts_become_counts_and_factors_with_the_users_own_words(encoder):
    users = encoder.load_users(with_words=True)
    assert encoder.vocabulary() == ["guitar", "小说", "吉他", "音乐电影"]
    assert users.user_ids.to_pylist() == ["007", "7"]
    assert users.word_counts.toarray().tolist() == [[1, 1, 1, 0], [1, 2, 0, 1]]
    assert users.post_counts.tolist() == [2, 2]
    assert users.text_factors.shape == (2, 3)
    assert users.text_factors.dtype == users.word_counts.dtype == np.float32
    assert encoder.load_users().word_counts is None


def test_the_stored_encoder_can_encode_again(encoder):
    users, lexicon = encoder.load_users(with_words=True), encoder.record().lexicon
    assert encoder.load_sdae().encode(users.word_counts).tobytes() == users.text_factors.tobytes()
    assert lexicon.dictionary == (("音乐电影", None),)
    assert "散步" in lexicon.stop_words
    files = {path.name for path in encoder.path.iterdir()}
    assert files == {"encoder.json", "vocabulary.parquet", "sdae.safetensors", "users", "posts"}


def test_a_newer_or_incomplete_encoder_is_refused(encoder, tmp_path):
    copy = StoredEncoder("copy", shutil.copytree(encoder.path, tmp_path / "copy"))
    shutil.rmtree(copy.path / "users")
    with pytest.raises(InputError, match="lost files"):
        copy.load_users()
    (copy.path / "encoder.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="format 2"):
        copy.load_users()


def test_text_work_is_redone_only_when_something_changed(spark, tmp_path):
    job = Job(spark, tmp_path)
    keys = [job.run().key]
    assert set(job.log.seconds) == {"read", "tokenize", "encode"}
    assert job.run().key == keys[0]
    assert set(job.log.seconds) == {"read"}
    assert job.log.rows["posts"].read == len(POSTS)

    keys += [job.run(seed=1).key, job.run(text_dims=2).key]
    for name in ("words", "stop"):
        (tmp_path / name).write_text("吉他\n", "utf-8")
        keys.append(job.run().key)
    job.write_posts(POSTS[:3])
    keys.append(job.run().key)
    assert len(set(keys)) == 6


def test_another_tokenizer_version_reuses_neither_the_encoder_nor_the_post_cache(
    spark, tmp_path, monkeypatch
):
    job = Job(spark, tmp_path)
    first_key = job.run().key
    monkeypatch.setattr(fingerprint, "version", lambda package: "999")
    assert job.run().key != first_key
    assert job.log.metrics["post_files"] == {"segmented": 1, "reused": 0}


def test_posts_without_words_are_an_error_that_leaves_nothing(spark, tmp_path):
    job = Job(spark, tmp_path)
    job.write_posts(POSTS[3:])
    with pytest.raises(InputError, match="no words"):
        job.run()
    assert not list((tmp_path / "store" / "encoders").iterdir())


@pytest.mark.parametrize(("posts", "name"), [(None, "sdae"), ("unread.parquet", "none")])
def test_there_is_no_encoder_without_posts_or_when_none_is_chosen(spark, posts, name):
    settings = InputSettings(posts=posts), TextSettings(encoder=name), CommonSettings()
    assert embed_users(spark, *settings, RunLog()) is None


def test_reading_an_encoder_imports_neither_torch_nor_spark():
    check = (
        "import sys, xmf_spark.store.encoders; print(sorted({'torch', 'pyspark'} & {*sys.modules}))"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "[]"
