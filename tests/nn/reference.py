"""Compares a `BiGRU` with `nn.GRU`."""

import torch
from torch.nn.utils.rnn import pack_sequence, unpack_sequence
from torch.testing import assert_close

from hier_select.nn import Ragged
from hier_select.nn.gru import BiGRU

NAMES = {
    "w_ih": "weight_ih_l0",
    "w_hh": "weight_hh_l0",
    "bias_ih": "bias_ih_l0",
    "bias_hh": "bias_hh_l0",
}


def assert_equals_torch(lengths, hidden, indexed=False, device="cpu"):
    torch.manual_seed(0)
    ours, theirs = BiGRU(5, hidden), torch.nn.GRU(5, hidden, bidirectional=True)
    pairs = {
        a: [theirs.get_parameter(b + end) for end in ("", "_reverse")] for a, b in NAMES.items()
    }
    ours.load_state_dict({name: torch.stack(pair) for name, pair in pairs.items()})
    total = sum(lengths)
    x = torch.randn(4 if indexed else total, 5, requires_grad=True)
    index = torch.randint(3, (total,)) if indexed else torch.arange(total)
    packed = pack_sequence(x[index].split(lengths), enforce_sorted=False)
    wanted = torch.cat(unpack_sequence(theirs(packed)[0]))
    arguments = (
        x.to(device),
        Ragged(torch.tensor(lengths, device=device)),
        index.to(device) if indexed else None,
    )
    found = ours.to(device)(*arguments).cpu()
    assert_close(found, wanted)
    with torch.no_grad():
        for training in (False, True):  # Prediction has a path of its own.
            assert_close(ours.train(training)(*arguments).cpu(), wanted)
    direction = torch.randn_like(wanted)
    wanted.backward(direction)
    gradients = torch.autograd.grad(found, [x, *ours.parameters()], direction)
    expected = [
        x.grad,
        *(torch.stack([p.grad for p in pairs[name]]) for name, _ in ours.named_parameters()),
    ]
    assert_close([gradient.cpu() for gradient in gradients], expected, atol=1e-4, rtol=1e-4)
