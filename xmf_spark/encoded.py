"""Dictionary-encoded text, before it is written down."""

import numpy as np
import pyarrow as pa


def only_used(values: pa.DictionaryArray) -> pa.DictionaryArray:
    """Arrow would also write the values of rows that were left out, which may be people's ids."""
    is_used = np.zeros(len(values.dictionary), bool)
    is_used[values.indices.drop_null().to_numpy()] = True
    if is_used.all():
        return values
    numbers = pa.array(np.cumsum(is_used) - 1, values.indices.type).take(values.indices)
    return pa.DictionaryArray.from_arrays(numbers, values.dictionary.filter(is_used), safe=False)
