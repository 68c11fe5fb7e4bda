import sys

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from hier_select.nn import Ragged, gru
from hier_select.nn.gru import BiGRU

from .reference import assert_equals_torch

gru_numba = pytest.importorskip("hier_select.nn.gru_numba", exc_type=ImportError)

MANY = [3, 1, 70, 2, 29] * 17  # Several blocks, the last one partial, and rows for three threads.


@pytest.fixture
def calls(monkeypatch):
    made = []

    def counted(*arguments):
        made.append(arguments)
        return gru_numba.states(*arguments)

    monkeypatch.setattr(gru, "_compiled_steps", lambda: counted)
    return made


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("hidden", "compiled"), [(1, 1), (50, 1), (64, 1), (65, 0)])
def test_prediction_alone_is_compiled_and_equals_torch(
    calls, monkeypatch, hidden, compiled, threads
):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    assert_equals_torch(MANY, hidden, indexed=True)
    assert len(calls) == compiled


def test_tanh_is_as_exact_as_float32():
    extremes = [-np.inf, -3e38, 0, 1e-30, 3e38, np.inf, np.nan]
    values = np.concatenate([np.linspace(-12, 12, 100_001), extremes]).astype(np.float32)
    wanted = np.tanh(values.astype(np.float64))
    gru_numba._tanh(values, len(values))
    np.testing.assert_allclose(values, wanted, rtol=0, atol=4e-7)


@pytest.mark.parametrize("value", [1e4, -1e4, float("nan")])
def test_saturation_and_nan_match_the_plain_path(value):
    torch.manual_seed(0)
    model, x, sequences = BiGRU(5, 8).eval(), torch.randn(9, 5), Ragged(torch.tensor([4, 5]))
    x[1, 0] = value
    with torch.no_grad():
        found = model(x, sequences)
    assert_close(found, model(x, sequences), equal_nan=True)
    assert found[4:].isfinite().all()


def test_without_numba_the_plain_path_runs(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    monkeypatch.delitem(sys.modules, "hier_select.nn.gru_numba")
    monkeypatch.setattr(gru, "_compiled_steps", gru._compiled_steps.__wrapped__)
    assert gru._compiled_steps() is None
    assert_equals_torch([3, 1, 7], 6)
