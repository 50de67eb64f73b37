import gc
import os
import subprocess
import sys

import pytest
from pyspark.errors import PythonException
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from tests.examples import examples
from tests.workflows.jobs import run, saved, scores
from xmf_spark.distributed.scoring import LOOKUP_ROWS
from xmf_spark.errors import InputError
from xmf_spark.ml import XMF, XMFModel, scratch
from xmf_spark.ml.frames import id_as_text, id_from_text


def predictions(model, pairs):
    return sorted((row.user, row.item, row.prediction) for row in model.transform(pairs).collect())


def test_transform_keeps_every_row_and_column(spark, model):
    pairs = [(0, 100), (0, 100), (1, 100), (40, 100), (41, 100), (7, 999), (99, 100), (None, None)]
    rows = [(*pair, Vectors.dense(n), {"n": n}) for n, pair in enumerate(pairs)]
    frame = spark.createDataFrame(rows, ["user", "item", "features", "a.b"]).coalesce(1)
    scored = model.transform(frame, {model.basisCol: "basis", model.sdCol: "sd"})
    assert scored.schema.fields[:4] == frame.schema.fields
    result = scored.collect()
    assert [tuple(row[:4]) for row in result] == rows
    assert all(1.5 <= row.prediction <= 5 and row.sd > 0 for row in result)
    assert [row.basis for row in result[3:]] == ["posts", "posts", "ratings+posts", "none", "none"]
    assert result[0].prediction > 4 > 2.5 > result[2].prediction
    # These two have rated nothing, so only their posts tell them apart.
    assert result[3].prediction > result[4].prediction + 1


def test_an_integer_id_is_the_id_that_its_text_is(spark, model):
    pairs = spark.sql("values (3Y, 101L), (-3Y, 9007199254740993L), (null, 102L) t(user, item)")
    texts = pairs.select(*(pairs[name].cast("string") for name in pairs.columns))
    found, wanted = ([row[2] for row in model.transform(own).collect()] for own in (pairs, texts))
    assert found == wanted
    assert len(set(found)) == 3


def test_lists_have_the_shape_of_als_and_the_types_of_the_ids(spark, site, model):
    everyone = model.recommendForAllUsers(2)
    assert everyone.dtypes == [
        ("user", "int"),
        ("recommendations", "array<struct<item:bigint,rating:float>>"),
    ]
    lists = dict(everyone.collect())
    assert set(lists) == set(range(44))
    assert all(first.rating >= second.rating for first, second in lists.values())
    listed = {(user, entry.item) for user, entries in lists.items() for entry in entries}
    assert not listed & set(zip(site.rows.user, site.rows["item"], strict=True))

    asked = spark.createDataFrame([(3.0,), (3.0,), (77.5,), (None,)], ["user"])
    subset = sorted(model.recommendForUserSubset(asked, 2).collect())
    assert [(row.user, len(row.recommendations)) for row in subset] == [(3.0, 2), (77.5, 2)]
    assert subset[0].recommendations == lists[3]


def test_rows_keep_their_own_predictions_across_blocks(spark, model):
    rows = spark.range(LOOKUP_ROWS + 60_001, numPartitions=1)
    pairs = rows.select((rows.id % 7).alias("user"), (100 + rows.id % 11).alias("item"))
    counts = model.transform(pairs).groupBy("user", "item", "prediction").count().collect()
    assert (len(counts), sum(row["count"] for row in counts)) == (77, LOOKUP_ROWS + 60_001)


def test_ids_of_any_type_come_back_as_they_were(spark):
    values = "'007'", "-7Y", "9007199254740993L", "3D", "0.1F", "1e30D", "12.50BD", "3.00BD", "true"
    values += "date'2024-03-01'", "timestamp'2024-03-01 01:02:03.5'", "x'00ff'", "struct(1, 'a')"
    frame = spark.sql("select " + ", ".join(f"{value} c{n}" for n, value in enumerate(values)))
    texts = [id_as_text(F.col(field.name), field.dataType) for field in frame.schema]
    back = map(id_from_text, texts, (field.dataType for field in frame.schema), strict=False)
    assert tuple(frame.select(*back).first()) == tuple(frame.first())
    seven = id_from_text(F.lit("007"), frame.schema[1].dataType)
    assert tuple(frame.select(texts[0], texts[3], texts[7], seven).first()) == (
        "007",
        "3",
        "3",
        None,
    )


def test_the_api_and_the_jobs_give_the_same_predictions(site, model, tmp_path):
    files = {
        "ratings": saved(site.rows, tmp_path / "ratings.parquet"),
        "posts": saved(site.post_rows, tmp_path / "posts.parquet"),
    }
    common = {"store": tmp_path / "store", "domain": "movie"}
    run("train", tmp_path, model="mf", rank=5, sweeps=6, seed=4, **files, **common)
    job = scores(tmp_path, pairs=files["ratings"], **common)
    expected = sorted(zip(job.user_id.map(int), job.item_id.map(int), job.prediction, strict=True))
    assert predictions(model, site.ratings) == expected

    names = {"store": common["store"]}
    exec(examples("python.md", "python")[1], names)
    common["store"].rename(tmp_path / "gone")
    assert predictions(names["model"], site.ratings) == expected
    assert {row.user_id for row in names["lists"].collect()} == set(map(str, range(44)))


def test_domains_accounts_follows_and_titles_come_as_dataframes(spark, site):
    movies = site.ratings.withColumn("domain", F.lit("movie"))
    books = movies.withColumns({"domain": F.lit("book"), "rating": 6 - F.col("rating")})
    social = F.concat(F.lit("@"), "user")
    model = XMF(
        model="trustmf",
        rank=4,
        maxIter=4,
        posts=site.posts.select(social.alias("uid"), "text"),
        accounts=site.posts.select("user", social.alias("social_id")),
        follows=spark.createDataFrame([("@0", "@2"), ("@1", "@3")], ["follower", "followee"]),
        items=movies.select("item", F.concat(F.lit("No. "), "item").alias("title")),
    ).fit(movies.union(books))
    assert model.summary["rows"]["follows"]["kept"] == 2
    assert model.summary["metrics"]["book"]["raters_with_posts"] == 40

    lists = model.recommendForAllUsers(1).collect()
    assert len({(row.domain, row.user) for row in lists}) == 88
    assert all(entry.title == f"No. {entry.item}" for row in lists for entry in row[2])
    # A lazy result outlives the model.
    scored = model.transform(movies.union(books).coalesce(1).orderBy("user", "item"))
    stray = model.transform(movies.withColumn("domain", F.lit("music")))
    del model
    gc.collect()
    rows = scored.toPandas()
    assert rows.rating.corr(rows.prediction) > 0.8
    with pytest.raises(PythonException, match='domain "music"'):
        stray.collect()
    assert spark.conf.getAll == site.conf_before_any_fit


def test_a_saved_model_loads_and_can_be_saved_over_itself(site, model, tmp_path):
    path = str(tmp_path / "my model")
    model.save(path)
    with pytest.raises(FileExistsError, match="overwrite"):
        model.save(path)
    XMFModel.load(path).setPredictionCol("stars").write().overwrite().save(path)
    loaded = XMFModel.load(path)
    assert (loaded.uid, loaded.getPredictionCol()) == (model.uid, "stars")
    assert loaded.recommendForAllUsers(1).schema == model.recommendForAllUsers(1).schema
    loaded.setPredictionCol("prediction")
    assert predictions(loaded, site.ratings) == predictions(model, site.ratings)

    files = [file for file in tmp_path.glob("*/data/**/*") if file.is_file()]
    assert {file.suffix for file in files} == {".json", ".parquet", ".safetensors"}
    files[-1].write_bytes(files[-1].read_bytes()[:-1] + b"?")
    with pytest.raises(InputError, match="damaged"):
        XMFModel.load(path)


def test_the_manuals_examples_run_and_embed_the_same_posts_once(site, tmp_path, monkeypatch):
    embedded, embed_posts = [], scratch.embed_posts
    monkeypatch.setattr(scratch, "embed_posts", lambda *a: embedded.append(1) or embed_posts(*a))
    monkeypatch.chdir(tmp_path)
    posts = site.posts.withColumn("text", F.concat("text", F.lit(" today")))
    names = {"ratings": site.ratings, "posts": posts, "path": str(tmp_path / "search")}

    exec(examples("python.md", "python")[0], names)
    assert max(names["best"].avgMetrics) < site.rows.rating.std() / 2
    assert sorted(names["predictions"].collect()) == sorted(
        names["best"].transform(site.ratings).collect()
    )

    (diff,) = examples("python.md", "diff")
    exec("\n".join(line[1:] for line in diff.splitlines() if line[0] != "-"), names)
    assert [row.user for row in names["few"].collect()] == [0]
    assert len(embedded) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["search"]


def test_posts_that_have_changed_are_embedded_again(spark, site, tmp_path):
    def users(posts):
        saved(posts, tmp_path / "posts.parquet")
        spark.catalog.refreshByPath(str(tmp_path))
        return xmf.fit(site.ratings).summary["metrics"]["default"]["users"]

    frame = spark.read.parquet(str(saved(site.post_rows, tmp_path / "posts.parquet").parent))
    xmf = XMF(model="mf", rank=4, maxIter=2, seed=4, posts=frame)
    assert users(site.post_rows) == 44
    assert users(site.post_rows[:-1]) == 43


LITTERER = """
import os, sys, threading, types
from xmf_spark.ml.scratch import scratch_of
spark = types.SimpleNamespace(conf={}, sparkContext=types.SimpleNamespace(master="local[2]"))
fit = threading.Thread(target=lambda: scratch_of(spark).new_path().write_text("a model"))
fit.start(), fit.join()
folder = scratch_of(spark).folder
print(oct(folder.stat().st_mode), len(os.listdir(folder.parent)))
"""


def test_working_files_are_private_and_go_with_the_process(tmp_path):
    (tmp_path / f"xmf-run-{'0' * 32}" / "left by a killed process").mkdir(parents=True)
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", LITTERER], env=environment, text=True)
    assert printed.split() == ["0o40700", "2"]
    assert not list(tmp_path.iterdir())
