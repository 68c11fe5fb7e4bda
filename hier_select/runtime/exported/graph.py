"""One ONNX graph, run over ragged sequences."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from ..ragged import groups_by_length

EACH = "each_"  # starts the name of an output that has a row for each row of the input
_GROUPS = (256, 16)  # a group's most rows, and a call's cost in rows


class Graph:
    """An ONNX graph that is called with ragged sequences.

    Its inputs are padded `rows` [B, T, ...] and their `lengths` [B]. Threads may share one.
    """

    def __init__(self, file: Path, threads: int | None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(
            file, options, providers=["CPUExecutionProvider"]
        )
        self.names = [output.name for output in self.session.get_outputs()]
        self.dtype = np.int64 if "int" in self.session.get_inputs()[0].type else np.float32

    def __call__(self, sequences: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each output, for all the sequences in order. Those named `each_` lie end to end."""
        sizes = [len(sequence) for sequence in sequences]
        found: list[list[np.ndarray]] = [[] for _ in sequences]
        for group in groups_by_length(sizes, *_GROUPS):
            rows = np.zeros((len(group), *sequences[group[0]].shape), self.dtype)
            for place, number in enumerate(group):
                rows[place, : sizes[number]] = sequences[number]
            lengths = np.array([sizes[number] for number in group], np.int64)
            outputs = self.session.run(None, {"rows": rows, "lengths": lengths})
            for name, output in zip(self.names, outputs, strict=True):
                for number, own in zip(group, output, strict=True):
                    found[number].append(
                        own[: sizes[number]] if name.startswith(EACH) else own[None]
                    )
        return [np.concatenate(parts) for parts in zip(*found, strict=True)]
