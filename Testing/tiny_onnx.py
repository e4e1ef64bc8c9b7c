import numpy as np
from onnx import TensorProto, helper, numpy_helper


def write_linear_network(path, slopes, offsets, dimensions=3):
    """Each output channel is slope * voxel + offset."""
    weights = {"w": np.float32(slopes).reshape(-1, 1, *[1] * dimensions), "b": np.float32(offsets)}
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in ("x", "y")]
    stored = [numpy_helper.from_array(values, name) for name, values in weights.items()]
    graph = helper.make_graph([helper.make_node("Conv", ["x", "w", "b"], ["y"])], "linear", *ends, stored)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
    )
    return path.parent
