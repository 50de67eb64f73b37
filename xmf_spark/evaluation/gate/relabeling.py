"""Finding stored ids that the new inputs spell differently."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xmf_spark.models.ids import rows_of

MAX_AFFIX_LENGTH = 32
SAMPLED_IDS = 100


def match_relabeled_ids(stored_ids: pa.Array, new_ids: pa.Array) -> np.ndarray:
    """Return, for each stored id, the index in `new_ids` of its likeliest other spelling.

    A spelling adds or removes one prefix and suffix, or changes case or leading zeros. Only ids
    that are not stored can match. Without a match, the index is `len(new_ids)`.
    """
    added = np.flatnonzero(rows_of(new_ids, stored_ids) == len(stored_ids))
    added_ids = new_ids.take(added)
    candidates = [
        rows_of(_add_common_affixes(stored_ids, added_ids), added_ids),
        rows_of(stored_ids, _add_common_affixes(added_ids, stored_ids)),
        rows_of(_normalize_ids(stored_ids), _normalize_ids(added_ids)),
    ]
    best = max(candidates, key=lambda indices: np.count_nonzero(indices < len(added)))
    return np.append(added, len(new_ids))[best]


def _normalize_ids(ids: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.utf8_lower(ids), r"(^|\D)0+(\d)", r"\1\2")


def _add_common_affixes(ids: pa.Array, longer_ids: pa.Array) -> pa.Array:
    """Return `ids` with the prefix and suffix that turn most of them into `longer_ids`."""
    cores, affixes = [], []
    for text in longer_ids[:: len(longer_ids) // SAMPLED_IDS + 1].to_pylist():
        for start in range(min(len(text), MAX_AFFIX_LENGTH + 1)):
            for stop in range(max(start + 1, len(text) - MAX_AFFIX_LENGTH), len(text) + 1):
                cores.append(text[start:stop])
                affixes.append((text[:start], text[stop:]))
    is_known = rows_of(pa.array(cores, ids.type), ids) < len(ids)
    counts = Counter(affixes[index] for index in np.flatnonzero(is_known))
    prefix, suffix = max(counts, key=counts.__getitem__, default=("", ""))
    return pc.binary_join_element_wise(prefix, ids.cast(pa.string()), suffix, "")
