"""The words that one post contributes to its author's counts."""

import pyarrow as pa

from xmf_spark.text.counting import find_words
from xmf_spark.text.lexicon import Lexicon

DEFAULT_LEXICON = Lexicon()


def tokenize_post(post, lexicon=DEFAULT_LEXICON):
    batch = pa.record_batch({"user_id": ["author"], "text": pa.array([post], pa.string())})
    (block,) = find_words([batch], lexicon)
    return block.words.take(block.numbers).to_pylist()
