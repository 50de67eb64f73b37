"""Of the rows in a batch that have one key, the last."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def last_of_each(batch: pa.RecordBatch, key: Sequence[str], order: Sequence[str]) -> pa.RecordBatch:
    """Nulls come first in the order. The key's columns come back dictionary-encoded."""
    codes = {}
    for name in key:
        encoded = pc.dictionary_encode(batch[name])
        batch = batch.set_column(batch.schema.get_field_index(name), name, encoded)
        codes[name] = np.asarray(encoded.indices.fill_null(-1))
    # Few rows are repeats, and sorting one number for each row finds all that may be.
    hashes = np.zeros(len(batch), np.uint64)
    for own in codes.values():
        hashes = hashes * _MIXER + own.astype(np.uint64)
    ascending = np.sort(hashes)
    repeated = ascending[1:][ascending[1:] == ascending[:-1]]
    if not len(repeated):
        return batch
    suspects = np.flatnonzero(pc.is_in(pa.array(hashes), pa.array(repeated)))
    columns = {name: own[suspects] for name, own in codes.items()}
    columns |= {name: batch[name].take(suspects) for name in order}
    # Descending, so that each key's last row comes first and its nulls, by default, last.
    ranked = pc.sort_indices(pa.table(columns), [(name, "descending") for name in columns])
    suspects = suspects[np.asarray(ranked)]
    is_earlier = np.all([own[suspects[1:]] == own[suspects[:-1]] for own in codes.values()], axis=0)
    is_kept = np.ones(len(batch), bool)
    is_kept[suspects[1:][is_earlier]] = False
    return batch.filter(is_kept)
