"""Kills training and prediction at 20 random points each: kills.py FOLDER CORPUS.

A point is a count of file operations, not a time, so a busy machine changes nothing. Each victim
is a fork of this process, which spares it the imports.
"""

import gc
import json
import os
import random
import signal
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

import hier_select
from hier_select.cli import main
from hier_select.runtime import examples
from hier_select.storage.folders import checkpoints

from ..models import explainer, recipe_for

KILLS = 20
root, corpus = Path(sys.argv[1]), sys.argv[2]
rng = random.Random(0)
torch.set_num_threads(1)


FILE_EVENTS = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod"}
events, fatal = 0, None


def on_event(name, arguments):
    global events
    if name in FILE_EVENTS and str(arguments[0]).startswith(str(root)):
        events += 1
        if events == fatal:
            os.kill(os.getpid(), signal.SIGKILL)


def counted(work):
    before = events
    work()
    return events - before


def killed(work, points):
    """Whether the work reached a point drawn from its first `points`, and died there."""
    global fatal
    point = rng.randint(1, points)
    if not (child := os.fork()):
        try:
            fatal = events + point
            work()
            os._exit(0)
        finally:
            os._exit(1)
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


sys.addaudithook(on_event)
train(root / "warm")
gc.freeze()  # Or each fork spends its time in a collection that copies every page.
points = counted(lambda: train(root / "unbroken"))
folder, kills, resumed = root / "run", 0, 0
while kills < KILLS:
    before = newest(folder)
    kills += killed(lambda folder=folder: train(folder), points // 2)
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

examples.BATCH_ROWS = 10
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
points = counted(lambda: main(list(map(str, words))))
whole, kills = [path.read_bytes() for path in outputs], 0
while kills < KILLS:
    kills += killed(lambda: main(list(map(str, words))), points)
    assert [path.read_bytes() for path in outputs] == whole
print(json.dumps({"kills": 2 * KILLS}))
