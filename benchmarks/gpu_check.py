"""`make gpu-check`: runs the GPU tests, then times our GRU paths beside cuDNN's."""

import os
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec

HIDDEN = 50
BATCHES = {"64 reviews": 800, "1,024 reviews": 12_800}  # sentences


def gru_paths(device, sentences: int, hidden: int = HIDDEN) -> dict[str, Callable]:
    """Forward passes of one bidirectional GRU over the same sentences, by each path."""
    import torch
    from torch.nn.utils.rnn import pack_sequence

    from hier_select.nn import Ragged
    from hier_select.nn.gru import BiGRU

    torch.manual_seed(0)
    lengths = torch.randint(3, 45, (sentences,))
    x = torch.randn(int(lengths.sum()), hidden, device=device)
    ragged = Ragged(lengths.to(device), len(x))
    packed = pack_sequence(x.split(lengths.tolist()), enforce_sorted=False)
    theirs = torch.nn.GRU(hidden, hidden, bidirectional=True).to(device)
    names = {"w_ih": "weight_ih", "w_hh": "weight_hh", "bias_ih": "bias_ih", "bias_hh": "bias_hh"}
    weights = {
        ours: torch.stack([theirs.get_parameter(f"{name}_l0{end}") for end in ("", "_reverse")])
        for ours, name in names.items()
    }

    def path(cudnn: bool = True) -> Callable:
        gru = BiGRU(hidden, hidden).to(device)
        gru.load_state_dict(weights)
        if not cudnn:
            gru._uses_cudnn = lambda x: False
        return lambda: gru(x, ragged)

    paths = {"nn.GRU, packed": lambda: theirs(packed)[0].data}
    paths |= {"default": path(), "our steps": path(cudnn=False)}
    return paths


def print_timings() -> None:
    import torch
    from torch.utils.benchmark import Timer  # It warms up, and waits for the device.

    print(f"\nMilliseconds on {torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print("| Batch | Path | Forward | Forward and backward |\n|---|---|---|---|")
    for batch, sentences in BATCHES.items():
        for name, forward in gru_paths(torch.device("cuda"), sentences).items():
            statements = ("with torch.no_grad(): forward()", "forward().sum().backward()")
            timers = (Timer(statement, globals={"forward": forward}) for statement in statements)
            times = [1000 * timer.blocked_autorange(min_run_time=1).median for timer in timers]
            print(f"| {batch} | {name} | {times[0]:.2f} | {times[1]:.2f} |", flush=True)


def main() -> None:
    if find_spec("torch") is None:
        sys.exit("No GPU check was run: torch is not installed. Run `make install` first.")
    import torch

    if not torch.cuda.is_available():
        sys.exit("No GPU check was run: torch finds no CUDA GPU on this machine.")
    # cuBLAS reads this once, and the test of exact resuming needs it.
    environment = {**os.environ, "CUBLAS_WORKSPACE_CONFIG": ":16:8"}
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "gpu"], env=environment)
    print_timings()
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main()
