from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from tests.workflows.jobs import KEYS, run, saved
from xmf_spark.synthetic.world import SCHEMAS, World


@pytest.fixture(scope="session")
def world():
    return World("small", seed=3)


@pytest.fixture(scope="session")
def tables(world):
    return {name: world.table(name) for name in SCHEMAS}


@pytest.fixture(scope="session")
def files(tables, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    for name, table in tables.items():
        pq.write_table(table, folder / f"{name}.parquet")
    return {name: str(folder / f"{name}.parquet") for name in tables}


@pytest.fixture(scope="session")
def trained(spark, tables, files, tmp_path_factory):
    """All domains, trained without any rating of a fifth of the users who post."""
    folder = tmp_path_factory.mktemp("trained")
    ratings = tables["ratings"].to_pandas()[[*KEYS, "rating"]]
    is_new = ratings.user_id.isin(tables["accounts"]["user_id"].to_pylist()[::5])
    inputs = {name: files[name] for name in ("posts", "accounts", "items")}
    inputs["ratings"] = saved(ratings[~is_new], folder / "ratings.parquet")
    summary = run("train", folder, domain="all", store=folder / "store", **inputs)
    return SimpleNamespace(
        store=folder / "store",
        inputs=inputs,
        summary=summary,
        seen=ratings[~is_new],
        unseen=ratings[is_new & (ratings.domain == "movie")],
    )
