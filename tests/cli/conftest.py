import shlex

import pytest

from xmf_spark.cli.main import main


@pytest.fixture
def xmf(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder, and return its exit status and what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main(shlex.split(line))
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run
