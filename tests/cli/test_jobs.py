import json
from pathlib import Path

import pandas as pd


def next_command(printed):
    return printed.splitlines()[-1].removeprefix("Next: xmf ")


def write_ratings(path):
    rows = [(f"me{u}", f"mine{i}", 1 + u * i % 5) for u in range(9) for i in range(9) if u != i]
    pd.DataFrame(rows, columns=["user_id", "item_id", "rating"]).to_csv(path, index=False)


def test_the_sample_serves_until_the_user_names_their_own_data(xmf, spark):
    status, printed = xmf("train --domain movie --summary run.json")
    assert status == 0, printed
    assert "synthetic sample" in printed
    assert "validation RMSE" in printed
    summary = json.loads(Path("run.json").read_text())
    assert summary["version"] in printed
    assert {"read", "tokenize", "encode", "solve"} <= set(summary["seconds"])
    assert summary["rows"]["posts"]["read"] == 45_000

    assert xmf(next_command(printed))[0] == 0
    # Those who rated only music or books are known too.
    raters = pd.read_parquet("xmf-sample/data/ratings").user_id
    posters = pd.read_parquet("xmf-sample/data/accounts").user_id
    assert set(pd.read_parquet("xmf-sample/scores").user_id) == {*raters, *posters}
    assert sorted(path.name for path in Path().iterdir()) == ["run.json", "xmf-sample"]

    write_ratings("ratings.csv")
    status, printed = xmf("score --pairs ratings.csv")
    assert status == 2
    assert "--store" in printed

    status, printed = xmf("train --domain movie --ratings ratings.csv")
    assert status == 0, printed
    assert "sample" not in printed
    assert xmf(next_command(printed))[0] == 0
    assert set(pd.read_parquet("xmf-scores").item_id) == {f"mine{i}" for i in range(9)}
    assert spark.range(3).count() == 3


def test_the_next_command_carries_the_config_and_the_store(xmf, spark):
    write_ratings("ratings.csv")
    Path("my conf.toml").write_text('ratings = "ratings.csv"\ndomain = "games"')
    status, printed = xmf("train --config 'my conf.toml' --store models")
    assert status == 0, printed
    assert next_command(printed) == "score --top-k 10 --store models --config 'my conf.toml'"
    # The config's tables are for training, so scoring does not miss them.
    Path("ratings.csv").unlink()
    assert xmf(next_command(printed))[0] == 0
    assert set(pd.read_parquet("xmf-scores").domain) == {"games"}
