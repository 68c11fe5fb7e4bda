"""Writes a stage as an ONNX file."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from ...runtime.exported.graph import EACH
from ...utils.errors import InputError
from .int8 import to_int8
from .padded import OPSET, Padded
from .stages import Stage


class _Traced(nn.Module):
    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.model, self.run = stage.model, stage.run

    def forward(self, rows: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        torch._check(lengths.shape[0] == rows.shape[0])
        bags = Padded(lengths, rows.shape[1])
        outputs = self.run(self.model, rows.flatten(0, 1), bags)
        return {name: bags.grid(t) if name.startswith(EACH) else t for name, t in outputs.items()}


@contextmanager
def _quiet() -> Iterator[None]:
    """Hides the exporter's logs and warnings, which a user can do nothing about."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def write_graph(stage: Stage, file: Path, int8: bool) -> None:
    traced = _Traced(stage).eval()
    example = (stage.row.repeat(3, 5, *[1] * stage.row.dim()), torch.tensor([5, 4, 2]))
    free = torch.export.Dim.DYNAMIC
    with _quiet(), torch.enable_grad():  # Without gradients, some layers take untraceable paths.
        try:
            program = torch.onnx.export(
                traced,
                example,
                input_names=["rows", "lengths"],
                output_names=list(traced(*example)),
                dynamic_shapes=({0: free, 1: free}, {0: free}),
                opset_version=OPSET,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__).strip().splitlines()[0]
            raise InputError(f"This model cannot be exported: torch fails with {cause}") from error
        assert program is not None
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # They hold stack traces, with this machine's paths.
    graph = program.model_proto
    if int8:
        to_int8(graph.graph)
    # An ONNX file is limited to 2 GB, so the weights go in a second file.
    onnx.save(graph, file, save_as_external_data=True, location=f"{file.stem}.weights")
