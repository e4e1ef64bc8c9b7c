"""Earlier states of a mask. They are attributes of its node, so they are saved with it and cannot be edited.

They are kept in the scan's voxels, so they follow whatever transform the scan gets.
"""

import base64
import json
import zlib
from typing import Any

import numpy as np

from prostate_pancreas_ai.imaging.alignment import on_grid
from prostate_pancreas_ai.imaging.authorship import Author, segment_origin
from prostate_pancreas_ai.imaging.segments import Mask, Segment, Segmentation, box_shape

from .frames import Frame
from .segmentations import referenceVolume, segmentationFromNode
from .volumes import gridOf

_ORIGINAL = "ProstatePancreasAI.Original"


def onScan(node: Any, scan: Any, only: str = "") -> Segmentation:
    """The node's segments, or only one, on exactly the scan's grid."""
    grid = gridOf(scan)
    return on_grid(segmentationFromNode(node, Frame.of(scan), grid, only), grid)


def packMask(mask: Mask) -> dict[str, Any]:
    bits = base64.b64encode(zlib.compress(np.packbits(mask.voxels).tobytes())).decode()
    return {"box": [[int(part.start), int(part.stop)] for part in mask.box], "bits": bits}


def unpackMask(packed: dict[str, Any]) -> Mask:
    box = tuple(slice(*ends) for ends in packed["box"])
    shape = box_shape(box)
    bits = np.frombuffer(zlib.decompress(base64.b64decode(packed["bits"])), np.uint8)
    return Mask(box, np.unpackbits(bits, count=int(np.prod(shape))).reshape(shape).astype(bool))


def keepOriginal(node: Any, original: Segmentation) -> None:
    """`original` is what the AI drew, on the grid of the node's scan."""
    segments = [
        {
            "name": segment.label,
            "terminology": segment.terminology,
            "color": segment.color,
            "tags": dict(segment.tags),
            "isAsMade": segment.is_as_made(original.grid),
            **packMask(segment.mask),
        }
        for segment in original.segments
    ]
    node.SetAttribute(_ORIGINAL, json.dumps({"shape": [*map(int, original.grid.shape)], "segments": segments}))


def hasOriginal(node: Any) -> bool:
    return node is not None and bool(node.GetAttribute(_ORIGINAL)) and referenceVolume(node) is not None


def keepIfUnedited(node: Any) -> None:
    """For a mask that a model made, as long as nobody has touched it."""
    scan = referenceVolume(node)
    if scan is None or scan.GetImageData() is None or hasOriginal(node):
        return
    drawn = onScan(node, scan)
    if {segment_origin(segment, drawn.grid).author for segment in drawn.filled} == {Author.MODEL}:
        keepOriginal(node, drawn)


def originalOf(node: Any) -> Segmentation | None:
    """In the frame of the node's scan."""
    if not hasOriginal(node):
        return None
    stored, grid = json.loads(node.GetAttribute(_ORIGINAL)), gridOf(referenceVolume(node))
    if tuple(stored["shape"]) != tuple(grid.shape):
        return None
    segments = []
    for entry in stored["segments"]:
        color = tuple(entry["color"]) if entry["color"] else None
        segment = Segment(entry["name"], unpackMask(entry), None, entry["terminology"], color, entry["tags"])
        segments.append(segment.marked_as_made(grid) if entry["isAsMade"] else segment)
    return Segmentation(grid, tuple(segments))
