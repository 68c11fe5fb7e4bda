"""Rounds a graph's large matrices to 8 bits.

ONNX Runtime's own quantiser scales a whole batch's activations by one number, so an answer would
depend on its batch mates. Here each token has a scale of its own.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_SMALLEST_SIDE = 8  # A narrower matrix is a head, which is cheap and sensitive to rounding.
_ZERO = 128
# Without VNNI, x86 sums two products of bytes in 16 bits. Weights up to 64 cannot overflow that.
_LARGEST_FACTOR = 64


def _rounded(matrix: np.ndarray, axis: int, largest: int) -> tuple[np.ndarray, np.ndarray]:
    scales = np.abs(matrix).max(axis=axis, keepdims=True).clip(min=1e-12) / np.float32(largest)
    return np.round(matrix / scales).astype(np.int8), scales


class _Rewriter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.nodes: list[onnx.NodeProto] = []
        self.rounded_inputs: dict[str, tuple[str, str]] = {}

    def constant(self, value: np.ndarray | np.generic) -> str:
        name = f"int8_constant_{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: object) -> str:
        output = output or f"int8_value_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))  # type: ignore[arg-type]
        return output

    def rounded_input(self, name: str) -> tuple[str, str]:
        """Round a tensor's rows to bytes with scales, once for attention's three products."""
        if name not in self.rounded_inputs:
            largest = self.add("ReduceMax", self.add("Abs", name), self.constant(np.array([-1])))
            scales = self.add("Max", largest, self.constant(np.float32(1e-12)))
            step, zero = self.constant(np.float32(1 / 127)), self.constant(np.uint8(_ZERO))
            rows = self.add("QuantizeLinear", self.add("Div", name, scales), step, zero)
            self.rounded_inputs[name] = rows, scales
        return self.rounded_inputs[name]

    def product(self, node: onnx.NodeProto, matrix: np.ndarray) -> None:
        rows, row_scales = self.rounded_input(node.input[0])
        weights, scales = _rounded(matrix, 0, _LARGEST_FACTOR)
        whole = self.add(
            "MatMulInteger", rows, self.constant(weights), self.constant(np.uint8(_ZERO))
        )
        scaled = self.add(
            "Mul", self.add("Cast", whole, to=TensorProto.FLOAT), self.constant(scales[0] / 127)
        )
        self.add("Mul", scaled, row_scales, output=node.output[0])

    def lookup(self, node: onnx.NodeProto, table: np.ndarray) -> None:
        parts = _rounded(table, 1, 127)
        rows, scales = (self.add("Gather", self.constant(part), node.input[1]) for part in parts)
        self.add("Mul", self.add("Cast", rows, to=TensorProto.FLOAT), scales, output=node.output[0])


def to_int8(graph: onnx.GraphProto) -> None:
    matrices = {
        tensor.name: numpy_helper.to_array(tensor)
        for tensor in graph.initializer
        if tensor.data_type == TensorProto.FLOAT
        and len(tensor.dims) == 2
        and min(tensor.dims) >= _SMALLEST_SIDE
    }
    rewriter = _Rewriter(graph)
    for node in graph.node:
        by_rows = not any(attribute.name == "axis" and attribute.i for attribute in node.attribute)
        if node.op_type == "MatMul" and node.input[1] in matrices:
            rewriter.product(node, matrices[node.input[1]])
        elif node.op_type == "Gather" and node.input[0] in matrices and by_rows:
            rewriter.lookup(node, matrices[node.input[0]])
        else:
            rewriter.nodes.append(node)
    used = {name for node in rewriter.nodes for name in node.input}
    kept = [tensor for tensor in graph.initializer if tensor.name in used]
    graph.CopyFrom(helper.make_graph(rewriter.nodes, graph.name, graph.input, graph.output, kept))
