"""SAM 2.1 (Hiera tiny) as two ONNX graphs without weights. `make sam-graphs` runs this file to write them.

The graphs are written out, not traced, so that they leave out work that does not change the answer. Whatever depends
on weights alone, the runtime computes once on loading.
"""

import json
from pathlib import Path

import numpy as np
import onnx
from safetensors import safe_open

from ..core.files import write_bytes
from ..models.hub import SAM
from ..models.onnx_graph import Graph
from ..models.sam import GRAPHS, NOT_A_POINT, SIZE, WEIGHT_SHAPES

_MEAN, _DEVIATION = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 3, 1, 1))
# For each stage, the side of each block's windows. A stage's first block still has those of the stage before.
_WHOLE = SIZE // 16
_WINDOWS = ((8,), (8, 4), (4, 14, _WHOLE, 14, _WHOLE, 14, _WHOLE), (14, 7))
_HEAD_WIDTH = 96
_CHANNELS = 256
_DECODER_HEADS = 8
_MASKS = 4
_EMBEDDING = {
    "fine": ((SIZE // 4) ** 2, _CHANNELS // 8),
    "middle": ((SIZE // 8) ** 2, _CHANNELS // 4),
    "coarse": (_WHOLE**2, _CHANNELS),
}


def _pooled(graph: Graph, tokens: str, side: int, channels: int) -> str:
    """The maximum over 2 x 2, one axis at a time, for which the runtime has a fast path."""
    rows = graph.op("ReduceMax", graph.reshape(tokens, side // 2, 2, -1), axes=[1], keepdims=0)
    return graph.op("ReduceMax", graph.reshape(rows, -1, 2, channels), axes=[1], keepdims=0)


def _windows(graph: Graph, tokens: str, side: int, window: int, channels: int) -> str:
    if padding := -side % window:
        tokens = graph.op("Pad", graph.reshape(tokens, side, side, channels), [0, 0, 0, padding, padding, 0])
    count = (side + padding) // window
    tiles = graph.op("Transpose", graph.reshape(tokens, count, window, count, -1), perm=[0, 2, 1, 3])
    return graph.reshape(tiles, count**2, window**2, channels)


def _joined(graph: Graph, windows: str, side: int, window: int, channels: int) -> str:
    count = -(-side // window)
    tokens = graph.op("Transpose", graph.reshape(windows, count, count, window, -1), perm=[0, 2, 1, 3])
    if side % window:
        tokens = graph.op("Slice", graph.reshape(tokens, count * window, -1, channels), [0, 0], [side, side], [0, 1])
    return graph.reshape(tokens, -1, channels)


def _window_attention(graph: Graph, tokens: str, layer: str, side: int, window: int, step: int) -> str:
    """SAM pads before it projects. Without biases the padding stays zero, so it need not be projected.

    The keys' bias cancels in the softmax, and the values' passes through it into the last layer's.
    """
    channels = graph.width(f"{layer}.proj")
    weights, biases = (
        [graph.rows(whole, part * channels, (part + 1) * channels) for part in range(3)]
        for whole in graph.parameters(f"{layer}.qkv")
    )
    queries = graph.project(tokens, weights[0], biases[0])
    if step > 1:
        queries = _pooled(graph, queries, side, channels)
    queries = _windows(graph, queries, side // step, window // step, channels)
    keys, values = (_windows(graph, graph.project(tokens, weight), side, window, channels) for weight in weights[1:])
    answer = graph.attend(queries, keys, values, channels // _HEAD_WIDTH)
    weight, bias = graph.parameters(f"{layer}.proj")
    bias = graph.project(graph.reshape(biases[2], 1, -1), weight, bias)
    return graph.project(_joined(graph, answer, side // step, window // step, channels), weight, bias)


def _encoder_block(graph: Graph, tokens: str, layer: str, side: int, window: int, step: int) -> str:
    normed = graph.norm(tokens, f"{layer}.layer_norm1", 1e-6)
    if step > 1:
        tokens = _pooled(graph, graph.linear(normed, f"{layer}.proj"), side, graph.width(f"{layer}.proj"))
    tokens = graph.add(tokens, _window_attention(graph, normed, f"{layer}.attn", side, window, step))
    hidden = graph.gelu(graph.linear(graph.norm(tokens, f"{layer}.layer_norm2", 1e-6), f"{layer}.mlp.proj_in"))
    return graph.add(tokens, graph.linear(hidden, f"{layer}.mlp.proj_out"))


def _pointwise(graph: Graph, layer: str) -> tuple[str, str]:
    """A 1 x 1 convolution's parameters, as those of a linear layer."""
    weight, bias = graph.parameters(layer)
    return graph.reshape(weight, graph.width(layer), -1), graph.reshape(bias, 1, -1)


def _two_pointwise(graph: Graph, tokens: str, first: str, second: str) -> str:
    inner, inner_bias = _pointwise(graph, first)
    outer, outer_bias = _pointwise(graph, second)
    return graph.project(tokens, graph.op("MatMul", outer, inner), graph.project(inner_bias, outer, outer_bias))


def encoder(graph: Graph) -> bytes:
    backbone = "vision_encoder.backbone"
    neck = "vision_encoder.neck.convs"
    side = SIZE // 4
    colours = graph.op("Div", graph.op("Sub", graph.input("picture", (SIZE, SIZE)), _MEAN[None]), _DEVIATION)
    patches = graph.op(
        "Conv", colours, *graph.parameters(f"{backbone}.patch_embed.projection"), strides=[4, 4], pads=[3] * 4
    )
    places = graph.add(
        graph.op("Resize", graph.weight(f"{backbone}.pos_embed"), "", "", [1, _HEAD_WIDTH, side, side], mode="cubic"),
        graph.op("Tile", graph.weight(f"{backbone}.pos_embed_window"), [1, 1, side // 8, side // 8]),
    )
    tokens = graph.tokens(graph.add(patches, places), _HEAD_WIDTH)
    stages = []
    block = 0
    for stage, windows in enumerate(_WINDOWS):
        for at, window in enumerate(windows):
            step = 2 if stage and not at else 1
            tokens = _encoder_block(graph, tokens, f"{backbone}.blocks.{block}", side, window, step)
            side = side // step
            block = block + 1
        stages.append(tokens)
    top = graph.reshape(graph.project(stages[3], *_pointwise(graph, f"{neck}.0")), side, 1, side, 1, _CHANNELS)
    below = graph.reshape(graph.project(stages[2], *_pointwise(graph, f"{neck}.1")), side, 2, side, 2, _CHANNELS)
    levels = {
        "fine": _two_pointwise(graph, stages[0], f"{neck}.3", "mask_decoder.conv_s0"),
        "middle": _two_pointwise(graph, stages[1], f"{neck}.2", "mask_decoder.conv_s1"),
        "coarse": graph.reshape(graph.add(below, graph.add(top, graph.weight("no_memory_embedding"))), -1, _CHANNELS),
    }
    return graph.serialised({name: (levels[name], shape) for name, shape in _EMBEDDING.items()})


def _places(graph: Graph, positions: str, side: int, layer: str) -> str:
    """The code of each (x, y) in a picture of `side` pixels."""
    centred = graph.add(graph.op("Mul", positions, 2 / side), 1 / side - 1)
    angles = graph.op("Mul", graph.op("MatMul", centred, graph.weight(f"{layer}.positional_embedding")), 2 * np.pi)
    return graph.op("Concat", graph.op("Sin", angles), graph.op("Cos", angles), axis=1)


def _picture_places(graph: Graph) -> str:
    steps = graph.op("Range", 0.0, float(_WHOLE), 1.0)
    x, y = (graph.op("Expand", graph.reshape(steps, *shape), [_WHOLE, _WHOLE, 1]) for shape in ((1, -1, 1), (-1, 1, 1)))
    return _places(graph, graph.reshape(graph.op("Concat", x, y, axis=2), -1, 2), _WHOLE, "shared_image_embedding")


def _prompt_tokens(graph: Graph) -> str:
    labels = graph.input("labels", ["points"], onnx.TensorProto.INT64)
    places = _places(graph, graph.input("points", ["points", 2]), SIZE, "prompt_encoder.shared_embedding")
    kinds = [graph.weight(f"prompt_encoder.{name}.weight") for name in ("point_embed", "not_a_point_embed")]
    places = graph.op("Where", graph.reshape(graph.op("Equal", labels, NOT_A_POINT), -1, 1), 0.0, places)
    points = graph.add(places, graph.op("Gather", graph.op("Concat", *kinds, axis=0), labels))
    answers = [graph.weight(f"mask_decoder.{name}.weight") for name in ("obj_score_token", "iou_token", "mask_tokens")]
    return graph.op("Concat", *answers, points, axis=0)


def _prior_tokens(graph: Graph) -> str:
    layer = "prompt_encoder.mask_embed"
    side = SIZE // 4
    tokens = graph.input("prior", (side, side))
    for at in (1, 2):
        picture = graph.reshape(tokens if at == 1 else graph.op("Transpose", tokens), 1, -1, side, side)
        picture = graph.op("Conv", picture, *graph.parameters(f"{layer}.conv{at}"), strides=[2, 2])
        tokens = graph.tokens(picture, graph.width(f"{layer}.conv{at}"))
        tokens = graph.gelu(graph.norm(tokens, f"{layer}.layer_norm{at}", 1e-6))
        side = side // 2
    return graph.op(
        "Where",
        graph.input("has_prior", [1], onnx.TensorProto.BOOL),
        graph.project(tokens, *_pointwise(graph, f"{layer}.conv3")),
        graph.weight("prompt_encoder.no_mask_embed.weight"),
    )


def _attention(graph: Graph, layer: str, queries: str, keys: str, values: str) -> str:
    channels = graph.width(f"{layer}.q_proj")
    queries, keys, values = (
        graph.reshape(graph.linear(tokens, f"{layer}.{name}_proj"), 1, -1, channels)
        for name, tokens in zip("qkv", (queries, keys, values), strict=True)
    )
    answer = graph.attend(queries, keys, values, _DECODER_HEADS)
    return graph.linear(graph.reshape(answer, -1, channels), f"{layer}.o_proj")


def _perceptron(graph: Graph, tokens: str, layer: str, hidden: tuple[str, ...] = ("proj_in", "layers.0")) -> str:
    for name in hidden:
        tokens = graph.op("Relu", graph.linear(tokens, f"{layer}.{name}"))
    return graph.linear(tokens, f"{layer}.proj_out")


def _two_way(graph: Graph, prompts: str, picture: str) -> tuple[str, str]:
    """The prompts' and the picture's tokens, after each has attended to the other."""

    def updated(tokens: str, change: str, layer: str) -> str:
        return graph.norm(graph.add(tokens, change), layer, 1e-5)

    root = "mask_decoder.transformer"
    places = _picture_places(graph)
    tokens = prompts
    for at in range(2):
        layer = f"{root}.layers.{at}"
        asking = graph.add(tokens, prompts) if at else tokens
        change = _attention(graph, f"{layer}.self_attn", asking, asking, tokens)
        tokens = graph.norm(graph.add(tokens, change) if at else change, f"{layer}.layer_norm1", 1e-5)
        placed = graph.add(picture, places)
        change = _attention(graph, f"{layer}.cross_attn_token_to_image", graph.add(tokens, prompts), placed, picture)
        tokens = updated(tokens, change, f"{layer}.layer_norm2")
        tokens = updated(tokens, _perceptron(graph, tokens, f"{layer}.mlp", ("proj_in",)), f"{layer}.layer_norm3")
        change = _attention(graph, f"{layer}.cross_attn_image_to_token", placed, graph.add(tokens, prompts), tokens)
        picture = updated(picture, change, f"{layer}.layer_norm4")
    asking = graph.add(tokens, prompts)
    placed = graph.add(picture, places)
    change = _attention(graph, f"{root}.final_attn_token_to_image", asking, placed, picture)
    return updated(tokens, change, f"{root}.layer_norm_final_attn"), picture


def _doubled(graph: Graph, tokens: str, layer: str, side: int, channels: int) -> str:
    """A 2 x 2 transposed convolution, as one matrix product."""
    weight, bias = graph.parameters(layer)
    matrix = graph.reshape(graph.op("Transpose", weight, perm=[0, 2, 3, 1]), -1, 4 * channels)
    quads = graph.reshape(graph.op("MatMul", tokens, matrix), side, side, 2, -1)
    return graph.add(graph.reshape(graph.op("Transpose", quads, perm=[0, 2, 1, 3]), -1, channels), bias)


def decoder(graph: Graph) -> bytes:
    fine, middle, coarse = (graph.input(name, shape) for name, shape in _EMBEDDING.items())
    tokens, picture = _two_way(graph, _prompt_tokens(graph), graph.add(coarse, _prior_tokens(graph)))
    picture = graph.add(_doubled(graph, picture, "mask_decoder.upscale_conv1", _WHOLE, _CHANNELS // 4), middle)
    picture = graph.gelu(graph.norm(picture, "mask_decoder.upscale_layer_norm", 1e-6))
    picture = graph.add(_doubled(graph, picture, "mask_decoder.upscale_conv2", 2 * _WHOLE, _CHANNELS // 8), fine)
    filters = [
        _perceptron(graph, graph.rows(tokens, 2 + at, 3 + at), f"mask_decoder.output_hypernetworks_mlps.{at}")
        for at in range(_MASKS)
    ]
    masks = graph.project(graph.op("Concat", *filters, axis=0), graph.gelu(picture))
    quality = _perceptron(graph, graph.rows(tokens, 1, 2), "mask_decoder.iou_prediction_head")
    outputs = {"masks": (masks, (_MASKS, SIZE // 4, SIZE // 4)), "quality": (quality, (_MASKS,))}
    return graph.serialised({name: (graph.reshape(value, *shape), shape) for name, (value, shape) in outputs.items()})


def graph_files(weights: Path) -> dict[str, bytes]:
    """Only the names and shapes in `weights` are read."""
    with safe_open(weights, "numpy") as stored:
        names = stored.keys()
        shapes = {name: stored.get_slice(name).get_shape() for name in names}
    files = {}
    needed = {}
    for write in (encoder, decoder):
        graph = Graph(shapes)
        files[f"{write.__name__}.onnx"] = write(graph)
        needed[write.__name__] = graph.weights
    return files | {WEIGHT_SHAPES: json.dumps(needed).encode()}


if __name__ == "__main__":
    for name, content in graph_files(SAM.folder(download=True) / SAM.files[-1]).items():
        write_bytes(GRAPHS / name, content)
