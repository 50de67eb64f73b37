import sys

import pytest

from tests.workflows.jobs import refusal
from xmf_spark import install_gensim


@pytest.mark.parametrize(
    ("job", "options"),
    [
        ("embed", {"encoder": "word2vec"}),
        ("train", {"encoder": "doc2vec"}),
        ("evaluate", {"study": "main"}),
    ],
)
def test_a_job_that_needs_gensim_gives_the_install_command(
    spark, tmp_path, monkeypatch, capsys, job, options
):
    monkeypatch.setitem(sys.modules, "gensim", None)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r.csv").write_text("user_id,item_id,rating\na,x,4\n")
    (tmp_path / "p.csv").write_text("user_id,text\na,garden\n")
    output = refusal(job, capsys, domain="movie", ratings="r.csv", posts="p.csv", **options)
    assert f"{sys.executable} -m xmf_spark.install_gensim" in output


def test_the_build_says_how_to_install_a_missing_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match=r"apt install g\+\+"):
        install_gensim.require_build_tools()


def test_the_build_uses_the_compilers_that_the_environment_names(monkeypatch):
    monkeypatch.setenv("CXX", "absent-c++ -pthread")
    with pytest.raises(SystemExit, match=r"needs .*absent-c\+\+"):
        install_gensim.require_build_tools()
