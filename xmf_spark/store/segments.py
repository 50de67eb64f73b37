"""Segmented posts on disk, from which counts can be made again without the segmenter.

A segment is one Arrow file with a row for each post: file, line, user_id, hash, check and words
(unordered). `hash` and `check` together name a post, and are null for one that has no id.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xmf_spark.encoded import only_used
from xmf_spark.store.counts import read_table, write_shard, write_table
from xmf_spark.text.counting import BLOCK_SIZE, CountBlock, find_words, post_rows
from xmf_spark.text.lexicon import Lexicon
from xmf_spark.text.post_digests import build_digest_table, digest_words, narrow_id_hashes
from xmf_spark.text.users import Bags, members

_NAMES = ("file", "user_id")
_NUMBERS = ("line", "hash", "check")


@dataclass(frozen=True)
class Counted:
    """The shard that holds a segment's counts."""

    name: str
    cause: str
    """A digest of the posts that were left out, and of the authors' accounts."""
    entries: int
    posts: int
    linked: int
    """How many of the segment's posts it holds. `posts` counts one for each of their owners."""


@dataclass(frozen=True)
class Segment:
    name: str
    posts: int
    files: tuple[str, ...]
    counted: Counted | None = None
    size: int = BLOCK_SIZE
    """Its words and its posts together."""


def write_segments(
    folder: Path, batches: Iterable[pa.RecordBatch], lexicon: Lexicon
) -> Iterator[Segment]:
    """Segment batches of file, line, user_id, text, hash and check."""
    for block in find_words(batches, lexicon):
        posts = {name: block.posts[name].dictionary_encode() for name in _NAMES}
        posts |= {name: block.posts[name] for name in _NUMBERS}
        numbers = _unordered(block.numbers, block.offsets)
        words = pa.DictionaryArray.from_arrays(numbers, block.words, safe=False)
        yield _write(folder, pa.table(posts).combine_chunks(), block.offsets, words)


def merged(folder: Path, segments: Sequence[Segment], without: Collection[str] = ()) -> Segment:
    """One new segment. It holds nothing of the files `without`, not even a word only they used."""
    posts = pa.concat_tables(
        read_table(folder / segment.name).select([*_NAMES, *_NUMBERS, "words"])
        for segment in segments
    )
    posts = posts.filter(pc.invert(pc.is_in(posts["file"], pa.array(list(without), pa.string()))))
    offsets = np.append(0, pc.list_value_length(posts["words"]).to_numpy().cumsum())
    words = only_used(pa.concat_arrays([part.flatten() for part in posts["words"].chunks]))
    kept = {name: only_used(posts[name].combine_chunks()) for name in _NAMES}
    kept |= {name: posts[name].combine_chunks() for name in _NUMBERS}
    return _write(folder, pa.table(kept), offsets.astype(np.int32), words)


def post_keys(folder: Path, segment: Segment, number: int, rank_of: Mapping[str, int]) -> pa.Table:
    """hash, check, file (as its rank), line, segment (`number`) and row, of posts with an id."""
    posts = read_table(folder / segment.name, ["file", *_NUMBERS])
    ranks = np.array([rank_of[path] for path in segment.files], np.int32)
    keys = {
        "hash": posts["hash"],
        "check": posts["check"],
        "file": ranks[posts["file"].chunk(0).indices.to_numpy()],
        "line": posts["line"],
        "segment": np.full(len(posts), number, np.int32),
        "row": np.arange(len(posts), dtype=np.int32),
    }
    return pa.table(keys).drop_null()


def earlier_copies(keys: pa.Table) -> pa.Table:
    """segment and row, of those `post_keys` that a later copy replaces."""
    ordered = np.sort(keys["check"].to_numpy())
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    suspects = keys.filter(pc.is_in(keys["check"], pa.array(repeated)))
    line, file, check, hash = (suspects[n].to_numpy() for n in ("line", "file", "check", "hash"))
    order = np.lexsort((line, file, check, hash))
    this, following = order[:-1], order[1:]
    earlier = this[(hash[this] == hash[following]) & (check[this] == check[following])]
    return suspects.select(["segment", "row"]).take(earlier)


def accounts_of(folder: Path, segments: Iterable[Segment], accounts: Path) -> pa.Table:
    """Those rows of the file `accounts` (user_id, social_id) that `segments` have posts of."""
    authors = pa.concat_arrays([_authors(folder, segment).dictionary for segment in segments])
    links = read_table(accounts)
    return links.filter(pc.is_in(links["social_id"], authors))


def count_segment(
    folder: Path, segment: Segment, left_out: np.ndarray, accounts: pa.Table | None
) -> Counted:
    """Count all but the rows `left_out`, under the user_id that `accounts` gives each social_id.

    The segment's earlier counts stand if they were made for the same rows and accounts.
    """
    posters = _authors(folder, segment)
    owners, authors = posters.dictionary, np.arange(len(posters.dictionary))
    if accounts is not None:
        links = accounts.append_column("author", pc.index_in(accounts["social_id"], owners))
        links = links.drop_null().sort_by([("author", "ascending"), ("user_id", "ascending")])
        owners, authors = links["user_id"].combine_chunks(), links["author"].to_numpy()
    causes = [left_out.tobytes().hex(), authors.tobytes().hex(), owners.to_pylist()]
    cause = hashlib.sha256(ascii(causes).encode()).hexdigest()
    if segment.counted and segment.counted.cause == cause:
        return segment.counted

    # The posts that are left out go to an author whom nobody owns.
    nobody, author_of_post = len(posters.dictionary), posters.indices.to_numpy().copy()
    author_of_post[left_out] = nobody
    by_author = members(author_of_post, nobody + 1)
    by_owner = by_author[authors]
    lists = read_table(folder / segment.name, ["words"])["words"].chunk(0)
    words = lists.values.dictionary
    by_post = post_rows(lists.values.indices.to_numpy(), lists.offsets.to_numpy(), len(words))
    bags = Bags(owners, np.diff(by_owner.indptr), by_owner @ by_post)
    id_digests = narrow_id_hashes(read_table(folder / segment.name, ["check"])["check"])
    words_digests = digest_words(words, lists.values.indices.to_numpy(), lists.offsets.to_numpy())
    digests = build_digest_table(owners, by_owner, id_digests, words_digests)
    shard = write_shard(folder, CountBlock(words, bags, digests=digests))
    linked = int(np.diff(by_author.indptr)[np.unique(authors)].sum())
    return Counted(shard.path.name, cause, shard.entries, shard.posts, linked)


def _unordered(numbers: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Each post's words, sorted. In their own order they would give the post away."""
    keys = np.repeat(np.arange(len(offsets) - 1, dtype=np.int64) << 32, np.diff(offsets))
    keys |= numbers
    keys.sort()
    return keys.astype(np.int32)


def _authors(folder: Path, segment: Segment) -> pa.DictionaryArray:
    return read_table(folder / segment.name, ["user_id"])["user_id"].chunk(0)


def _write(
    folder: Path, posts: pa.Table, offsets: np.ndarray, words: pa.DictionaryArray
) -> Segment:
    posts = posts.append_column("words", pa.ListArray.from_arrays(offsets, words))
    # The words' numbers and the hashes are most of it, and hardly shrink.
    path = write_table(folder, posts, is_packed=False)
    files = tuple(posts["file"].chunk(0).dictionary.to_pylist())
    return Segment(path.name, len(posts), files, size=len(posts) + len(words))
