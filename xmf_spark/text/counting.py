"""Posts to each user's count of every word, a bounded block at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from xmf_spark.text.lexicon import Lexicon
from xmf_spark.text.post_digests import ID_DIGEST, build_digest_table, digest_words
from xmf_spark.text.segmenting import Tokens, decode, tokenize, worth_counting
from xmf_spark.text.users import Bags, members

# No word holds a line break.
BETWEEN_WORDS = "\n"

# A block's size is its words and its posts together.
BLOCK_SIZE = 8_000_000

# Arrow compiles the markup's pattern for each slice, which takes as long as matching a megabyte.
_BYTES_PER_SLICE = 8 * 2**20


@dataclass(frozen=True)
class WordBlock:
    """The words of some posts, in order, less those that are not worth counting."""

    posts: pa.Table
    """The posts' other columns."""
    words: pa.StringArray
    """Each once."""
    numbers: np.ndarray
    """Post i has `words[numbers[offsets[i] : offsets[i + 1]]]`."""
    offsets: np.ndarray


@dataclass(frozen=True)
class CountBlock:
    """The counts of some posts. A user may be in many blocks, and their counts add up."""

    words: pa.StringArray
    bags: Bags
    posts: pa.Table | None = None
    """author (a row of `bags`) and words (in order, joined by BETWEEN_WORDS), if asked for."""
    digests: pa.Table | None = None
    """As `build_digest_table` returns them, if the posts came with an ID_DIGEST column."""


def find_words(
    batches: Iterable[pa.RecordBatch], lexicon: Lexicon, block_size: int = BLOCK_SIZE
) -> Iterator[WordBlock]:
    """Segment the `text` column of `batches`."""
    others: list[pa.RecordBatch] = []
    tokens: list[Tokens] = []
    size = 0
    for posts in slices(batches):
        others.append(posts.drop_columns("text"))
        tokens.append(tokenize(posts["text"], lexicon))
        size += len(tokens[-1].spellings) + len(posts)
        if size >= block_size:
            block = _numbered(others, tokens, lexicon)
            others, tokens, size = [], [], 0
            yield block
    if others:
        yield _numbered(others, tokens, lexicon)


def count_words(
    batches: Iterable[pa.RecordBatch],
    lexicon: Lexicon,
    block_size: int = BLOCK_SIZE,
    with_posts: bool = False,
) -> Iterator[CountBlock]:
    """Count batches of (user_id, text)."""
    for block in find_words(batches, lexicon, block_size):
        users = block.posts["user_id"].cast(pa.string()).combine_chunks().dictionary_encode()
        by_post = post_rows(block.numbers, block.offsets, len(block.words))
        by_author = members(users.indices.to_numpy(), len(users.dictionary))
        bags = Bags(users.dictionary, np.diff(by_author.indptr), by_author @ by_post)
        posts = None
        if with_posts:
            lists = pa.ListArray.from_arrays(block.offsets, block.words.take(block.numbers))
            columns = {"author": users.indices, "words": pc.binary_join(lists, BETWEEN_WORDS)}
            posts = pa.table(columns).filter(np.diff(block.offsets) > 0)
        digests = None
        if ID_DIGEST in block.posts.column_names:
            words_digests = digest_words(block.words, block.numbers, block.offsets)
            digests = build_digest_table(
                users.dictionary, by_author, block.posts[ID_DIGEST], words_digests
            )
        yield CountBlock(block.words, bags, posts, digests)


def post_rows(numbers: np.ndarray, offsets: np.ndarray, word_count: int) -> sparse.csr_array:
    """Posts x words. A repeated word has several entries, which a product adds up."""
    ones = np.ones(len(numbers), np.int32)
    return sparse.csr_array((ones, numbers, offsets), shape=(len(offsets) - 1, word_count))


def slices(batches: Iterable[pa.RecordBatch], size: int | None = None) -> Iterator[pa.RecordBatch]:
    """Cut batches evenly, to about `size` bytes at most, or to a size that suits segmenting."""
    for batch in batches:
        step = 1 + len(batch) // (1 + batch.nbytes // (size or _BYTES_PER_SLICE))
        for start in range(0, len(batch), step):
            yield batch.slice(start, step)


def _numbered(others: list[pa.RecordBatch], tokens: list[Tokens], lexicon: Lexicon) -> WordBlock:
    parts = pc.dictionary_encode(pa.chunked_array([part.spellings for part in tokens]))
    parts = parts.combine_chunks()
    words = decode(parts.dictionary, lexicon.rules_version)
    wanted = worth_counting(words, lexicon)
    renumbered = np.where(wanted, np.cumsum(wanted, dtype=np.int32) - 1, -1)
    numbers = renumbered.take(parts.indices.to_numpy())
    counted = np.flatnonzero(numbers >= 0)
    ends = np.concatenate([[0], *(part.per_post for part in tokens)]).cumsum()
    return WordBlock(
        pa.Table.from_batches(others),
        words.filter(wanted),
        numbers.take(counted),
        np.searchsorted(counted, ends).astype(np.int32),
    )
