"""The folder in which this process keeps its models and encoders until it ends.

A DataFrame is lazy, and may be computed long after the model that made it was dropped. So a
model's files can't go with the model.
"""

import atexit
import tempfile
import threading
import uuid
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from xmf_spark.cores import is_local
from xmf_spark.disk import is_remote, path_at
from xmf_spark.distributed.executors import prepare_executors
from xmf_spark.distributed.sharing import require_shared
from xmf_spark.errors import InputError
from xmf_spark.runlog import RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.store.encoders import StoredEncoder
from xmf_spark.store.workspace import workspace
from xmf_spark.tables.table import FrameTable
from xmf_spark.text.lexicon import read_lexicon
from xmf_spark.workflows.embed import embed_posts

WORK_DIR = "spark.xmf.workDir"


class Scratch:
    def __init__(self, folder: Path, location: str) -> None:
        """`location` names the folder as a user would: as text, a path at a URI has no host."""
        self.folder, self._location = folder, location
        self._encoders: dict[object, StoredEncoder] = {}
        self._turns: dict[object, threading.Lock] = defaultdict(threading.Lock)

    def new_path(self) -> Path:
        return self.folder / uuid.uuid4().hex

    def encoder(
        self, posts: FrameTable, text: TextSettings, seed: int, log: RunLog
    ) -> StoredEncoder:
        """Embed the posts, unless this process has embedded the same rows in the same way."""
        with log.stage("read", "Reading posts"):
            # By content: the same DataFrame gives other rows once its source has changed.
            hashes = F.xxhash64("user_id", "text").cast("decimal(20)")
            content = tuple(posts.frame.agg(F.count("*"), F.sum(hashes)).collect()[0])
            posts.record(log)
        key = content, text, read_lexicon(text), seed
        with _LOCK:
            turn = self._turns[key]
        with turn:
            if key not in self._encoders:
                common = CommonSettings(store=self._location, seed=seed)
                spark = posts.frame.sparkSession
                self._encoders[key] = embed_posts(spark, posts.frame, text, common, log)
            return self._encoders[key]


_LOCK = threading.Lock()
_OPEN: dict[Path, Scratch] = {}
_UNTIL_EXIT = ExitStack()
atexit.register(_UNTIL_EXIT.close)


def scratch_of(spark: SparkSession) -> Scratch:
    chosen = spark.conf.get(WORK_DIR, None)
    if not chosen and not is_local(spark):
        raise InputError(
            "On a cluster, name a folder or a URI that the driver and every executor can open: "
            f'spark.conf.set("{WORK_DIR}", "/mnt/shared/tmp").'
        )
    prepare_executors(spark)
    parent = path_at(chosen or tempfile.gettempdir())
    with _LOCK:
        if parent not in _OPEN:
            require_shared(spark, writes=chosen)
            folder = _UNTIL_EXIT.enter_context(workspace(parent))
            uri = f"{str(chosen).rstrip('/')}/{folder.name}"
            _OPEN[parent] = Scratch(folder, uri if is_remote(folder) else str(folder))
            if is_remote(folder):
                # By `atexit`, the threads that look a storage's name up have been stopped.
                threading._register_atexit(_UNTIL_EXIT.close)  # type: ignore[attr-defined]
            if not chosen:
                # It will hold users' data, and the system's temporary folder is open to all.
                _OPEN[parent].folder.chmod(0o700)
        return _OPEN[parent]
