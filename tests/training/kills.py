"""Kills training and prediction at 20 random moments each: kills.py FOLDER CORPUS.

Each victim is a fork of this process, so the moments fall in the work and not in the imports.
"""

import gc
import json
import os
import random
import signal
import sys
import time
from pathlib import Path

import torch
from safetensors.torch import load_file

import hier_select
from hier_select.cli import main
from hier_select.documents import inference
from hier_select.training.trainer import checkpoints

from ..models import explainer, recipe_for

KILLS = 20
root, corpus = Path(sys.argv[1]), sys.argv[2]
rng = random.Random(0)
torch.set_num_threads(1)


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def killed(work, seconds):
    if not (child := os.fork()):
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    time.sleep(rng.uniform(0, seconds))
    os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def train(folder):
    steps = {
        "eval_strategy": "steps",
        "eval_steps": 3,
        "early_stopping_patience": None,
        "use_cpu": True,
    }
    recipe = recipe_for("gru", folder, num_train_epochs=3, resume_from_checkpoint="true", **steps)
    hier_select.train({**recipe, "data": {"path": corpus, "max_train_samples": 100}})


def newest(folder):
    return max(
        (int(path.name.removeprefix("checkpoint-")) for path in checkpoints(folder)), default=0
    )


def assert_as_unbroken(folder):
    """The last step's weights too, since the best may come from before any kill."""
    found, wanted = (
        [load_file(path / "model.safetensors") for path in (run, checkpoints(run)[-1])]
        for run in (folder, root / "unbroken")
    )
    torch.testing.assert_close(found, wanted, atol=0, rtol=0)


train(root / "warm")
gc.freeze()  # Or each fork spends its time in a collection that copies every page.
seconds = timed(lambda: train(root / "unbroken"))
folder, kills, resumed = root / "run", 0, 0
while kills < KILLS:
    before = newest(folder)
    kills += killed(lambda folder=folder: train(folder), seconds)
    assert newest(folder) >= before
    resumed += before > 0
    for checkpoint in checkpoints(folder):
        assert explainer(checkpoint)("The soup was awful.")["rationale"]
    if (folder / "config.json").exists():
        assert_as_unbroken(folder)
        folder = folder.with_name(folder.name + "+")
train(folder)
assert_as_unbroken(folder)
assert resumed

inference.BATCH_ROWS = 10
outputs = [root / "out.jsonl", root / "out.html"]
words = [
    "predict",
    root / "unbroken",
    corpus,
    "--split",
    "train",
    "--output",
    outputs[0],
    "--html",
    outputs[1],
]
main(list(map(str, words)))
seconds = timed(lambda: main(list(map(str, words))))
whole, kills = [path.read_bytes() for path in outputs], 0
while kills < KILLS:
    kills += killed(lambda: main(list(map(str, words))), seconds)
    assert [path.read_bytes() for path in outputs] == whole
print(json.dumps({"kills": 2 * KILLS}))
