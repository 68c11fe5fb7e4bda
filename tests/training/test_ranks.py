import json
import os
import socket
import subprocess
import sys

import pytest

import hier_select

from ..models import ROOT, dataset_for

pytestmark = pytest.mark.slow


def test_two_processes(tmp_path, corpus, cli):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--master-addr",
        "127.0.0.1",
    ]
    command = [*launch, "--master-port", str(port), "-m", "tests.training.ranks", tmp_path, corpus]
    loopback = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | loopback, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))

    assert (first["world"], first["prepared"], second["prepared"]) == (2, 1, 0)
    assert first["weights"] == second["weights"]  # the temperature is among them
    assert not set(first["noise"]) & set(second["noise"])
    assert set(second["sentences"]) == {1} != set(first["sentences"])
    alone = hier_select.evaluate(tmp_path / "model", dataset_for("gru"))
    assert alone["rows"] == 41
    assert (first["metrics"]["test_accuracy"], first["metrics"]["test_macro_f1"]) == (
        alone["accuracy"],
        alone["macro_f1"],
    )

    sharded = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    single = cli("predict", tmp_path / "model", corpus)
    assert [record["id"] for record in sharded] == [record["id"] for record in single]
    assert [record["score"] for record in sharded] == pytest.approx(
        [record["score"] for record in single], abs=1e-5
    )
    assert json.loads(done.stdout)["rows"] == 41
    assert (tmp_path / "mixture/config.json").exists()  # Its context GRU gets no gradient.
    assert hier_select.evaluate(tmp_path / "ngrams", dataset_for("gru"))["accuracy"] > 0.7
