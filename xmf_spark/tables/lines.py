"""Batches of text and numbers as lines of CSV or JSON."""

import json
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

# Large, since one block's lines are joined.
_TEXT = pa.large_string()
_ENCODER = json.JSONEncoder(ensure_ascii=False)


def csv_header(schema: pa.Schema) -> bytes:
    return f"{','.join(schema.names)}\n".encode()


def csv_lines(batch: pa.RecordBatch) -> pa.Buffer:
    def quoted(text: pa.Array) -> pa.Array:
        doubled = pc.replace_substring(text, '"', '""')
        needs_quotes = pc.match_substring_regex(text, '^$|[",\r\n]')
        return pc.if_else(needs_quotes, _joined('"', doubled, '"'), text)

    cells = [_spelled(column, quoted).fill_null("") for column in batch.columns]
    return _as_bytes(_joined(_joined(*cells, between=","), "\n"))


def json_lines(batch: pa.RecordBatch) -> pa.Buffer:
    """A null leaves its key out."""

    def quoted(text: pa.Array) -> pa.Array:
        return pa.array([_ENCODER.encode(value) for value in text.to_pylist()], _TEXT)

    members = [
        _joined(f',"{name}":', _spelled(batch[name], quoted)).fill_null("")
        for name in batch.schema.names
    ]
    return _as_bytes(_joined("{", pc.ascii_ltrim(_joined(*members), ","), "}\n"))


def _spelled(column: pa.Array, quoted: Callable[[pa.Array], pa.Array]) -> pa.Array:
    if pa.types.is_integer(column.type):
        return column.cast(_TEXT)
    if pa.types.is_floating(column.type):
        # Without its point, a column of whole numbers would be read back as integers.
        text = column.cast(_TEXT)
        is_bare = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return pc.if_else(is_bare, _joined(text, ".0"), text)
    encoded = pc.dictionary_encode(column)
    return quoted(encoded.dictionary.cast(_TEXT)).take(encoded.indices)


def _joined(*parts: pa.Array | str, between: str = "") -> pa.Array:
    typed = [
        pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, between)
    ]
    return pc.binary_join_element_wise(*typed)


def _as_bytes(lines: pa.Array) -> pa.Buffer:
    everything = pa.LargeListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(everything, pa.scalar("", _TEXT))[0].as_buffer()
