"""Export to ONNX with compact weights, checked against torch."""

import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from ..core.errors import PpaiError
from ..core.files import write_bytes

_SMALLEST_QUANTISED = 4096


def _quantise(network: nn.Module) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Round large weights, in place, to 8 bits with a scale for each output channel."""
    stored = {}
    for name, weight in network.named_parameters():
        if weight.ndim > 1 and weight.numel() >= _SMALLEST_QUANTISED:
            scale = weight.detach().abs().amax(tuple(range(1, weight.ndim)), keepdim=True).clamp_min(1e-12) / 127
            steps = (weight.detach() / scale).round()
            weight.data = steps * scale
            stored[name] = (steps.numpy().astype(np.int8), scale.numpy())
    return stored


def _store_compactly(model: onnx.ModelProto, stored: dict[str, tuple[np.ndarray, np.ndarray]]) -> None:
    """The runtime folds these nodes back to floats when it loads, so only the file gets smaller."""
    for tensor in [tensor for tensor in model.graph.initializer if tensor.name in stored]:
        name = tensor.name
        steps, scale = stored[name]
        model.graph.initializer.remove(tensor)
        model.graph.initializer.extend(
            [numpy_helper.from_array(steps, f"{name}.int8"), numpy_helper.from_array(scale, f"{name}.scale")]
        )
        model.graph.node.insert(0, helper.make_node("Mul", [f"{name}.float", f"{name}.scale"], [name]))
        model.graph.node.insert(
            0, helper.make_node("Cast", [f"{name}.int8"], [f"{name}.float"], to=onnx.TensorProto.FLOAT)
        )


def export_onnx(network: nn.Module, example: Tensor, free_axes: dict[int, str], path: Path, quantise: bool) -> float:
    """Write the file and return its largest difference from torch. Weights keep their torch names."""
    network.eval()
    stored = _quantise(network) if quantise else {}
    buffer = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        # The fused transformer kernels have no ONNX form.
        torch.backends.mha.set_fastpath_enabled(False)
        expected = network(example)
        torch.onnx.export(
            network,
            (example[:-1],),  # the check below then proves that the batch size is free
            buffer,
            input_names=["input"],
            dynamic_axes={"input": free_axes},
            opset_version=17,
            do_constant_folding=False,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    _store_compactly(model, stored)
    content = model.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    wanted = [part.numpy() for part in (expected if isinstance(expected, tuple) else (expected,))]
    pairs = list(zip(session.run(None, {"input": example.numpy()}), wanted, strict=True))
    difference = max(float(np.abs(got - want).max()) for got, want in pairs)
    if not all(np.allclose(got, want, rtol=1e-3, atol=1e-2) for got, want in pairs):
        raise PpaiError(f"The exported network differs from the trained one by {difference:.3g}; nothing was written.")
    write_bytes(path, content)
    return difference
