"""Changes in who rated what that growth, churn and a sliding window do not explain."""

import numpy as np
import pyarrow as pa

from xmf_spark.evaluation.gate.alignment import AlignedRatings
from xmf_spark.evaluation.gate.concordance import Concordance, measure_concordance
from xmf_spark.evaluation.gate.relabeling import match_relabeled_ids
from xmf_spark.models.estimates import Estimate
from xmf_spark.models.ids import IndexedRatings, rows_of
from xmf_spark.models.recommender import Recommender
from xmf_spark.models.sparse import entry_rows, lookup_ratings

# A smaller fraction of the stored ratings costs less than validation's own holdout does.
MIN_AFFECTED_FRACTION = 0.1
# Of the ratings that are missing. Far more than chance gives, unless the matrix is nearly full.
MIN_MOVED_FRACTION = 0.75
MAX_MISSING_FRACTION = 0.5
# The concordance of added ratings over that of stored ones, if half of the added are random.
MIN_CONCORDANCE_RATIO = 0.5
# Who rates what changes with time, as mean ratings hardly do, so alone it gets twice the margin.
MIN_INTERACTION_RATIO = MIN_CONCORDANCE_RATIO / 2
_MAX_SHOWN_LENGTH = 60


def find_moved_ratings(
    aligned: AlignedRatings, new: IndexedRatings, current: Recommender
) -> str | None:
    """Describe a swap or a relabeling that explains most of the missing stored ratings."""
    stored = aligned.stored
    missing = np.flatnonzero(aligned.new_values != stored.data)
    if len(missing) < MIN_AFFECTED_FRACTION * stored.nnz:
        return None
    rows, items = entry_rows(stored)[missing], stored.indices[missing]
    users = aligned.stored_users[rows]
    same_users, same_items = aligned.new_users[rows], aligned.new_items[items]
    other_users = match_relabeled_ids(current.user_ids, new.user_ids)[users]
    other_items = match_relabeled_ids(current.item_ids, new.item_ids)[items]

    def find_pairs(new_users: np.ndarray, new_items: np.ndarray) -> np.ndarray:
        return lookup_ratings(new.ratings, new_users, new_items) == stored.data[missing]

    is_swapped = find_pairs(
        rows_of(current.item_ids, new.user_ids)[items],
        rows_of(current.user_ids, new.item_ids)[users],
    )
    if is_swapped.mean() > MIN_MOVED_FRACTION:
        fraction = is_swapped.sum() / stored.nnz
        return f"user_id and item_id are swapped in {fraction:.0%} of the stored ratings"
    has_both = find_pairs(other_users, other_items)
    has_other_user = has_both | find_pairs(other_users, same_items)
    has_other_item = has_both | find_pairs(same_users, other_items)
    is_relabeled = has_other_user | has_other_item
    if is_relabeled.mean() <= MIN_MOVED_FRACTION:
        return None
    examples = [
        f"{column} {_quote_id(old_ids, old[index])} is now {_quote_id(new_ids, other[index])}"
        for column, is_found, old_ids, old, new_ids, other in (
            ("user_id", has_other_user, current.user_ids, users, new.user_ids, other_users),
            ("item_id", has_other_item, current.item_ids, items, new.item_ids, other_items),
        )
        if is_found.mean() > 1 - MIN_MOVED_FRACTION
        for index in [np.argmax(is_found)]
    ]
    fraction = is_relabeled.sum() / stored.nnz
    return f"ids are relabeled in {fraction:.0%} of the stored ratings ({', '.join(examples)})"


def find_missing_ids(aligned: AlignedRatings, new: IndexedRatings) -> str | None:
    """Describe the loss of the users or items behind most of the stored ratings."""
    stored = aligned.stored
    for column, is_missing in (
        ("user_id", aligned.new_users[entry_rows(stored)] == len(new.user_ids)),
        ("item_id", aligned.new_items[stored.indices] == len(new.item_ids)),
    ):
        if (fraction := aligned.estimate_fraction(is_missing)).exceeds(MAX_MISSING_FRACTION):
            return (
                f"the {column} of {fraction.mean:.0%} of the stored ratings no longer occurs, as "
                "when ids are relabeled or the export is cut"
            )
    return None


def find_shuffled_ids(aligned: AlignedRatings) -> str | None:
    """Describe the replacement of stored ratings by ones that do not fit their users and items."""
    missing = aligned.estimate_fraction(np.isnan(aligned.new_values))
    summary = f"{missing.mean:.0%} of the stored ratings are gone"
    if min(missing.mean, aligned.added.nnz / aligned.stored.nnz) >= MIN_AFFECTED_FRACTION:
        reference, added = measure_concordance(aligned.stored, aligned.added)
        if column := _find_random_column(reference, added):
            return (
                f"{summary}, and the ratings that replace them do not fit their users and items, "
                f"as when {column} is shuffled"
            )
        if _is_retained(reference.interactions, added.interactions):
            return None
    # On little data neither is shown, and then the extent of the change decides.
    if missing.exceeds(MAX_MISSING_FRACTION):
        return f"{summary}, as when user_id or item_id is shuffled or the export is cut"
    return None


def _find_random_column(reference: Concordance, added: Concordance) -> str | None:
    """A shuffled id column breaks the pairing, and the ratings' tie to that column's means."""
    means = {
        "user_id": (reference.user_means, added.user_means),
        "item_id": (reference.item_means, added.item_means),
    }
    columns = [
        column
        for column, (before, now) in means.items()
        if now.mean < MIN_CONCORDANCE_RATIO / 2 * before.mean
        and _is_lost(
            before.add(reference.interactions), now.add(added.interactions), MIN_CONCORDANCE_RATIO
        )
    ]
    # Constant ratings have no means to follow, which leaves the pairing alone as evidence.
    if not columns and _is_lost(reference.interactions, added.interactions, MIN_INTERACTION_RATIO):
        columns = [column for column, pair in means.items() if not _is_retained(*pair)]
    return " or ".join(columns) or None


def _is_lost(before: Estimate, now: Estimate, ratio: float) -> bool:
    """Return whether `now` is significantly below `ratio` times `before`, and nearer to zero."""
    is_near_zero = now.mean < ratio / 2 * before.mean
    return before.exceeds(0) and is_near_zero and now.add(before, -ratio).is_below(0)


def _is_retained(before: Estimate, now: Estimate) -> bool:
    return now.exceeds(0) and now.mean > MIN_INTERACTION_RATIO * before.mean


def _quote_id(ids: pa.Array, index: int) -> str:
    return repr(ids[int(index)].as_py()[:_MAX_SHOWN_LENGTH])
