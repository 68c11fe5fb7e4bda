"""A frozen transformer, which runs on ONNX Runtime where it can, and otherwise on torch.

Its ONNX graph is cached, so that a later start needs no torch.
"""

import json
import logging
import threading
from collections.abc import Callable
from functools import cached_property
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
    from .neural.graphs.stages import Stage

logger = logging.getLogger(__name__)

FEWEST_CACHED_WEIGHTS = 1_000_000  # A smaller encoder gains less than making its graph costs.
_GRAPH = "encoder.onnx"
INT8_NEEDS = (
    "--int8 needs n-grams with a pretrained encoder in float32, a CPU, and the extra `export`. "
    "For another neural model, use export --int8."
)


def _read_graph(folder: Path) -> Network:
    from .runtime.exported.graph import Graph  # It needs the extra `export`.

    # A second group works while the first is in an operator that has little for other threads.
    cores = usable_cores()
    return Graph(folder / _GRAPH, threads=max(cores - 1, 1), at_once=min(cores, 2))


def _write_graph(folder: Path, make_stage: Callable[[], "Stage"], int8: bool) -> None:
    from .neural.graphs.writing import write_graph

    logger.info("Converting the encoder for ONNX Runtime. This is done only once.")
    write_graph(make_stage(), folder / _GRAPH, int8)


def cached_graph(
    key: object, make_stage: Callable[[], "Stage"], device: str, int8: bool
) -> Network | None:
    """Return the graph that is cached under `key`, and make it if need be.

    It is None on a GPU, without the extra `export`, and if torch cannot convert the stage.
    """
    if device != "cpu" or not all(map(find_spec, ("onnxruntime", "onnxscript"))):
        return None
    entry = cache_entry("encoders", [key, int8])
    if graph := read_entry(entry, _read_graph):
        return graph
    try:
        write_entry(entry, lambda folder: _write_graph(folder, make_stage, int8))
    except InputError as error:
        logger.info("The encoder stays on torch. %s", error)
    return read_entry(entry, _read_graph)


class FrozenEncoder:
    """Gives a vector for each sequence of tokens. Threads can share one.

    Args:
        settings: The transformer's config.
        pooler: How its tokens' states become one vector.
        weights: The transformer's.
        width: Of a vector.
    """

    def __init__(
        self,
        settings: dict[str, Any],
        pooler: dict[str, Any],
        weights: dict[str, np.ndarray],
        width: int,
    ) -> None:
        self.settings, self.pooler, self.weights, self.width = settings, pooler, weights, width
        self.device, self.int8 = "cpu", False  # With `int8`, the weights are rounded to 8 bits.
        self._lock = threading.Lock()
        self._networks: dict[tuple[str, bool], Network] = {}

    @property
    def is_large(self) -> bool:
        return sum(array.size for array in self.weights.values()) >= FEWEST_CACHED_WEIGHTS

    @cached_property
    def identity(self) -> str:
        """A text that only encoders with the same settings and weights share."""
        sums = {name: crc32(np.ascontiguousarray(a).data) for name, a in self.weights.items()}
        # The settings of a saved model have been through JSON, which makes every key a string.
        return json.dumps(
            json.loads(json.dumps([self.settings, self.pooler, sums])), sort_keys=True
        )

    def _in_torch(self) -> "SentenceEmbedder":
        import torch

        from .neural.encoders.sentence_pooler import SentenceEmbedder

        with folder_errors("encoder"), torch.random.fork_rng(devices=[]):
            module = SentenceEmbedder(self.settings, self.pooler).eval()
            if different := module.state_dict().keys() ^ self.weights.keys():
                raise weights_mismatch("this folder", sorted(different))
            module.load_state_dict({name: torch.tensor(a) for name, a in self.weights.items()})
        return module

    def _stage(self) -> "Stage":
        from .neural.graphs.stages import embedder_stage

        return embedder_stage(self._in_torch())

    def _choose_network(self) -> Network:
        is_worth_it = self.is_large or self.int8
        graph = is_worth_it and cached_graph(self.identity, self._stage, self.device, self.int8)
        if self.int8 and not graph:
            raise InputError(INT8_NEEDS)
        return graph or self._in_torch().to(self.device).embed

    def embed(self, sequences: list[np.ndarray]) -> list[np.ndarray]:
        """One array of [sequences, width]. Equal sequences are encoded once."""
        with self._lock:
            if (key := (self.device, self.int8)) not in self._networks:
                self._networks = {key: self._choose_network()}
            network = self._networks[key]
        different, places = distinct([own.astype(np.int64) for own in sequences])
        return [network(different)[0][places]]
