"""The words of each review."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from xmf_spark.text.counting import count_words
from xmf_spark.text.lexicon import Lexicon
from xmf_spark.text.users import Reviews


def count_reviews(texts: pa.ChunkedArray, lexicon: Lexicon) -> Reviews:
    """One row of counts for each text, empty where there is none."""
    numbers = pc.indices_nonzero(texts.is_valid()).cast(pa.string())
    written = pa.table({"user_id": numbers, "text": texts.drop_null()})
    blocks = list(count_words(written.to_batches(), lexicon)) if len(written) else []
    words = pc.unique(pa.chunked_array([block.words for block in blocks], pa.string())).sort()
    counts = sparse.csr_array((len(texts), len(words)), dtype=np.float32)
    for block in blocks:
        cells = block.bags.word_counts.tocoo()
        rows = np.asarray(block.bags.user_ids.cast(pa.int32()))[cells.row]
        columns = np.asarray(pc.index_in(block.words, value_set=words))[cells.col]
        counts += sparse.csr_array((cells.data.astype(np.float32), (rows, columns)), counts.shape)
    return Reviews(words, counts)
