import pickle

from tests.store import toy
from xmf_spark.store.pruning import prune, prune_caches


def test_a_store_left_alone_keeps_the_last_month(store):
    made = []
    for week in range(12):
        toy.age(store, 7)
        made.append(toy.train(store, "movie", encoder=f"{week:x}").version)
    # The last to stay was replaced four weeks ago.
    assert toy.names(store) == made[-6:]
    assert toy.encoders(store) == "6789ab"


def test_old_versions_stay_if_newest_or_scored_with_or_of_another_domain(store):
    books = [toy.train(store, "book").version for _ in range(6)]
    movies = [toy.train(store, "movie").version for _ in range(7)]
    toy.age(store, 400)
    store.open((), movies[0])
    last = toy.train(store, "movie").version
    assert toy.names(store) == [*books, movies[0], *movies[-4:], last]


def test_keep_counts_by_domain_and_spares_what_is_current(xmf, store):
    both = toy.train(store, "movie", "book").version
    movies = [toy.train(store, "movie").version for _ in range(4)]
    store.publish(movies[0])
    assert "--keep N" in xmf("models prune")[1]
    assert toy.names(store) == [both, *movies]
    xmf("models prune --keep 2")
    assert toy.names(store) == [both, movies[0], *movies[2:]]
    book = toy.train(store, "book").version
    xmf("models prune --keep 0 --domain movie")
    assert toy.names(store) == [both, movies[0], book]
    xmf("models prune --keep 0")
    assert toy.names(store) == [movies[0], book]


def test_a_version_that_is_being_scored_with_stays_with_its_encoder(store):
    old = toy.train(store, "movie", encoder="a").version
    (scoring,) = store.open(())
    toy.train(store, "movie", encoder="b")
    assert "running job" in prune(store, 0, keep=0).spared[0]
    assert (scoring.path.is_dir(), toy.encoders(store)) == (True, "ab")
    sent_to_a_task = pickle.loads(pickle.dumps(scoring))
    assert sent_to_a_task == scoring
    del scoring
    assert prune(store, 0, keep=0).versions == [old]
    assert toy.encoders(store) == "b"


def test_of_unnamed_encoders_only_the_one_that_waits_for_its_train_stays(store):
    toy.train(store, "movie", encoder="a")
    with store.workspace() as running:
        toy.embed(store, "b")
        toy.embed(store, "c")
        prune(store, 30, keep=0)
        assert (running.is_dir(), toy.encoders(store)) == (True, "abc")
    prune_caches(store, 0)
    toy.train(store, "book")
    assert toy.encoders(store) == "ac"
    toy.train(store, "movie", encoder="a")
    assert toy.encoders(store) == "a"
    toy.train(store, "movie")
    prune(store, 30, keep=0)
    assert toy.encoders(store) == ""


def test_only_what_xmf_wrote_is_deleted(store, tmp_path):
    annotated, linked, plain = (toy.train(store, "movie", encoder=e).version for e in "abc")
    toy.train(store, "movie", encoder="d")
    (store.versions_folder / linked).rename(tmp_path / "archive")
    (store.versions_folder / linked).symlink_to(tmp_path / "archive")
    mine = [
        f"versions/{annotated}/domain-0/notes.txt",
        "versions/backup/version.json",
        "versions/20200101-000000-0000/mine.txt",
        f"encoders/{toy.key('c')}/notes.txt",
        "encoders/copy/encoder.json",
        "encoders/_unfinished-thesis/one.txt",
        "evaluations/report/fit.safetensors",
        "_scratch/xmf-run-notes/one.txt",
    ]
    fit = f"evaluations/{toy.key('e')}/{toy.key('f')}.safetensors"
    for path in (store.root / name for name in (*mine, fit)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    pruned = prune(store, 0, keep=0)
    assert (pruned.versions, pruned.encoders, len(pruned.spared)) == ([plain], [], 4)
    assert all((store.root / name).exists() for name in mine)
    assert store.open((), linked)
    assert not (store.root / fit).parent.exists()


def test_a_retired_domains_versions_expire_while_other_domains_are_trained(store):
    book = toy.train(store, "book", encoder="b").version
    toy.age(store, 400)
    store.retire(["book"])
    toy.train(store, "movie")
    assert book in toy.names(store)
    toy.age(store, 31)
    toy.train(store, "movie")
    assert book not in toy.names(store)
    assert toy.encoders(store) == ""
