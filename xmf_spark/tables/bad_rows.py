"""Where bad rows lie, and whether a table may have them."""

import hashlib
import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from xmf_spark import remote
from xmf_spark.disk import path_at
from xmf_spark.errors import InputError
from xmf_spark.escaping import escape_line
from xmf_spark.redaction import without_secrets
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.tables.checks import BAD_ROWS, Checked
from xmf_spark.tables.flow import Batches, Flow, Tally
from xmf_spark.tables.layout import Reading
from xmf_spark.tables.pieces import Piece, place_in_file
from xmf_spark.tables.scan import Origin
from xmf_spark.tables.values import FILE, LINE, PROBLEM, WHOLE_FILE
from xmf_spark.uris import is_uri, normalize_location


@dataclass(frozen=True)
class BadRow:
    file: str
    place: str | None
    reason: str

    def __str__(self) -> str:
        location = ", ".join(filter(None, [self.file, self.place]))
        return escape_line(f"{location}: {self.reason}")


def bad_rows_in(scanned: Flow, count: int, reading: Reading) -> DataFrame:
    """Enough of the bad rows for `first_bad_rows` to find the first `count`."""

    def step(batches: Batches, _: Tally) -> Batches:
        return (Checked(batch, reading).bad_rows(count) for batch in batches)

    return scanned.then(step, BAD_ROWS).frame()


def first_bad_rows(bad: DataFrame, count: int, origin: Origin, reading: Reading) -> list[BadRow]:
    """The first `count` rows of `bad`. Raises InputError if a whole file is at fault."""
    in_order = bad.select(FILE, LINE, PROBLEM).orderBy(
        F.col(LINE) != WHOLE_FILE, FILE, LINE, PROBLEM
    )
    found = in_order.take(count)
    if found and found[0][LINE] == WHOLE_FILE:
        raise InputError(found[0][PROBLEM])
    pieces: dict[str, list[Piece]] = defaultdict(list)
    for piece in origin.pieces:
        pieces[piece.file.path].append(piece)
    lines: dict[str, list[int]] = defaultdict(list)
    for file, line, _ in found:
        lines[file] += [line] if line else []
    places = {
        file: place_in_file(pieces[file], own, reading)
        for file, own in lines.items()
        if file in pieces
    }
    return [
        BadRow(file, line and (places[file][line] if file in places else f"row {line}"), reason)
        for file, line, reason in found
    ]


def allow_bad_rows(rows: list[BadRow], count: int, table: str, inputs: InputSettings) -> Path:
    """List a table's `count` bad rows in a file. If they are too many, stop at the first."""
    allowed = inputs.max_bad_rows
    if count > allowed:
        # Tasks stop reading once they are past the limit.
        others = f" There are {count:,} bad rows or more." if count > 1 else ""
        allow = f"raise --max-bad-rows from {allowed:,}"
        allow = allow if allowed else "allow bad rows with --max-bad-rows"
        raise InputError(f"{rows[0]}.{others} Fix the file, or {allow}.")
    listed = (vars(row) | {"file": without_secrets(row.file)} for row in rows)
    content = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in listed).encode()
    folder = Path(normalize_location(inputs.bad_rows_dir))
    if is_uri(inputs.bad_rows_dir):
        folder = path_at(inputs.bad_rows_dir)
        remote.check_access(folder)
    # Named by its content: a rerun adds no file, and no run replaces another's.
    path = folder / f"{table}-{hashlib.sha256(content).hexdigest()[:16]}.jsonl"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"Bad rows can't be listed: {error}. Set --bad-rows-dir.") from None
    return path
