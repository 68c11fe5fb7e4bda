import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from examples.generate_reviews import reviews, write_csv
from hier_select.bags.configuration import ARCHITECTURES
from hier_select.cli import main
from hier_select.neural.encoders import ENCODERS
from hier_select.nn.pooling import POOLINGS
from hier_select.output.writers import FORMATS

from . import models

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# Cached encoders are shared by the workers and by later runs, and stay out of the user's cache.
os.environ.setdefault("HIER_SELECT_CACHE", str(models.ROOT / ".pytest_cache" / "hier_select"))
torch.set_num_threads(1)  # The tensors here are too small to gain from more.


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("HIER_SELECT_DATA") or models.ROOT.parent / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("HIER_SELECT_DATA does not name a folder of the real data sets")
    return folder


@pytest.fixture
def own_registrations():
    """Whatever a test registers is forgotten after it."""
    registries = (POOLINGS, ENCODERS, ARCHITECTURES, FORMATS)
    before = [set(registry) for registry in registries]
    yield
    for registry, names in zip(registries, before, strict=True):
        for name in registry.keys() - names:
            del registry[name]


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    write_csv(folder / "train.csv", reviews(300, seed=0))
    write_csv(folder / "test.csv", reviews(41, seed=1))
    return folder


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """Gives the folder of a tiny stored model of any kind. It is a copy, so no fixture changes."""
    root = tmp_path_factory.mktemp("stored")

    def folder(kind):
        if not (root / kind).exists():
            shutil.copytree(models.stored(kind), root / kind)
        return root / kind

    return folder


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Gives the folder of a tiny model of any kind in `models.KINDS`, trained once."""
    root = tmp_path_factory.mktemp("models")

    def folder(kind):
        if not (root / kind / "config.json").exists():
            models.train_kind(kind, root / kind, root)
        return root / kind

    return folder


@pytest.fixture
def cli(capsys):
    """Runs a command that must succeed, and gives its lines of JSON."""

    def run(*words):
        capsys.readouterr()
        status = main(list(map(str, words)))
        captured = capsys.readouterr()
        assert status == 0, captured.err
        run.stderr = captured.err
        return [json.loads(line) for line in captured.out.splitlines()]

    return run


@pytest.fixture
def refusal(capsys):
    """Runs a command that must end with status 2, and gives its message."""

    def run(*words):
        capsys.readouterr()
        assert main(list(map(str, words))) == 2
        captured = capsys.readouterr()
        assert captured.out == ""
        return captured.err

    return run


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
