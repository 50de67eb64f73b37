"""Looking up what users wrote, in the posts of training and in those that came later."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from xmf_spark.models.ids import rows_of
from xmf_spark.models.sparse import rows_or_empty
from xmf_spark.text.encoder import Encoder
from xmf_spark.text.users import UserText


@dataclass(frozen=True)
class Authors:
    """Of a user who is in several `texts`, the first tells all."""

    texts: tuple[UserText, ...]

    def word_counts(self, user_ids: pa.Array) -> sparse.csr_array:
        """A row for each id, empty for one who wrote nothing."""
        parts, is_found = [], np.zeros(len(user_ids), bool)
        for text in self.texts:
            assert text.word_counts is not None
            nobody = len(text.user_ids)
            rows = np.where(is_found, nobody, rows_of(user_ids, text.user_ids))
            parts.append(rows_or_empty(text.word_counts, rows))
            is_found |= rows < nobody
        return sum(parts[1:], parts[0])


def with_history(fresh: UserText, stored: UserText, encoder: Encoder) -> UserText:
    """The authors of fresh posts, each described by those and their earlier ones together."""
    rows = rows_of(fresh.user_ids, stored.user_ids)
    returning = np.flatnonzero(rows < len(stored.user_ids))
    counts = fresh.word_counts + Authors((stored,)).word_counts(fresh.user_ids)
    post_counts = fresh.post_counts + np.append(stored.post_counts, 0)[rows]
    both = UserText(fresh.user_ids, fresh.text_factors.copy(), post_counts, counts)
    if encoder.bag_size < len(encoder.words):
        # word2vec and doc2vec know more words than a bag has room for, so a bag alone gives another
        # D. The two are averaged instead.
        share = (_length(fresh) / _length(both))[returning, None]
        earlier = stored.text_factors[rows[returning]]
        both.text_factors[returning] = earlier + share * (fresh.text_factors[returning] - earlier)
    elif len(returning):
        both.text_factors[returning] = encoder.model.encode(counts[returning])
    return both


def _length(text: UserText) -> np.ndarray:
    """About how much each author wrote. The posts count too, since a bag may be empty."""
    assert text.word_counts is not None
    return text.word_counts.sum(axis=1) + text.post_counts
