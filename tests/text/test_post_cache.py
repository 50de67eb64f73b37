"""A night's run over a folder that has changed gives what a run from scratch gives."""

import os
import random
import shutil
import signal
import subprocess
import sys
import threading
from collections import Counter, defaultdict

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.text.test_counts import regrouped
from xmf_spark.distributed import segmenting
from xmf_spark.errors import InputError
from xmf_spark.runlog import Display, RowCounts, RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.store import segments
from xmf_spark.store.counts import read_table
from xmf_spark.store.post_cache import PostCache
from xmf_spark.store.segments import write_segments
from xmf_spark.tables.cells import BATCH_ROWS
from xmf_spark.tables.listing import list_files
from xmf_spark.tables.reader import read_posts
from xmf_spark.text import counting
from xmf_spark.text.lexicon import Lexicon
from xmf_spark.workflows import cached_posts
from xmf_spark.workflows.cached_posts import CachedPosts, cache_for, forget_removed_posts
from xmf_spark.workflows.embed import embed_posts, embed_users

HEADER = "user_id,post_id,text\n"


class Source:
    """A folder of posts. `count` is a night's run without the encoder."""

    def __init__(self, spark, parent, name="posts"):
        self.spark, self.folder, self.store = spark, parent / name, str(parent / "store")
        self.settings = {"posts": str(self.folder), "bad_rows_dir": str(parent / "bad")}
        self.folder.mkdir()

    def write(self, name, *lines):
        if name.endswith(".parquet"):
            rows = [dict(zip(HEADER.strip().split(","), x.split(","), strict=True)) for x in lines]
            pq.write_table(pa.Table.from_pylist(rows), self.folder / name)
        else:
            (self.folder / name).write_text(HEADER + "\n".join(lines), "utf-8")

    def inputs(self, **settings):
        return InputSettings(**self.settings | settings)

    def cache(self):
        return cache_for(self.store, self.inputs(), Lexicon())

    def count(self, **settings):
        inputs, cache = self.inputs(**settings), self.cache()
        with cache.held():
            posts = CachedPosts(self.spark, inputs, list_files(inputs.posts), cache)
            self.segmented = [file.path.rpartition("/")[2] for file in posts.new_files]
            self.counted = posts.count(Lexicon(), RunLog())
            return words_in(self.counted.shards)

    def embed(self, log=None, **settings):
        self.log = log or RunLog()
        common = CommonSettings(store=self.store)
        return embed_users(self.spark, self.inputs(**settings), TextSettings(), common, self.log)

    def holds(self, text):
        files = self.cache().folder.parent.rglob("*")
        return any(text.encode() in content_of(path) for path in files if path.is_file())


def content_of(path):
    # Unpacked, and as it lies, with the words that no row refers to.
    is_table = path.suffix == ".arrow" and path.read_bytes().startswith(b"ARROW")
    return str(read_table(path).to_pylist() if is_table else "").encode() + path.read_bytes()


def words_in(shards):
    vocabulary, bags = regrouped(shards, 100)
    assert bags.word_counts.sum(axis=0).all()
    users = zip(
        bags.user_ids.to_pylist(), bags.post_counts, bags.word_counts.toarray(), strict=True
    )
    return {
        user: (posts, {word: n for word, n in zip(vocabulary.to_pylist(), row, strict=True) if n})
        for user, posts, row in users
    }


def plain_count(posts):
    texts = defaultdict(list)
    for user, text in posts:
        texts[user].append(text)
    return {user: (len(own), Counter(" ".join(own).split())) for user, own in texts.items()}


@pytest.fixture
def source(spark, tmp_path):
    return Source(spark, tmp_path)


def test_a_second_night_equals_reading_everything_to_the_bit(source, spark, tmp_path):
    accounts = tmp_path / "accounts.csv"
    accounts.write_text("user_id,social_id\nann,s1\nann,s2\nbo,s2\ncy,s3\n")
    source.settings |= {"accounts": str(accounts), "max_bad_rows": 2}
    source.write("1 甲+.parquet", "s1,1,草稿 draft", "s2,1,电影 film", ",9,nobody", "s3,,吉他")
    source.write("3.csv", "s3,2,小说 小说", "s4,1,音乐 film", "s9,1,stranger", "s1,5, ")
    source.embed()
    assert source.log.metrics["post_files"] == {"segmented": 2, "reused": 0}

    source.write("2.csv", "s1,1,电影 final", "s3,2,loser", HEADER.strip(), "s3,,吉他", ",,nobody")
    accounts.write_text("user_id,social_id\nann,s1\nann,s2\nbo,s2\ncy,s3\ndee,s4\n")
    second = source.embed()
    assert source.log.metrics["post_files"] == {"segmented": 1, "reused": 2}

    table, log = read_posts(spark, source.inputs()), RunLog()
    common = CommonSettings(store=str(tmp_path / "other"))
    fresh = embed_posts(spark, table.frame, TextSettings(), common, RunLog())
    table.record(log)
    dropped = {"bad row": 2, "repeated header": 1, "no text": 1, "duplicate": 2, "no account": 1}
    assert log.rows["posts"] == RowCounts(13, 6, dropped)
    assert source.log.rows == log.rows
    assert second.record().bad_rows_file == str(table.bad_rows_file)
    assert second.vocabulary() == fresh.vocabulary()
    assert not {"draft", "loser", "stranger"} & set(second.vocabulary())
    for name in ("sdae.safetensors", "users/part-00000.parquet"):
        assert (second.path / name).read_bytes() == (fresh.path / name).read_bytes()

    assert source.embed() == second
    assert source.log.metrics["post_files"] == {"segmented": 0, "reused": 3}
    assert source.log.rows == log.rows


def test_any_run_of_changes_gives_the_counts_of_the_last_copies(source, monkeypatch):
    monkeypatch.setattr(segmenting, "_MOST_SMALL_SEGMENTS", 2)
    rng, files = random.Random(0), {}
    for night in range(6):
        changed = sorted(f"{name}.csv" for name in rng.sample("abcde", 1 if night else 4))
        if night % 2 and (gone := rng.choice(sorted(files))) not in changed:
            del files[gone]
            (source.folder / gone).unlink()
        for name in changed:
            files[name] = [
                (f"u{rng.randrange(3)}", rng.choice(["", *"1234"]), f"w{rng.randrange(30)} w1")
                for _ in range(8)
            ]
            source.write(name, *map(",".join, files[name]))
        rows = [row for name in sorted(files) for row in files[name]]
        last = {(user, id or n): (user, text) for n, (user, id, text) in enumerate(rows)}
        # The last night takes the path of large inputs.
        monkeypatch.setattr(segmenting, "_MOST_POSTS", 15 if night == 5 else 10**6)
        assert source.count() == plain_count(last.values())
        assert source.segmented == changed
        assert len(source.counted.shards) <= 2
        assert source.counted.rows.kept == len(last) < len(rows) == source.counted.rows.read


def test_a_removed_file_leaves_no_trace_and_its_losers_count_again(source):
    source.write("1.csv", "ann,1,first")
    source.write("2.csv", "ann,1,second", "leaver,1,secret")
    assert source.count()["ann"] == (1, {"second": 1})
    assert source.holds("leaver") and source.holds("secret")
    (source.folder / "2.csv").unlink()
    assert source.count() == {"ann": (1, {"first": 1})}
    assert source.segmented == []
    assert not source.holds("leaver") and not source.holds("secret")


def test_tasks_that_share_one_file_count_each_row_once(source, monkeypatch):
    monkeypatch.setattr(segmenting, "_MOST_BYTES", 2**20)
    posts = [(f"u{n % 7}", f"w{n % 11}") for n in range(1200)]
    lines = [f"{user},{n},{text}" for n, (user, text) in enumerate(posts)]
    source.write("1.csv", "u1,1100,draft", *lines, "u1,x," + "长" * 1_000_001, "u1,y,\u3000")
    assert source.count(max_bad_rows=1) == plain_count(posts)
    assert len(source.counted.shards) > 1
    assert source.counted.rows.dropped == {"bad row": 1, "no text": 1, "duplicate": 1}
    assert "over the limit" in source.counted.bad_rows_file.read_text()


def test_a_rewrite_that_keeps_size_and_time_is_noticed(source):
    source.write("1.csv", "ann,1,first")
    before = (source.folder / "1.csv").stat()
    source.count()
    source.write("1.csv", "bob,1,piano")
    os.utime(source.folder / "1.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert source.count() == {"bob": (1, {"piano": 1})}


def test_whatever_decides_the_words_has_a_cache_of_its_own(source):
    lexicons = [Lexicon(), Lexicon("jieba"), Lexicon(dictionary=(("b站", None),))]
    lexicons.append(Lexicon(stop_words=()))
    caches = [cache_for(source.store, source.inputs(), lexicon) for lexicon in lexicons]
    for setting in ({"encoding": "gbk"}, {"columns": {"posts": {"text": "body"}}}, {"posts": "x"}):
        caches.append(cache_for(source.store, source.inputs(**setting), Lexicon()))
    assert len(set(caches)) == 7
    assert cache_for(source.store, source.inputs(max_bad_rows=1), Lexicon()) == caches[0]


def test_bad_rows_of_all_nights_add_up_and_a_refusal_keeps_the_clean_work(source):
    source.write("2.csv", "ann,1,film", ",2,nobody")
    source.count(max_bad_rows=1)
    source.write("1.csv", ",3,nobody", "cy,1,piano")
    source.write("3.csv", "bo,1,book")
    with pytest.raises(InputError, match=r"1\.csv, line 2: no user_id\. There are 2 bad rows"):
        source.count(max_bad_rows=1)
    expected = plain_count([("ann", "film"), ("bo", "book"), ("cy", "piano")])
    assert (source.count(max_bad_rows=2), source.segmented) == (expected, [])

    source.write("1.csv", "cy,1,piano", ",3,nobody")
    source.write("3.csv", "bo,1,book")
    with pytest.raises(InputError, match=r"1\.csv, line 3: no user_id\. There are 2 bad rows"):
        source.count()
    assert (source.count(max_bad_rows=2), source.segmented) == (expected, ["1.csv"])


def test_a_file_that_was_read_only_up_to_its_bad_rows_is_not_cached(source):
    source.write("1.csv", ",1,nobody", *["ann,,"] * BATCH_ROWS, "bo,1,book")
    with pytest.raises(InputError, match="line 2: no user_id"):
        source.count()
    assert source.count(max_bad_rows=1) == plain_count([("bo", "book")])


def test_a_damaged_cache_is_rebuilt_and_strangers_in_it_stay(source):
    source.write("1.csv", "ann,1,film")
    expected, cache = source.count(), source.cache()
    notes = cache.folder / "notes.txt"
    notes.write_text("mine")
    index = cache.folder / "index.json"

    def segment():
        return cache.folder / cache.load().segments[0].name

    damages = [
        lambda: (source.counted.shards[0].path / "users.arrow").unlink(),
        lambda: segment().write_bytes(segment().read_bytes().replace(b"film", b"fill")),
        lambda: index.write_text(index.read_text().replace('"read":1', '"read":2')),
        lambda: index.write_bytes(b"\xff"),
    ]
    for damage in damages:
        damage()
        assert source.count() == expected
        assert source.counted.rows == RowCounts(1, 1)
        assert len(list(cache.folder.iterdir())) == 4
    assert notes.exists()


KILLED_RUN = """
import os, pathlib, sys
from xmf_spark.store.post_cache import PostCache
cache = PostCache(pathlib.Path(sys.argv[1]))
with cache.held():
    (cache.folder / ("0" * 32 + ".arrow")).write_text("half a segment of leaver")
    os.kill(os.getpid(), 9)
"""


def test_a_killed_run_leaves_the_cache_free_and_whole(source):
    source.write("1.csv", "ann,1,film")
    expected = source.count()
    killed = subprocess.run([sys.executable, "-c", KILLED_RUN, source.cache().folder], check=False)
    assert killed.returncode == -signal.SIGKILL and source.holds("leaver")
    assert (source.count(), source.segmented) == (expected, [])
    assert not source.holds("leaver")


def test_sources_share_a_store_and_any_run_clears_what_is_gone(
    source, spark, tmp_path, monkeypatch
):
    accounts = tmp_path / "accounts.csv"
    accounts.write_text("user_id,social_id\nunlinked,ann\n")
    other = Source(spark, tmp_path, "other")
    source.write("1.csv", "ann,1,film")
    source.write("2.csv", "leaver,1,film")
    other.write("1.csv", "idler,1,book")
    source.count(accounts=str(accounts))
    other.count()
    (source.folder / "2.csv").unlink()
    accounts.write_text("user_id,social_id\nanother,ann\n")

    with source.cache().held():
        forget_removed_posts(spark, source.store, RunLog())
        assert source.holds("leaver") and source.holds("unlinked")
    other.embed(posts=None)
    assert not source.holds("leaver") and not source.holds("unlinked")
    for each in (source, other):
        each.count()
        assert each.segmented == []

    shutil.rmtree(source.folder)
    with pytest.raises(InputError, match="no such file"):
        source.embed()
    assert PostCache.all_in(source.store) == [other.cache()]
    monkeypatch.setattr(cached_posts, "_IDLE_SECONDS", 0)
    forget_removed_posts(spark, source.store, RunLog())
    assert not source.holds("idler")


def test_a_second_run_waits_for_the_first_and_then_reuses_its_work(source):
    source.write("1.csv", "ann,1,film book", "bo,1,book music")
    is_waiting = threading.Event()

    class Watcher(Display):
        def say(self, message):
            is_waiting.set()

    second = threading.Thread(target=source.embed, args=[RunLog(Watcher())])
    with source.cache().held():
        second.start()
        assert is_waiting.wait(30)
        inputs = source.inputs()
        first = CachedPosts(source.spark, inputs, list_files(inputs.posts), source.cache())
        assert set(words_in(first.count(Lexicon(), RunLog()).shards)) == {"ann", "bo"}
    second.join()
    assert source.log.metrics["post_files"] == {"segmented": 0, "reused": 1}


def test_posts_keep_their_authors_across_batches_and_segments(tmp_path, monkeypatch):
    monkeypatch.setattr(counting, "_BYTES_PER_SLICE", 60)
    monkeypatch.setattr(segments, "find_words", lambda *given: counting.find_words(*given, 10))
    rows = [
        {"file": f"f{n // 9}", "line": n, "user_id": f"u{n}", "text": f"w{n} " * (n % 3)}
        | {"hash": n * 7 % 40 if n % 4 else None, "check": n}
        for n in range(40)
    ]
    written = list(write_segments(tmp_path, pa.Table.from_pylist(rows).to_batches(13), Lexicon()))
    found = [pa.ipc.open_file(tmp_path / one.name).read_all().to_pylist() for one in written]
    assert len(written) > 3
    expected = [{"words": row.pop("text").split(), **row} for row in rows]
    assert sorted((row for part in found for row in part), key=lambda row: row["line"]) == expected


def test_the_cache_does_not_keep_the_order_of_a_posts_words(source):
    source.write("1.csv", "ann,1,doctor quit job doctor", "bo,1,job doctor doctor quit")
    source.count()
    (segment,) = source.cache().load().segments
    first, second = read_table(source.cache().folder / segment.name)["words"].to_pylist()
    assert first == second
    assert sorted(first) == ["doctor", "doctor", "job", "quit"]


def test_a_cache_of_an_earlier_method_goes_at_once(source, spark, monkeypatch):
    source.write("1.csv", "ann,1,film")
    source.count()
    monkeypatch.setattr(cached_posts, "_METHOD", cached_posts._METHOD + 1)
    forget_removed_posts(spark, source.store, RunLog())
    assert PostCache.all_in(source.store) == []
