from contextlib import nullcontext

import pytest
import torch
from torch.testing import assert_close

from hier_select.nn import Ragged
from hier_select.nn.cnn import RaggedCNN
from hier_select.nn.dropout import Dropout
from hier_select.nn.gru import BiGRU

from .reference import assert_equals_torch


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize("lengths", [[1], [1, 1, 1], [9], [3, 1, 7, 2, 7, 40]])
def test_the_gru_equals_torchs(lengths, indexed):
    assert_equals_torch(lengths, 6, indexed)


@pytest.mark.gpu
@pytest.mark.parametrize("hidden", [50, 100])
def test_the_gru_on_a_gpu(hidden):
    assert_equals_torch([3, 1, 7, 2, 40] * 9, hidden, device="cuda")


@pytest.mark.parametrize("indexed", [False, True])
def test_the_path_that_cuda_takes_equals_torchs_gru(indexed, monkeypatch):
    monkeypatch.setattr(BiGRU, "_uses_cudnn", lambda self, x: True)
    assert_equals_torch([3, 1, 7, 2, 7, 40], 6, indexed)


def test_autocast_is_turned_off_for_the_tensors_own_device(monkeypatch):
    turned_off = []
    monkeypatch.setattr(torch.amp, "is_autocast_available", lambda device: True)
    monkeypatch.setattr(
        torch, "autocast", lambda device, enabled: turned_off.append(device) or nullcontext()
    )
    monkeypatch.setattr(BiGRU, "_ragged_states", lambda self, x, *others: x)
    BiGRU(2, 2)(torch.empty(3, 2, device="meta"), None)
    assert turned_off == ["meta"]


def test_the_cnn_equals_a_convolution_of_each_sentence_alone():
    cnn, x, lengths = RaggedCNN(3, 2), torch.randn(9, 3), [1, 6, 2]
    found = cnn(x, Ragged(torch.tensor(lengths))).split(lengths)
    for rows, states in zip(x.split(lengths), found, strict=True):
        for width, layer, maps in zip(cnn.WIDTHS, cnn.filters, states.chunk(3, 1), strict=True):
            padded = torch.nn.functional.pad(rows.T, ((width - 1) // 2, width // 2))
            wanted = torch.nn.functional.conv1d(
                padded, layer.weight.view(2, width, 3).mT, layer.bias
            )
            assert_close(maps, wanted.T.relu())


def test_dropout_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(100_001))
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)
