import json
import os
import resource
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

import hier_select
from examples.generate_reviews import reviews, write_csv
from hier_select import InputError
from hier_select.training.neural.trainer import Schedule

from ..models import ROOT, dataset_for, recipe_for, train_kind

pytestmark = pytest.mark.slow


def test_kills_lose_nothing_and_resuming_gives_the_same_weights(tmp_path, corpus):
    command = [sys.executable, "-m", "tests.training.kills", tmp_path, corpus]
    plain = {
        "OMP_NUM_THREADS": "1",
        "TOKENIZERS_PARALLELISM": "false",
        "CUDA_VISIBLE_DEVICES": "",
    }  # safe to fork
    done = subprocess.run(command, cwd=ROOT, env=os.environ | plain, capture_output=True, text=True)
    assert done.stdout.endswith('{"kills": 40}\n'), done.stderr[-3000:]


def interrupt_at(monkeypatch, wanted):
    calls = iter(range(10**6))

    def step_end(self, *arguments, **others):
        if next(calls) == wanted:
            raise KeyboardInterrupt

    monkeypatch.setattr(Schedule, "on_step_end", step_end)


@pytest.mark.parametrize(("kind", "step"), [("adaptive", 40), ("ngrams_tuned_reader", 25)])
def test_an_interrupted_run_must_be_resumed_or_replaced(trained, tmp_path, monkeypatch, kind, step):
    unbroken = trained(kind)
    interrupt_at(monkeypatch, step)
    with pytest.raises(KeyboardInterrupt):
        train_kind(kind, tmp_path, unbroken.parent)
    with pytest.raises(InputError, match="unfinished run"):
        train_kind(kind, tmp_path, unbroken.parent)
    with pytest.raises(InputError, match="rows are not those"):
        hier_select.train(
            recipe_for(kind, tmp_path, unbroken.parent, resume_from_checkpoint="true"),
            dataset_for(kind, 299),
        )
    train_kind(kind, tmp_path, unbroken.parent, resume_from_checkpoint="true")
    torch.testing.assert_close(
        *(load_file(path / "model.safetensors") for path in (tmp_path, unbroken))
    )


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained("gru"), tmp_path / "model")


def test_a_finished_model_is_not_overwritten_unasked(copy, corpus, refusal):
    assert "overwrite_output_dir" in refusal(
        "train", "--data.path", corpus, "--training.output_dir", copy
    )


@pytest.fixture
def full_disk():
    """No file can grow past 6 kB."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def run(work):
        resource.setrlimit(resource.RLIMIT_FSIZE, (6000, limits[1]))
        try:
            return work()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    return run


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.parquet"])
def test_a_full_disk_leaves_the_earlier_output(trained, corpus, tmp_path, refusal, full_disk, name):
    model = trained("gru")
    (tmp_path / name).write_text("earlier")
    assert "too large" in full_disk(
        lambda: refusal("predict", model, corpus, "--output", tmp_path / name)
    )
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "earlier")]


@pytest.mark.parametrize("command", ["train", "bags train"])
def test_a_full_disk_leaves_the_earlier_model(copy, corpus, refusal, full_disk, tmp_path, command):
    (tmp_path / "bags.csv").write_text("bag,label,x\na,0,1\nb,1,2\n")
    before = (copy / "model.safetensors").read_bytes()
    data = corpus if command == "train" else tmp_path / "bags.csv"
    words = [
        *command.split(),
        "--data.path",
        data,
        "--training.output_dir",
        copy,
        "--training.overwrite_output_dir",
    ]
    cause = "too large" if command == "train" else "Is the disk full?"
    assert cause in full_disk(lambda: refusal(*words))
    assert (copy / "model.safetensors").read_bytes() == before
    assert (copy / "config.json").exists()


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def drop_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["head.bias"]
    save_file(weights, folder / "model.safetensors")


def only_a_pickle(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: edit_config(folder, format_version=99), "Upgrade hier_select"),
        (lambda folder: edit_config(folder, hidden_size=7), "damaged"),
        (lambda folder: edit_config(folder, hidden_size="wide"), "damaged"),
        (lambda folder: edit_config(folder, model_type="bert"), "type 'bert'"),
        (lambda folder: (folder / "config.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "config.json").write_text("[]"), "damaged"),
        (lambda folder: (folder / "config.json").unlink(), "checkpoint-"),
        (lambda folder: os.truncate(folder / "model.safetensors", 500), "damaged"),
        (lambda folder: os.truncate(folder / "tokenizer.json", 500), "tokenizer files"),
        (lambda folder: (folder / "tokenizer_config.json").unlink(), "tokenizer files"),
        (drop_a_weight, "head.bias"),
        (only_a_pickle, "model.safetensors"),
    ],
)
def test_a_damaged_folder(copy, corpus, refusal, damage, message):
    damage(copy)
    assert message in refusal("predict", copy, corpus)


def test_code_in_a_model_folder_is_never_run(trained, corpus, tmp_path, cli):
    folder = shutil.copytree(trained("wordpiece"), tmp_path / "model")
    (folder / "evil.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    remote = {
        "auto_map": {"AutoModel": "evil.Model", "AutoConfig": "evil.Config"},
        "trust_remote_code": True,
    }
    edit_config(
        folder,
        backbone=json.loads((folder / "config.json").read_text())["backbone"] | remote,
        **remote,
    )
    assert len(cli("predict", folder, corpus)) == 41
    assert not (tmp_path / "ran").exists()


def test_an_edited_file_is_read_afresh(trained, tmp_path, cli):
    rows = reviews(3, 0)
    path = write_csv(tmp_path / "a.csv", rows)
    first, stamp = cli("predict", trained("gru"), path), path.stat().st_mtime_ns
    write_csv(path, rows[::-1])
    os.utime(path, ns=(stamp, stamp))
    assert [record["id"] for record in cli("predict", trained("gru"), path)] == [
        record["id"] for record in first
    ][::-1]
