"""Writing an ONNX graph whose weights are only named, to be filled in when it is loaded."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

# What ONNX Runtime 1.19 reads.
_IR_VERSION = 9
_OPSETS = {"": 17, "com.microsoft": 1}
Shape = Sequence[int | str]


class Graph:
    """Values are names. Tokens are (count, channels), and those of a square picture run row by row."""

    def __init__(self, shapes: Mapping[str, Sequence[int]]) -> None:
        self._shapes = shapes
        self.weights: dict[str, list[int]] = {}
        self._inputs: list[Any] = []
        self._nodes: list[Any] = []
        self._constants: dict[str, Any] = {}

    def input(self, name: str, shape: Shape, kind: int = onnx.TensorProto.FLOAT) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def weight(self, name: str) -> str:
        self.weights[name] = list(self._shapes[name])
        return name

    def width(self, layer: str) -> int:
        """How many channels a layer gives."""
        return self._shapes[f"{layer}.weight"][0]

    def _named(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        name = f"constant {array.tolist()}"
        stored = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self._constants[name] = numpy_helper.from_array(stored, name)
        return name

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """An input that is not a name becomes a constant."""
        output = str(len(self._nodes))
        self._nodes.append(helper.make_node(kind, [self._named(value) for value in inputs], [output], **attributes))
        return output

    def add(self, first: Any, second: Any) -> str:
        return self.op("Add", first, second)

    def reshape(self, value: str, *shape: int) -> str:
        return self.op("Reshape", value, shape)

    def rows(self, value: str, start: int, stop: int) -> str:
        return self.op("Slice", value, [start], [stop], [0])

    def gelu(self, value: str) -> str:
        return self.op("Gelu", value, domain="com.microsoft")

    def parameters(self, layer: str) -> tuple[str, str]:
        return self.weight(f"{layer}.weight"), self.weight(f"{layer}.bias")

    def project(self, tokens: str, weight: str, *bias: str) -> str:
        return self.op("Gemm", tokens, weight, *bias, transB=1)

    def linear(self, tokens: str, layer: str) -> str:
        return self.project(tokens, *self.parameters(layer))

    def norm(self, tokens: str, layer: str, epsilon: float) -> str:
        return self.op("LayerNormalization", tokens, *self.parameters(layer), epsilon=epsilon)

    def attend(self, queries: str, keys: str, values: str, heads: int) -> str:
        """Each is (groups, count, channels)."""
        return self.op("MultiHeadAttention", queries, keys, values, num_heads=heads, domain="com.microsoft")

    def tokens(self, picture: str, channels: int) -> str:
        """From (1, channels, rows, columns)."""
        return self.op("Transpose", self.reshape(picture, channels, -1))

    def serialised(self, outputs: Mapping[str, tuple[str, Shape]]) -> bytes:
        named = [helper.make_node("Identity", [value], [name]) for name, (value, _) in outputs.items()]
        declared = [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, (_, shape) in outputs.items()
        ]
        empty = [
            onnx.TensorProto(
                name=name,
                dims=shape,
                data_type=onnx.TensorProto.FLOAT,
                data_location=onnx.TensorProto.EXTERNAL,
                external_data=[onnx.StringStringEntryProto(key="location", value="absent")],
            )
            for name, shape in self.weights.items()
        ]
        graph = helper.make_graph(
            [*self._nodes, *named], "graph", self._inputs, declared, [*empty, *self._constants.values()]
        )
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        return helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets).SerializeToString()
