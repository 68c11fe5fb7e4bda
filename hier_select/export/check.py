"""Compares an exported package with its model, on made-up rows."""

import json
import random
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from ..api import predict
from ..model import Model
from ..utils.errors import InputError

TOLERANCE = 1e-4
INT8_TOLERANCE = 0.25  # Rounding moves a probability by hundredths. A broken graph moves it more.
_ROWS = 24
_COMMON_TOKENS = 3000
_UNUSUAL_TEXTS = [" ", "Zzyzx?! Ünïcode, 很好。<br />And no stop", "word " * 700]
_UNUSUAL_TEXTS += ["On 8 May 2014, Acme Inc. of Ohio paid $1,200 for 30 days and 4 rooms."]
# It runs in a process of its own, in which importing torch or this library fails.
_PROGRAM = """import importlib, json, sys
sys.modules.update(torch=None, transformers=None, hier_select=None, scipy=None)
model = importlib.import_module(sys.argv[1]).load()
json.dump(model.predict(json.load(sys.stdin)), sys.stdout)"""


def _made_up_bags(model: Any) -> list[Any]:
    random_numbers = np.random.default_rng(0)
    scaled = getattr(model, "members", [model])[0]
    centre, spread = scaled.centre.numpy(), scaled.spread.numpy()
    sizes = [(1 + row**2 // 8, len(centre)) for row in range(_ROWS)]
    return [(centre + spread * random_numbers.normal(size=size)).tolist() for size in sizes]


def _made_up_documents(model: Model) -> list[Any]:
    rng, config, vocabulary = random.Random(0), model.config, model.encoder.vocabulary
    tokens = sorted(vocabulary, key=vocabulary.__getitem__)
    words = [token for token in tokens if token.isalpha()][:_COMMON_TOKENS] or ["word"]

    def sentence() -> str:
        return " ".join(rng.choices(words, k=rng.randint(2, 25))).capitalize() + "."

    texts = [" ".join(sentence() for _ in range(1 + row)) for row in range(_ROWS)] + _UNUSUAL_TEXTS
    rows = [
        {**dict.fromkeys(config.text_column, ""), config.text_column[0]: text} for text in texts
    ]
    if config.query_column:
        for row in rows:
            row["query"] = rng.choice(config.questions or [sentence()])
    return rows


def _selection(record: dict[str, Any]) -> list[int]:
    return record["selected"] if "selected" in record else [e["index"] for e in record["rationale"]]


def _difference(ours: dict[str, Any], theirs: dict[str, Any]) -> float:
    if ours.get("fields") != theirs.get("fields"):
        return np.inf
    if ours["label"] is None:  # The model has only fields.
        return 0.0
    if not ours["probabilities"]:  # A regression's value has units.
        return abs(ours["label"] - theirs["label"]) / max(abs(ours["label"]), 1)
    return max(abs(p - theirs["probabilities"][name]) for name, p in ours["probabilities"].items())


def check_export(loaded: Any, root: Path, name: str, int8: bool) -> dict[str, Any]:
    """Returns the figures, or refuses a package that does not answer as the model does."""
    rows = _made_up_documents(loaded) if isinstance(loaded, Model) else _made_up_bags(loaded)
    command = [sys.executable, "-B", "-c", _PROGRAM, name]
    done = subprocess.run(command, input=json.dumps(rows), cwd=root, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"The exported package fails, so it was not kept: {done.stderr[-1000:]}")
    # `predict` would warn that made-up documents are unlike the training rows.
    records: Any = loaded(rows) if isinstance(loaded, Model) else predict(loaded, rows)
    pairs = list(zip(records, json.loads(done.stdout), strict=True))
    # Rounding can break a near tie the other way, and the answer may then rightly differ.
    alike = [pair for pair in pairs if _selection(pair[0]) == _selection(pair[1])]
    largest = float(np.max([_difference(*pair) for pair in alike], initial=0))
    fewest_alike = len(pairs) * (0.25 if int8 else 0.75)
    if len(alike) < fewest_alike or not largest <= (INT8_TOLERANCE if int8 else TOLERANCE):
        raise InputError(
            f"The exported package answers otherwise than the model, so it was not kept. Of "
            f"{len(pairs)} made-up rows, {len(alike)} have the same rationale, and their "
            f"probabilities differ by up to {largest:.2g}."
        )
    return {"checked_rows": len(pairs), "same_rationale": len(alike), "largest_difference": largest}
