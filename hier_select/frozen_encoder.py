"""A frozen sentence encoder, which runs on ONNX Runtime where it can, and otherwise on torch.

Its ONNX graph is cached, so that a later start needs no torch.
"""

import logging
import threading
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

import numpy as np

from .data.cache import cache_entry, read_entry, write_entry
from .runtime.engine import Network
from .runtime.ragged import distinct
from .storage.loading import folder_errors, weights_mismatch
from .utils.errors import InputError
from .utils.processes import usable_cores

if TYPE_CHECKING:
    from .neural.encoders.sentence_pooler import SentenceEmbedder

logger = logging.getLogger(__name__)

FEWEST_CACHED_WEIGHTS = 1_000_000  # A smaller encoder gains less than making its graph costs.
_GRAPH = "encoder.onnx"
INT8_NEEDS = (
    "--int8 needs n-grams with a pretrained encoder in float32, a CPU, and the extra `export`. "
    "For another neural model, use export --int8."
)


def _read_graph(folder: Path) -> Network:
    from .runtime.exported.graph import Graph  # It needs the extra `export`.

    return Graph(folder / _GRAPH, usable_cores())


class FrozenEncoder:
    """Gives a vector for each tokenised sentence. Threads can share one.

    Args:
        keys: The `backbone` and the `sentence_pooler` of a model's config.
        weights: The transformer's.
        width: Of a vector.
        int8: Rounds the weights to 8 bits.
    """

    def __init__(
        self,
        keys: Mapping[str, Any],
        weights: dict[str, np.ndarray],
        width: int,
        int8: bool = False,
    ) -> None:
        self.width, self._weights, self._int8 = width, weights, int8
        self._settings = (keys["backbone"], keys["sentence_pooler"])
        self._device, self._lock = "cpu", threading.Lock()
        self._network: Network | None = None

    @property
    def is_large(self) -> bool:
        return sum(array.size for array in self._weights.values()) >= FEWEST_CACHED_WEIGHTS

    def arrays(self) -> dict[str, np.ndarray]:
        return self._weights

    def to(self, device: object, /) -> None:
        if str(device) != self._device:
            self._device, self._network = str(device), None

    def _in_torch(self) -> "SentenceEmbedder":
        import torch

        from .neural.encoders.sentence_pooler import SentenceEmbedder

        with folder_errors("encoder"), torch.random.fork_rng(devices=[]):
            module = SentenceEmbedder(*self._settings).eval()
            if different := module.state_dict().keys() ^ self._weights.keys():
                raise weights_mismatch("this folder", sorted(different))
            module.load_state_dict({name: torch.tensor(a) for name, a in self._weights.items()})
        return module

    def _write_graph(self, folder: Path) -> None:
        from .neural.graphs.stages import embedder_stage
        from .neural.graphs.writing import write_graph

        logger.info("Converting the sentence encoder for ONNX Runtime. This is done only once.")
        write_graph(embedder_stage(self._in_torch()), folder / _GRAPH, self._int8)

    def _graph(self) -> Network | None:
        sums = {name: crc32(np.ascontiguousarray(a).data) for name, a in self._weights.items()}
        entry = cache_entry("encoders", [self._settings, sums, self._int8])
        if graph := read_entry(entry, _read_graph):
            return graph
        try:
            write_entry(entry, self._write_graph)
        except InputError as error:
            logger.info("The encoder stays on torch. %s", error)
        return read_entry(entry, _read_graph)

    def _choose_network(self) -> Network:
        can_convert = self._device == "cpu" and all(map(find_spec, ("onnxruntime", "onnxscript")))
        if can_convert and (self.is_large or self._int8) and (graph := self._graph()):
            return graph
        if self._int8:
            raise InputError(INT8_NEEDS)
        return self._in_torch().to(self._device).embed

    def embed(self, sentences: list[np.ndarray]) -> list[np.ndarray]:
        """One array of [sentences, width]. Sentences with the same tokens are encoded once."""
        with self._lock:
            network = self._network = self._network or self._choose_network()
        different, places = distinct([own.astype(np.int64) for own in sentences])
        return [network(different)[0][places]]
