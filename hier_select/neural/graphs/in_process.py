"""Runs an n-gram model's pretrained part on ONNX Runtime, within the library."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from ...runtime.engine import Network
from ...utils.errors import InputError
from ..engine import TorchModel
from ..modeling import HierSelectForSequenceClassification as Classifier
from ..ngram_forward import runtime_engine

logger = logging.getLogger(__name__)

# Making the graph takes about as long as ONNX Runtime saves on this many tokens.
TOKENS_BEFORE_SWITCHING = 100_000


def _graph(model: Classifier, int8: bool) -> Network:
    from ...runtime.exported.graph import Graph
    from .stages import stages_of
    from .writing import write_graph

    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        file = Path(folder, "transformer.onnx")
        write_graph(stages_of(model)["transformer"], file, int8)
        return Graph(file, torch.get_num_threads())


class _SwitchingNetwork:
    """A network that moves to ONNX Runtime. It starts on torch, so a short job need not wait."""

    def __init__(self, model: Classifier, network: Network) -> None:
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


def with_onnx_runtime(parts: TorchModel, int8: bool) -> TorchModel:
    """Use ONNX Runtime wherever it is installed and can be. In float32 no answer changes."""
    model = parts.model
    is_installed = all(map(find_spec, ("onnxruntime", "onnxscript")))
    can_convert = is_installed and model.device.type == "cpu" and model.dtype.itemsize == 4
    if can_convert and model.encoder.is_linear and (network := runtime_engine(model).network):
        faster = _graph(model, True) if int8 else _SwitchingNetwork(model, network)
        return replace(parts, network=faster)
    return parts
