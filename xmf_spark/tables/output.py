"""Results to disk, all or nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from xmf_spark.disk import move_files, path_at
from xmf_spark.errors import InputError
from xmf_spark.tables.flow import Batches, Flow, Tally
from xmf_spark.tables.listing import CATALOG_PREFIX
from xmf_spark.tables.parts import WRITTEN, Format, write_parts
from xmf_spark.tables.swap import check_replaceable, replacing
from xmf_spark.uris import normalize_location

# What a spreadsheet would evaluate. A negative number is only a number.
_FORMULA = r"^([\s\v\x{85}\p{Z}]*[=+\-@＝＋－＠]|[\t\r])"
_NEGATIVE = r"^-[0-9]+(\.[0-9]+)?$"


def check_output(path: str | Path) -> None:
    """Raise InputError unless `path` is free, empty, or holds only what xmf wrote there."""
    check_replaceable(output_path(path))


def output_path(path: str | Path) -> Path:
    if str(path).startswith(CATALOG_PREFIX) or not normalize_location(str(path)):
        raise InputError(f'"{path}" can\'t take the output: name a folder or a URI.')
    return path_at(path)


def write_output(
    flow: Flow,
    path: str | Path,
    format: Format = "parquet",
    before_publish: Callable[[], object] | None = None,
) -> int:
    """Write the folder `path`, and return the number of rows. `before_publish` may raise."""
    with staged_output(flow, path, format) as rows:
        if before_publish:
            before_publish()
    return rows


@contextmanager
def staged_output(flow: Flow, path: str | Path, format: Format = "parquet") -> Iterator[int]:
    """Write beside `path` and yield the number of rows; publish once the block ends well."""
    if format == "csv":
        flow = flow.then(_without_formulas)
    with replacing(output_path(path)) as draft:
        # Not in the draft, where a task that outlives its twin could add a file at any time.
        attempts = draft.with_name("attempts")
        names = write_parts(flow, attempts, format)
        for column in flow.schema.names:
            if count := flow.tally()[f"formulas in {column}"]:
                raise InputError(
                    f"In {count:,} of the rows, {column} starts with =, +, - or @, which a "
                    "spreadsheet would run as a formula. Ids are never altered: use "
                    "--format parquet."
                )
        draft.mkdir(exist_ok=True)
        move_files(attempts, draft, names)
        (draft / "_SUCCESS").write_bytes(b"")
        yield flow.tally()[WRITTEN]


def _without_formulas(batches: Batches, tally: Tally) -> Batches:
    """Text that would be a formula gets a leading quote. Such ids are only counted."""
    for batch in batches:
        for place, name in enumerate(batch.schema.names):
            if pa.types.is_integer(batch[place].type) or pa.types.is_floating(batch[place].type):
                continue
            encoded = pc.dictionary_encode(batch[place])
            text = encoded.dictionary.cast(pa.string())
            is_formula = pc.and_not(
                *(pc.match_substring_regex(text, p) for p in (_FORMULA, _NEGATIVE))
            )
            if name == "domain" or name.endswith("_id"):
                tally[f"formulas in {name}"] += is_formula.take(encoded.indices).true_count
            else:
                text = pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
                batch = batch.set_column(place, name, text.take(encoded.indices))
        yield batch
