"""What a domain's users wrote, in training and since, for the tasks that fold in and explain."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from xmf_spark.models.authors import Authors, with_history
from xmf_spark.models.ids import rows_of
from xmf_spark.store.encoders import EncodedUsers, StoredEncoder
from xmf_spark.text.users import UserText


@dataclass(frozen=True)
class Writing:
    """Where a task finds what a domain's users wrote."""

    encoder: StoredEncoder
    fresh: EncodedUsers | None = None
    recounted_user_ids: tuple[str, ...] | None = None
    """The users whose fresh posts include all of their stored ones. None if the encoder has no
    digests to tell by; those are then the users whose fresh counts cover their stored counts."""

    def load(self, raters: pa.Array) -> tuple[UserText, UserText | None]:
        """What these users and the authors of fresh posts wrote in training; and those authors,
        with their earlier posts counted in.
        """
        if not (self.fresh and self.fresh.user_count):
            return self.encoder.load_users(True, raters), None
        fresh = self.fresh.load_users(with_words=True)
        stored = self.encoder.load_users(True, pa.concat_arrays([raters, fresh.user_ids]))
        fresh, history = self._remove_overlap(fresh, stored)
        if not len(fresh.user_ids):
            return stored, None
        return stored, with_history(fresh, history, self.encoder.load())

    def word_counts(self, user_ids: pa.Array) -> csr_array:
        """What each of these users wrote, in training and since."""
        user_ids = user_ids.cast(pa.string())
        stored = self.encoder.load_users(True, user_ids)
        if not (self.fresh and self.fresh.user_count):
            return Authors((stored,)).word_counts(user_ids)
        fresh, history = self._remove_overlap(self.fresh.load_users(True, user_ids), stored)
        return Authors((history,)).word_counts(user_ids) + Authors((fresh,)).word_counts(user_ids)

    def _remove_overlap(self, fresh: UserText, stored: UserText) -> tuple[UserText, UserText]:
        """Return `fresh` and `stored`, with each recounted user in only one of the two."""
        stored_rows = rows_of(fresh.user_ids, stored.user_ids)
        added_words = fresh.word_counts - Authors((stored,)).word_counts(fresh.user_ids)
        if self.recounted_user_ids is None:
            has_enough_posts = fresh.post_counts >= np.append(stored.post_counts, 0)[stored_rows]
            is_recounted = has_enough_posts & ((added_words < 0).sum(axis=1) == 0)
            is_unchanged = (stored_rows < len(stored.user_ids)) & (abs(added_words).sum(1) == 0)
            is_changed = ~(is_recounted & is_unchanged)
        else:
            recounted = pa.array(self.recounted_user_ids, pa.string())
            is_recounted = rows_of(fresh.user_ids, recounted) < len(recounted)
            is_changed = np.ones(len(fresh.user_ids), bool)
        is_replaced = np.isin(
            np.arange(len(stored.user_ids)), stored_rows[is_recounted & is_changed]
        )
        return _select_users(fresh, is_changed), _select_users(stored, ~is_replaced)


def _select_users(text: UserText, mask: np.ndarray) -> UserText:
    assert text.word_counts is not None
    if mask.all():
        return text
    rows = np.flatnonzero(mask)
    return replace(
        text,
        user_ids=text.user_ids.take(rows),
        text_factors=text.text_factors[rows],
        post_counts=text.post_counts[rows],
        word_counts=text.word_counts[rows],
    )
