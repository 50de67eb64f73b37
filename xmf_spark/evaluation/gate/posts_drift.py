"""Posts that are attached to other users than in the current version."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from xmf_spark.models.estimates import estimate_mean
from xmf_spark.models.ids import rows_of
from xmf_spark.models.sparse import row_counts
from xmf_spark.store.encoders import StoredEncoder
from xmf_spark.text.users import UserText
from xmf_spark.text.weighting import fit_weighting

MAX_SAMPLED_AUTHORS = 2000
# The most frequent ones, which bounds the dense matrices.
MAX_WORDS = 4000
MAX_MISMATCHED_FRACTION = 0.15


def find_encoder_drift(stored: StoredEncoder, new: StoredEncoder) -> str | None:
    """Apply `find_posts_drift` to a sample of the authors whom both encoders have."""
    if stored.record().settings.on_topic != new.record().settings.on_topic:
        return None
    authors = sample_authors(stored.load_users().user_ids, new.load_users().user_ids)
    if not len(authors):
        return None
    stored_words, new_words = (pa.array(each.vocabulary(), pa.string()) for each in (stored, new))
    return find_posts_drift(
        stored.load_users(True, authors), stored_words, new.load_users(True, authors), new_words
    )


def sample_authors(stored_ids: pa.Array, new_ids: pa.Array) -> pa.Array:
    shared = stored_ids.filter(pc.is_in(stored_ids, new_ids))
    return shared[:: len(shared) // MAX_SAMPLED_AUTHORS + 1]


def find_posts_drift(
    stored: UserText, stored_words: pa.Array, new: UserText, new_words: pa.Array
) -> str | None:
    """Describe new bags of words that resemble other users' stored bags as much as their own.

    `stored` and `new` have the same users in the same order, and `*_words` name their columns.
    """
    assert stored.word_counts is not None and new.word_counts is not None
    columns = rows_of(stored_words, new_words)
    shared = np.flatnonzero(columns < len(new_words))[:MAX_WORDS]
    before, now = stored.word_counts[:, shared], new.word_counts[:, columns[shared]]
    authors = np.flatnonzero((row_counts(before) > 0) & (row_counts(now) > 0))
    if len(authors) < 2:
        return None
    similarities = _compute_similarities(before[authors], now[authors])
    is_closer = similarities > similarities.diagonal()[:, None] + 1e-5
    # A misassigned bag is closer to half of the others, and a correct one to almost none.
    mismatched = estimate_mean(2 * is_closer.sum(axis=1) / (len(authors) - 1), authors)
    if mismatched.exceeds(MAX_MISMATCHED_FRACTION):
        return (
            f"the posts of about {min(mismatched.mean, 1):.0%} of the authors do not resemble "
            "their stored posts, as when user_id is shuffled in the posts or the accounts"
        )
    return None


def _compute_similarities(before: csr_array, now: csr_array) -> np.ndarray:
    """Return TF-IDF cosines less the average author's part: rows of `now` by rows of `before`."""
    weighting = fit_weighting(before)
    (stored_rows, stored_overlaps), (new_rows, new_overlaps) = map(weighting.apply, (before, now))
    return new_rows.toarray() @ stored_rows.toarray().T - np.outer(new_overlaps, stored_overlaps)
