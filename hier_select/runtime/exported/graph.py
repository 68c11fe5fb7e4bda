"""One ONNX graph, run over ragged sequences."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime

from ..ragged import groups_by_length

EACH = "each_"  # starts the name of an output that has a row for each row of the input
_GROUPS = (256, 16)  # a group's most rows, and a call's cost in rows


class Graph:
    """An ONNX graph that is called with ragged sequences.

    Its inputs are padded `rows` [B, T, ...] and their `lengths` [B]. Threads may share one.

    Args:
        file: The graph.
        threads: How many work on one group of sequences. None is one for each core.
        at_once: How many groups run at the same time.
    """

    def __init__(self, file: Path, threads: int | None, at_once: int = 1) -> None:
        self.at_once = at_once
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = 3
        # On a CPU, this fused operator takes many times as long as its parts.
        options.add_session_config_entry(
            "optimization.disable_specified_optimizers", "SkipLayerNormFusion"
        )
        self.session = onnxruntime.InferenceSession(
            file, options, providers=["CPUExecutionProvider"]
        )
        self.names = [output.name for output in self.session.get_outputs()]
        self.dtype = np.int64 if "int" in self.session.get_inputs()[0].type else np.float32

    def __call__(self, sequences: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each output, for all the sequences in order. Those named `each_` lie end to end."""
        sizes = [len(sequence) for sequence in sequences]
        groups = list(groups_by_length(sizes, *_GROUPS))

        def run(group: list[int]) -> list[np.ndarray]:
            rows = np.zeros((len(group), *sequences[group[0]].shape), self.dtype)
            for place, number in enumerate(group):
                rows[place, : sizes[number]] = sequences[number]
            lengths = np.array([sizes[number] for number in group], np.int64)
            return self.session.run(None, {"rows": rows, "lengths": lengths})

        if min(self.at_once, len(groups)) > 1:
            with ThreadPoolExecutor(self.at_once) as pool:
                results = list(pool.map(run, groups))
        else:
            results = list(map(run, groups))
        found: list[list[np.ndarray]] = [[] for _ in sequences]
        for group, outputs in zip(groups, results, strict=True):
            for name, output in zip(self.names, outputs, strict=True):
                for number, own in zip(group, output, strict=True):
                    found[number].append(
                        own[: sizes[number]] if name.startswith(EACH) else own[None]
                    )
        return [np.concatenate(parts) for parts in zip(*found, strict=True)]
