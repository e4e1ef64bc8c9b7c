"""Read an exported model's weights back into its torch network."""

from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import nn

from ..core.errors import InputError


def load_onnx_weights(network: nn.Module, path: Path) -> None:
    graph = onnx.load_from_string(path.read_bytes()).graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for name in [name.removesuffix(".int8") for name in stored if name.endswith(".int8")]:
        stored[name] = stored[f"{name}.int8"] * stored[f"{name}.scale"]
    # The exporter stores equal tensors once, and points the others at it.
    stored |= {n.output[0]: stored[n.input[0]] for n in graph.node if n.op_type == "Identity" and n.input[0] in stored}
    state = network.state_dict()
    for name, tensor in state.items():
        if tensor.is_floating_point():
            if name not in stored or stored[name].shape != tensor.shape:
                raise InputError(f"{path} does not hold the network that its recipe trains: it lacks {name}.")
            state[name] = torch.tensor(stored[name])
    network.load_state_dict(state)
