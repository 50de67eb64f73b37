import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from xmf_spark.cli.jobs import JOBS
from xmf_spark.cli.launcher import Launcher
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.layers import CONFIG_GROUPS, Layers, read_config
from xmf_spark.settings.model import ModelSettings
from xmf_spark.settings.text import TextSettings

CHECKOUT = Path(__file__).parents[2]


def test_a_flag_beats_the_config_which_beats_the_preset_which_beats_the_default():
    def rank(flags, config):
        return Layers(flags, config).resolve(ModelSettings).rank

    assert rank({}, {}) != 5
    assert rank({"preset": "paper"}, {}) == rank({}, {"preset": "paper"}) == 5
    assert rank({"preset": "paper"}, {"rank": 7}) == 7
    assert rank({"preset": "paper", "rank": "9"}, {"rank": 7}) == 9


def test_a_config_is_read_as_people_write_it(tmp_path):
    path = tmp_path / "xmf.toml"
    lines = "text-dims = 4", "rating_scale = [1, 10]", 'domain = "电影, book"', 'store = "~/s"'
    path.write_text("\r\n".join([*lines, 'posts = "hdfs://host/posts"']), "utf-8-sig")
    layers = Layers({}, read_config(path), path)
    assert layers.resolve(TextSettings).text_dims == 4
    assert layers.resolve(InputSettings).rating_scale == (1, 10)
    assert layers.resolve(InputSettings).posts == "hdfs://host/posts"
    assert layers.resolve(CommonSettings).domain == ("电影", "book")
    assert layers.resolve(CommonSettings).store == str(Path.home() / "s")


def test_the_examples_in_the_shipped_config_are_valid(tmp_path):
    path = tmp_path / "xmf.toml"
    shipped = (CHECKOUT / "conf" / "xmf.toml").read_text()
    path.write_text(re.sub(r"(?m)^# (?=[\w-]+ = )", "", shipped))
    layers = Layers({}, read_config(path), path)
    used = {name for group in CONFIG_GROUPS for name in layers.resolve(group).model_fields_set}
    assert {"ratings", "store"} <= set(layers.config) <= used


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train --rnak 5", "The nearest known one is --rank."),
        ("train --rank five", "--rank cannot be 'five'"),
        ("train --rank 0", "--rank cannot be '0'"),
        ("train --rank 257", "less than or equal to 256"),
        ("score --top-k 10001", "less than or equal to 10000"),
        ("train --rank", "--rank"),
        ("train --segmenter fast", "'rjieba' or 'jieba'"),
        ("train --preset best", "'paper'"),
        ("train --rating-scale 5", "commas"),
        ("train --ratings ''", "--ratings is empty"),
        ("train --master yarn", "before the job's path"),
        ("train --config missing.toml", "missing.toml"),
        ("train --store models", "train needs ratings"),
        ("train --posts posts.csv", "train needs ratings"),
        ("embed --ratings ratings.csv", "embed needs posts"),
        ("embed --encoder none", "--encoder none"),
        ("sample", "--output is required"),
        ("sample --output here --scale huge", "'small' or 'paper', or a valid number"),
        ("sample --output here --scale nan", "--scale"),
        ("score --top-k 5", "no store at xmf-store"),
        ("score --pairs p.csv --top-k 5", "one or the other"),
        ("score --store models", "no model in use"),
        ("score --store models --output table:lists", "can't take the output"),
        ("prepare --ratings r.csv --output table:clean", "can't take the output"),
        ("train --rank 2", "no room for --text-dims"),
        ("train --ratings r.csv --on-topic", "needs --posts"),
        ("train --ratings r.csv --model trustmf", "--follows"),
        ("evaluate --ratings r.csv --coupling tight", "needs --posts"),
        ("embed --posts p.csv --stop-words missing.txt", "missing.txt"),
        ("train --config '\x1b]0;title\x07\n\udc80'", r"\u001b]0;title\u0007\n\udc80"),
        ("tarin", "tarin"),
    ],
)
def test_a_bad_command_line_gets_one_line_and_status_2(xmf, line, message):
    status, printed = xmf(line)
    assert (status, printed.count("\n")) == (2, 1)
    assert message in printed
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("ratngs = 'r.csv'", 'The nearest known key is "ratings"'),
        ("rank = 'high'", "rank cannot be 'high'"),
        ("rank = true", "rank cannot be True"),
        ("ratings = r.csv", "line 1"),
        ("[inputs]\nratings = 'r.csv'", "remove the line [inputs]"),
        ("[model]\nrank = 5", "remove the line [model]"),
        ("text-dims = 2\ntext_dims = 3", "twice"),
        ("summary = 'run.json'", "pass it as --summary"),
    ],
)
def test_a_bad_config_is_named_with_its_fault(xmf, config, message):
    Path("conf").mkdir()
    Path("conf/xmf.toml").write_text(config)
    status, printed = xmf("train")
    assert (status, printed.count("\n")) == (2, 1)
    assert "conf/xmf.toml" in printed
    assert message in printed


def test_a_summary_replaces_only_a_summary_and_records_a_failure(xmf):
    Path("ratings.json").write_text('{"user_id": "1"}')
    status, printed = xmf("train --summary ratings.json")
    assert (status, Path("ratings.json").read_text()) == (2, '{"user_id": "1"}')
    assert "not a summary" in printed
    for _ in range(2):
        assert "needs ratings" in xmf("train --store s --summary logs/run.json")[1]
    assert json.loads(Path("logs/run.json").read_text())["exit_status"] == 2


def test_a_broken_config_does_not_leave_the_last_runs_summary(xmf):
    earlier = {"rows": {}, "seconds": {}, "version": "1", "metrics": {}, "exit_status": 0}
    Path("run.json").write_text(json.dumps(earlier))
    Path("xmf.toml").write_text("ratings = r.csv")
    assert xmf("train --config xmf.toml --summary run.json")[0] == 2
    assert json.loads(Path("run.json").read_text())["exit_status"] == 2


def test_a_script_reads_the_current_folders_config_before_the_checkouts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    launcher = Launcher(CHECKOUT / "jobs")
    assert launcher.default_config == CHECKOUT / "conf/xmf.toml"
    Path("conf").mkdir()
    Path("conf/xmf.toml").touch()
    assert launcher.default_config.resolve() == tmp_path / "conf/xmf.toml"


def test_every_job_has_a_script():
    scripts = {path.stem for path in (CHECKOUT / "jobs").glob("*.py")}
    assert scripts == {job.function.__name__ for job in JOBS}


def test_help_loads_no_heavy_library():
    code = "import sys; from xmf_spark.cli.main import main; main(['train', '--help']); "
    code += "print({'torch', 'gensim', 'numba', 'pyspark', 'pandas'} & set(sys.modules))"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "--text-dims" in printed
    assert printed.endswith("set()\n")
