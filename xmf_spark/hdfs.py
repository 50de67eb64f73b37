"""fsspec's HDFS file system, with the Java class path that libhdfs reads from the environment."""

import os
import re
import shutil
import subprocess
from typing import Any

from fsspec import register_implementation
from fsspec.implementations.arrow import HadoopFileSystem

from xmf_spark.errors import InputError


class HdfsFileSystem(HadoopFileSystem):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        set_hadoop_classpath()
        super().__init__(*arguments, **options)


def register_hdfs() -> None:
    """Make fsspec use `HdfsFileSystem` in this process. Call it where URIs are opened."""
    register_implementation("hdfs", HdfsFileSystem, clobber=True)


def set_hadoop_classpath() -> None:
    """Add this machine's Hadoop jars to CLASSPATH, unless it lists them."""
    current = os.environ.get("CLASSPATH", "")
    if re.search(r"hadoop-(common|client)[^/:]*\.jar", current):
        return
    home = os.environ.get("HADOOP_HOME")
    hadoop = (home and shutil.which("hadoop", path=f"{home}/bin")) or shutil.which("hadoop")
    if hadoop:
        command = [hadoop, "classpath", "--glob"]
        jars = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        os.environ["CLASSPATH"] = os.pathsep.join(filter(None, [jars.strip(), current]))
    elif not current:
        raise InputError(
            "hdfs:// needs Hadoop's client, and there is no hadoop command in HADOOP_HOME or on "
            "PATH. Install it on the driver and the executors, and set HADOOP_HOME."
        )
