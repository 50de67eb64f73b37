import os

import pytest
from fsspec import get_filesystem_class

import xmf_spark.remote  # noqa: F401 (it registers the file system)
from xmf_spark.errors import InputError
from xmf_spark.hdfs import set_hadoop_classpath


@pytest.fixture(autouse=True)
def empty_hadoop_home(tmp_path, monkeypatch):
    for name, value in {"HADOOP_HOME": tmp_path, "PATH": tmp_path, "CLASSPATH": ""}.items():
        monkeypatch.setenv(name, str(value))


def test_hadoops_jars_are_added_to_the_class_path_once(tmp_path, monkeypatch):
    hadoop = tmp_path / "bin/hadoop"
    hadoop.parent.mkdir()
    hadoop.write_text('#!/bin/sh\n[ "$*" = "classpath --glob" ] && echo /c:/hadoop-common-3.jar\n')
    hadoop.chmod(0o755)
    monkeypatch.setenv("CLASSPATH", "own.jar")
    set_hadoop_classpath()
    set_hadoop_classpath()
    assert os.environ["CLASSPATH"] == "/c:/hadoop-common-3.jar:own.jar"


def test_hdfs_without_a_hadoop_client_is_refused_before_connecting():
    with pytest.raises(InputError, match="set HADOOP_HOME"):
        get_filesystem_class("hdfs")(host="127.0.0.1")
