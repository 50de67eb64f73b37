"""When a task stops reading a piece, because its bad rows alone will fail the job."""

import pyarrow as pa
import pyarrow.compute as pc

from xmf_spark.tables.checks import BAD_ROW, Checked
from xmf_spark.tables.layout import Reading
from xmf_spark.tables.values import PROBLEM


class BadRowLimit:
    """Counts the bad rows of one piece, against `reading.max_bad_rows`."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._bad_row_count = reading, 0

    def is_exceeded_after(self, batch: pa.RecordBatch) -> bool:
        reading = self._reading
        if reading.max_bad_rows is None or not self._may_have_bad_rows(batch):
            return False
        checked = Checked(batch, reading)
        self._bad_row_count += checked.left_out[BAD_ROW].true_count
        return self._bad_row_count > reading.max_bad_rows

    def _may_have_bad_rows(self, batch: pa.RecordBatch) -> bool:
        """Every batch is checked again later, so a clean one must cost next to nothing here."""
        kind, scale = self._reading.kind, self._reading.kind.rating_scale
        ids = [c.name for c in kind.columns if c.role == "id" and c.required]
        if batch[PROBLEM].null_count < len(batch) or any(batch[name].null_count for name in ids):
            return True
        if scale:
            low, high = pc.min_max(batch["rating"]).as_py().values()
            return low is not None and (low < scale[0] or high > scale[1])
        return False
