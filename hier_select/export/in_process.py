"""Lets the `predict` command run an n-gram model's pretrained part on ONNX Runtime."""

import logging
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ..errors import InputError
from ..runtime.engine import Engine, Network
from ..runtime.ngram_engine import LinearEngine

logger = logging.getLogger(__name__)

# Making the graph takes about as long as ONNX Runtime saves on this many tokens.
TOKENS_BEFORE_SWITCHING = 100_000


def _graph(model: Any, int8: bool) -> Network:
    import torch

    from ..runtime.exported.graph import Graph
    from .graphs import write_graph
    from .stages import stages_of

    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        file = Path(folder, "transformer.onnx")
        write_graph(stages_of(model)["transformer"], file, int8)
        return Graph(file, torch.get_num_threads())


class _SwitchingNetwork:
    """It starts on torch, so that a short job does not wait for the graph."""

    def __init__(self, model: Any, network: Network) -> None:
        self.model, self.network = model, network
        self.tokens_left: float = TOKENS_BEFORE_SWITCHING

    def __call__(self, sequences: list[np.ndarray]) -> Sequence[np.ndarray]:
        if self.tokens_left <= 0:
            self.tokens_left = np.inf
            try:
                self.network = _graph(self.model, int8=False)
            except InputError as error:
                logger.info("The encoder stays on torch. %s", error)
        self.tokens_left -= sum(map(len, sequences))
        return self.network(sequences)


def use_onnx_runtime(loaded: Any, engine: Engine, int8: bool) -> None:
    """In float32 the answers stay the same, so it is used wherever it is installed and can be."""
    is_installed = all(map(find_spec, ("onnxruntime", "onnxscript")))
    if is_installed and isinstance(engine, LinearEngine) and engine.network:
        model = loaded.model
        if model.device.type == "cpu" and model.dtype.itemsize == 4:
            engine.network = (
                _graph(model, True) if int8 else _SwitchingNetwork(model, engine.network)
            )
            return
    if int8:
        raise InputError(
            "--int8 needs n-grams with a pretrained encoder in float32, a CPU, and the extra "
            "`export`. For another neural model, use export --int8."
        )
