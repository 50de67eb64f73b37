import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from tests.text.late import encode_posts
from xmf_spark.distributed import regrouping
from xmf_spark.distributed.encoding import encode_with
from xmf_spark.models.ids import rows_of
from xmf_spark.runlog import RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.store.encoders import StoredEncoder
from xmf_spark.synthetic.world import World
from xmf_spark.workflows.embed import embed_posts

VOCABULARY_SIZE = 1000


def table(*posts):
    users, texts = zip(*posts, strict=True)
    return pa.table({"user_id": users, "text": texts})


def embed(frame, store, encoder):
    # On so few posts, word2vec is only beginning to find the tastes after three passes.
    epochs = 6 if encoder == "word2vec" else 3
    settings = TextSettings(encoder=encoder, vocabulary_size=VOCABULARY_SIZE, word_epochs=epochs)
    return embed_posts(frame.sparkSession, frame, settings, CommonSettings(store=store), RunLog())


@pytest.fixture(scope="module")
def world():
    return World("small")


@pytest.fixture(scope="module")
def posts(world):
    return world.table("posts").select(["user_id", "text"]).slice(0, 15_000)


@pytest.fixture(scope="module", params=["sdae", "word2vec", "doc2vec"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def stored(spark, posts, kind, tmp_path_factory):
    store = str(tmp_path_factory.mktemp(kind))
    return embed(spark.createDataFrame(posts).coalesce(1), store, encoder=kind)


def test_it_is_stored_without_pickles_and_gives_standardised_factors(stored, kind):
    files = {path.name for path in stored.path.iterdir()}
    assert files == {"encoder.json", "vocabulary.parquet", f"{kind}.safetensors", "users"}
    users = StoredEncoder(stored.key, stored.path).load_users(with_words=True)
    assert users.text_factors.dtype == np.float32
    assert users.text_factors.mean(axis=0) == pytest.approx([0, 0, 0], abs=1e-3)
    assert users.text_factors.std(axis=0) == pytest.approx([1, 1, 1], abs=1e-3)
    assert users.word_counts.shape == (len(users.user_ids), VOCABULARY_SIZE)
    assert len(stored.vocabulary()) == VOCABULARY_SIZE
    assert users.post_counts.sum() == 15_000


def test_planted_tastes_are_recovered(stored, world):
    users, accounts = stored.load_users(), world.table("accounts")
    user_ids, tastes = world.tastes()
    owners = accounts["user_id"].take(pc.index_in(users.user_ids, accounts["social_id"]))
    tastes = tastes[rows_of(owners, user_ids)]
    tastes -= tastes.mean(axis=0)
    unexplained = np.linalg.lstsq(users.text_factors, tastes)[1].sum() / np.square(tastes).sum()
    assert unexplained < 0.7


def test_factors_are_the_same_on_any_partitions_and_in_any_order(
    spark, stored, posts, kind, tmp_path, monkeypatch
):
    if kind != "word2vec":
        # The path of large inputs, on which users are shared out among tasks.
        monkeypatch.setattr(regrouping, "_FEWEST_ENTRIES", 1)
        monkeypatch.setattr(regrouping, "_MOST_POSTS", 10_000)
    shuffled = posts.take(np.random.default_rng(0).permutation(len(posts)))
    again = embed(spark.createDataFrame(shuffled).repartition(3), str(tmp_path), encoder=kind)
    first, second = stored.load_users(), again.load_users()
    assert first.user_ids == second.user_ids
    assert first.text_factors.tobytes() == second.text_factors.tobytes()


def test_a_late_user_gets_what_the_same_posts_got_in_training(spark, stored, posts, tmp_path):
    known = stored.load_users(with_words=True)
    own = posts.filter(pc.field("user_id") == known.user_ids[7])["text"].to_pylist()
    late = table(*(("late", text) for text in reversed(own)), ("unknown words", "qqqq zzzz"))
    frame = spark.createDataFrame(late).repartition(2)
    users = encode_with(spark, stored, frame, tmp_path / "late").load_users(with_words=True)
    assert users.user_ids.to_pylist() == ["late"]
    assert users.text_factors.tobytes() == known.text_factors[7].tobytes()
    assert users.post_counts.tolist() == [len(own)]
    assert (users.word_counts != known.word_counts[[7]]).nnz == 0


@pytest.mark.parametrize("post_count", [0, 1])
def test_a_user_with_no_known_word_has_no_posts(stored, post_count):
    users = encode_posts(stored, table(("a", "qqqq zzzz")).slice(0, post_count))
    assert len(users.user_ids) == 0
    assert users.text_factors.shape == (0, 3)


def test_the_last_words_of_a_long_history_count(stored):
    words = stored.vocabulary()
    start, end = " ".join(words[300:400] * 101), " ".join(words[400:410] * 1000)
    posts = table(("a", start), ("b", f"{start} {end}"), ("c", f"{end} {start}"))
    short, long, turned = encode_posts(stored, posts).text_factors
    assert np.linalg.norm(long - short) > 0.05
    assert long.tolist() == turned.tolist()


def test_no_late_posts_give_no_users(spark, stored, tmp_path):
    nothing = spark.createDataFrame([], "user_id string, text string")
    users = encode_with(spark, stored, nothing, tmp_path / "late").load_users(with_words=True)
    assert users.text_factors.shape == (0, 3)
    assert users.word_counts.shape == (0, VOCABULARY_SIZE)
