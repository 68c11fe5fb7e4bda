"""Imports, worker processes, threads, seeds, number types and file modes."""

import gc
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import torch
import transformers

import hier_select
from examples.generate_reviews import reviews
from hier_select.utils import processes as workers
from hier_select.utils.processes import forked_map

from .models import (
    KINDS,
    QUESTION_KINDS,
    QUESTIONS,
    ROOT,
    TEXTS,
    numbers,
    rows_for,
    tiny_encoder,
)

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks workers")
SLOW = {"sklearn", "pandas", "scipy", "huggingface_hub"}  # Prediction needs none of these.
HEAVY = {"torch", "transformers", "datasets"}


def imported_by(program, folder):
    program = f"import sys, hier_select, hier_select.cli as cli\n{program}\nprint(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", program], cwd=folder, text=True)
    return set(output.splitlines()[-1].split())


@pytest.mark.slow
def test_the_default_model_needs_no_heavy_library(corpus, tmp_path):
    training = f"""assert cli.main(["train", "--data.path", {str(corpus)!r}]) == 0
recipe = {{"model": {{"init_from": "out/model", "sentence_pooling": "adaptive"}}}}
hier_select.train(recipe | {{"training": {{"output_dir": "again"}}}}, {str(corpus)!r})
hier_select.cross_validate({{"training": {{"folds": 2}}}}, {str(corpus)!r})
hier_select.DocumentClassifier().fit(["good", "bad"], [1, 0]).predict(["good"])
assert cli.main(["export", "out/model", "exported"]) == 0"""
    assert not imported_by(training, tmp_path) & HEAVY
    predicting = f"""flags = ["--output", "a.csv", "--html", "a.html"]
assert cli.main(["predict", "out/model", {str(corpus)!r}, *flags]) == 0
assert hier_select.load("again")("The soup was awful.")["label"] == "neg"
assert hier_select.evaluate("out/model", {str(corpus)!r})["accuracy"] > 0.9"""
    assert not imported_by(predicting, tmp_path) & {*HEAVY, *SLOW}


@pytest.mark.slow
def test_once_its_encoder_is_cached_a_reader_trains_without_torch(corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("HIER_SELECT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("hier_select.frozen_encoder.FEWEST_CACHED_WEIGHTS", 1)
    model = {"reader": tiny_encoder("wordpiece", tmp_path / "encoder"), "freeze_encoder": True}
    recipe = {"data": {"path": str(corpus)}, "model": model}
    first = hier_select.train(recipe | {"training": {"output_dir": str(tmp_path / "first")}})
    program = f"""import hier_select.frozen_encoder as encoders
encoders.FEWEST_CACHED_WEIGHTS = 1
assert hier_select.train({recipe!r})["test_accuracy"] == {first["test_accuracy"]} > 0.8
assert hier_select.load("out/model")("The soup was awful.")["label"] == "neg"
"""
    assert not imported_by(program, tmp_path) & HEAVY


def test_the_default_folder_is_an_ordinary_hugging_face_model(stored, tmp_path):
    folder, model = str(stored("ngrams")), hier_select.load(stored("ngrams"))
    records = model(TEXTS)
    assert (
        not {"dropout", "hidden_size"}
        & json.loads((stored("ngrams") / "config.json").read_text()).keys()
    )
    assert transformers.pipeline("rationale-classification", model=folder)(TEXTS) == records
    assert transformers.pipeline("text-classification", model=folder)(TEXTS) == [
        {"label": r["label"], "score": pytest.approx(r["score"], abs=1e-5)} for r in records
    ]
    model.model.save_pretrained(tmp_path, max_shard_size=2000)
    model.tokenizer.save_pretrained(tmp_path)
    assert hier_select.predict(tmp_path, TEXTS) == records == model(TEXTS)
    model.model.config.set_label_values(["no", "yes"])
    assert model("The soup was awful.")["label"] == "no"


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("kind", [*KINDS, *QUESTION_KINDS])
def test_half_precision_predicts(kind, dtype):
    folder, rows = str(ROOT / "tests/fixtures/format-3" / kind), TEXTS[:4]
    rows = QUESTIONS[:4] if kind in QUESTION_KINDS else rows
    half = transformers.pipeline("rationale-classification", model=folder, dtype=dtype)
    options = {"all_sentences": kind != "paper"}  # Rounding may change a close selection.
    for found, wanted in zip(
        half(rows, **options), hier_select.load(folder)(rows, **options), strict=True
    ):
        assert numbers(found) == pytest.approx(numbers(wanted), abs=0.1, rel=0.02)


def test_an_ngram_model_stays_on_the_cpu(stored):
    folder = str(stored("ngrams"))
    pipeline = transformers.pipeline("rationale-classification", model=folder, device="meta")
    assert pipeline(TEXTS) == hier_select.load(folder, "cuda")(TEXTS)
    assert pipeline.model.device.type == "cpu"


@linux_only
def test_workers_keep_the_order_and_the_errors():
    assert list(forked_map(lambda number: number**2, range(30), 2)) == [n**2 for n in range(30)]
    with pytest.raises(ZeroDivisionError):
        list(forked_map(lambda number: 1 / (number - 20), range(30), 2))
    with pytest.raises(OSError, match="worker process was killed"):
        list(forked_map(lambda n: n == 20 and os.kill(os.getpid(), signal.SIGKILL), range(30), 2))


@linux_only
def test_workers_end_with_their_parent():
    program = """import os, time
from hier_select.utils.processes import forked_map
work = lambda n: n < 4 or print(os.getpid(), flush=True) or time.sleep(600)
list(forked_map(work, range(9), 2))"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        assert len({parent.stdout.readline() for _ in range(2)}) == 2
        parent.kill()
        assert parent.communicate(timeout=120)[0] == b""  # The workers hold the pipe open.


@pytest.mark.slow
@linux_only
def test_the_library_starts_processes_only_if_asked(stored, monkeypatch):
    texts, pools, in_pool = TEXTS * 250, [], workers._in_pool
    monkeypatch.setattr(workers, "_in_pool", lambda *a: pools.append(a[2]) or in_pool(*a))
    records = hier_select.predict(stored("ngrams"), texts)
    assert pools == []
    assert hier_select.predict(stored("ngrams"), texts, workers=2) == records
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)  # as in Celery
    assert hier_select.predict(stored("ngrams"), texts, workers=2) == records
    assert pools == [2]


@pytest.mark.slow
@linux_only
def test_the_train_command_gives_the_same_model_on_any_number_of_cores(tmp_path):
    pd.DataFrame(rows_for("ngrams_labels", 120, 0)).to_parquet(tmp_path / "rows.parquet")
    program = """import hier_select.cli as cli, hier_select.utils.processes as workers
import hier_select.linear.fit as fit, hier_select.runtime.examples as examples
fit._WORK_FOR_WORKERS, examples.BATCH_ROWS = 0, 10
pools, in_pool = [], workers._in_pool
workers._in_pool = lambda *a: pools.append(a[2]) or in_pool(*a)
for cores in (1, 2):
    workers.usable_cores = lambda: cores
    assert cli.main(["train", "--data.path=rows.parquet", f"--training.output_dir={cores}"]) == 0
    assert set(pools) == (set() if cores == 1 else {2, 3})  # Five folds get three processes.
pools.clear()
hier_select.train({"training": {"output_dir": "from Python"}}, "rows.parquet")
assert not pools"""
    imported_by(program, tmp_path)
    one, two = ((tmp_path / name / "model.safetensors").read_bytes() for name in "12")
    assert one == two


def test_other_ranks_wait_for_the_main_one_on_a_group_without_the_usual_timeout(monkeypatch):
    sent = []

    def receive(message, group):
        sent.append(group)
        message[0] = "result"

    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 1)
    monkeypatch.setattr(torch.distributed, "new_group", lambda timeout: timeout)
    monkeypatch.setattr(torch.distributed, "broadcast_object_list", receive)
    assert workers.on_main_rank(lambda: "not run here") == "result"
    assert sent[0].days >= 7


def test_cores_are_counted_as_the_container_allows(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)  # It reads the cgroup's quota.
    for limit, cores in (("", 3), ("2", 2), ("8", 3)):
        monkeypatch.setenv("OMP_NUM_THREADS", limit)
        assert workers.usable_cores() == cores


def test_prediction_leaves_the_garbage_collector_alone(stored):
    seen = []

    def rows():
        for text in TEXTS:
            seen.append(gc.isenabled())
            yield text

    hier_select.predict(stored("ngrams"), rows())
    assert seen == [True] * len(TEXTS)


@pytest.mark.slow
def test_threads_train_the_same_model_for_the_same_seed(tmp_path):
    def weights(name):
        hier_select.train({"training": {"output_dir": tmp_path / name}}, reviews(400, 0))
        return (tmp_path / name / "model.safetensors").read_bytes()

    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(weights, "abc")) == {weights("alone")}


@pytest.mark.parametrize("key", ["seed", "data_seed"])
@pytest.mark.parametrize("seed", [-1, 2**32])
def test_a_seed_out_of_range(refusal, key, seed):
    assert f"training.{key} cannot be" in refusal("train", f"--training.{key}={seed}")


def test_the_largest_seed_trains(tmp_path):
    training = {"output_dir": tmp_path, "seed": 2**32 - 1}
    assert hier_select.train({"training": training}, reviews(60, 0))["validation_accuracy"] > 0.7


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o664])
def test_an_output_keeps_its_mode(stored, corpus, tmp_path, cli, mode):
    output = tmp_path / "a.jsonl"
    output.touch()
    output.chmod(mode)
    cli("predict", stored("ngrams"), corpus, "--output", output)
    assert (output.stat().st_mode & 0o777, len(output.read_text().splitlines())) == (mode, 41)


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("model", [{}, {"encoder": "gru"}])
def test_no_scratch_file_is_open_when_its_folder_is_removed(tmp_path, monkeypatch, model):
    """Windows cannot delete a file that is open or mapped, so users' text would stay."""
    in_use, rmtree = [], shutil.rmtree

    def checked(path, **options):
        if str(path).endswith(".rows"):
            names = [os.path.realpath(f"/proc/self/fd/{n}") for n in os.listdir("/proc/self/fd")]
            in_use.append(".rows" in "".join(names) + Path("/proc/self/maps").read_text())
        rmtree(path, **options)

    monkeypatch.setattr(shutil, "rmtree", checked)
    training = {"output_dir": tmp_path} | ({"max_steps": 1} if model else {})
    hier_select.train({"model": model, "training": training}, reviews(40, 0))
    assert (in_use, (tmp_path / ".rows").exists()) == ([False], False)
