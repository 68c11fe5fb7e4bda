"""The examples of docs/serving.md, on two local workers. A missing engine's tests are skipped."""

import json
import os
import re
import subprocess
import sys
from importlib.util import find_spec

import pandas as pd
import pytest

import hier_select
from examples.generate_reviews import reviews
from hier_select.export.command import export

from .models import manual
from .test_export import assert_same

pytestmark = pytest.mark.slow

SHARED, RAY, SPARK = re.findall(
    r"^```python\n(.*?)^```", manual("serving.md", "Ray and Spark"), re.M | re.S
)
# Two of Ray's three CPUs hold the model, and one reads and writes.
START = {
    "ray": """import ray
local = {"_node_ip_address": "127.0.0.1", "include_dashboard": False}
ray.init("local", num_cpus=3, num_gpus=0, runtime_env=environment, **local)""",
    "pyspark": """from pyspark.sql import SparkSession
builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False)
spark = builder.config("spark.sql.files.maxPartitionBytes", 4000).getOrCreate()""",
}
# Only the driver has the package on its path, so the workers get it from the engine.
EXPORTED = """import sys; sys.path.insert(0, "review-model")
import review_model
model, environment = review_model.load(threads=1), {"py_modules": [review_model]}"""
# Each batch notes its process, and a mark that stays on that process's copy of the model.
MARKING = """import os, uuid
plain_answers = answers
def answers(model, rows):
    mark = vars(model).setdefault("_mark", uuid.uuid4().hex)
    return plain_answers(model, rows).assign(process=os.getpid(), mark=mark)"""


@pytest.mark.parametrize("engine", ["ray", "pyspark"])
@pytest.mark.parametrize(("kind", "is_export"), [("ngrams", False), ("gru", False), ("gru", True)])
def test_two_workers_give_one_processes_records(engine, kind, is_export, stored, tmp_path):
    if not find_spec(engine):
        pytest.skip(f"{engine} is not installed")
    frame = pd.DataFrame(reviews(3000, 5))[["text"]].rename_axis("id").reset_index()
    frame.to_parquet(tmp_path / "reviews.parquet", row_group_size=300)
    parts = [SHARED.replace('"out/reviews"', repr(str(stored(kind)))), "environment = None"]
    if is_export:
        export(str(stored(kind)), str(tmp_path / "review-model"), "review_model", int8=False)
        zipping = ["-m", "zipfile", "-c", "review_model.zip", "review-model/review_model"]
        subprocess.run([sys.executable, *zipping], cwd=tmp_path, check=True)
        parts.append(EXPORTED)
    parts += [MARKING, START[engine]]
    if is_export and engine == "pyspark":
        parts.append('spark.sparkContext.addPyFile("review_model.zip")')
    marked_spark = SPARK.replace("record string", "record string, process long, mark string")
    in_blocks = RAY.replace('"reviews.parquet")', '"reviews.parquet").repartition(6)')
    parts.append(in_blocks if engine == "ray" else marked_spark)
    local = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    environment = os.environ | local | {"RAY_USAGE_STATS_ENABLED": "0"}
    program = "\n".join(parts)
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)

    found = pd.read_parquet(tmp_path / "answers").sort_values("id")
    assert_same(list(map(json.loads, found["record"])), hier_select.predict(stored(kind), frame))
    assert found["process"].nunique() == found["mark"].nunique() >= 2
