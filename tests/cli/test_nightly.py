"""docs/nightly.md, followed to the letter."""

import re
import subprocess
from pathlib import Path

import pandas as pd

from tests.examples import examples

POSTS = [
    "今天看了一部科幻电影，太空飞船很漂亮",
    "花园里的玫瑰开了，下午喝茶",
    "Rockets and robots again",
]


def export(users):
    rows = [
        f"member{user},film{item},{1 + (user + item * item) % 5},2024/3/{1 + item}"
        for user in range(users)
        for item in range(14)
        if (user + item) % 3
    ]
    header = "User ID,movieId,Stars,Date"
    Path("export/ratings.csv").write_text("\r\n".join([header, *rows, rows[0]]))
    return {tuple(row.split(",")[:2]) for row in rows}


def crawl(day, users):
    posts = {"uid": [f"member{n}" for n in users], "content": [POSTS[n % 3] for n in users]}
    pd.DataFrame(posts).to_json(f"crawler/{day}.jsonl", orient="records", lines=True)


def test_the_walk_from_a_raw_export_to_the_second_nights_lists(xmf, spark):
    def follow(commands):
        results = [xmf(line.removeprefix("xmf ")) for line in commands.splitlines()]
        assert {status for status, _ in results} == {0}, results
        return pd.read_parquet("lists"), "".join(printed for _, printed in results)

    for folder in ("conf", "export", "crawler"):
        Path(folder).mkdir()
    Path("conf/xmf.toml").write_text(*examples("nightly.md", "toml"))
    first_night, second_night = examples("nightly.md", "sh")

    export(users=18)
    crawl("monday", range(20))
    lists, printed = follow(first_night)
    assert printed.count("Kept 168 of 169 ratings rows (duplicate: 1).") == 2
    assert set(lists.user_id) == {f"member{n}" for n in range(20)}

    rated = export(users=20)
    assert rated & set(zip(lists.user_id, lists.item_id, strict=True))
    crawl("tuesday", range(15, 22))
    lists, printed = follow(second_night)
    assert set(lists.user_id) == {f"member{n}" for n in range(22)}
    assert not rated & set(zip(lists.user_id, lists.item_id, strict=True))
    assert re.findall("movie +(current|not current)", printed) == ["current", "not current"]
    assert "Warning" not in printed


def test_the_schedules_run_the_walks_commands_and_score_after_a_held_model(tmp_path):
    walk = examples("nightly.md", "sh")[1].splitlines()[:2]
    (dag,) = examples("nightly.md", "python")
    compile(dag, "dag.py", "exec")
    assert re.findall(r'"\.venv/bin/(.*)"', dag) == walk

    held = tmp_path / ".venv/bin/xmf"
    held.parent.mkdir(parents=True)
    held.write_text('#!/bin/sh\necho xmf "$@"\nexit 3\n')
    held.chmod(0o755)
    (line,) = examples("nightly.md", "crontab")
    subprocess.run(
        ["sh", "-c", line.split(maxsplit=5)[5].replace("/srv/recommender", ".")], cwd=tmp_path
    )
    logged = [(tmp_path / f"{job}.log").read_text().strip() for job in ("train", "score")]
    assert logged == ["xmf train", walk[1]]
