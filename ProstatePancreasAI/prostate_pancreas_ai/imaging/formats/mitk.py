"""MITK's segmentation: a .nrrd with a component for each group of labels, and their names in its header."""

import json
from pathlib import Path

from ...core.errors import InputError, private
from ..segments import Mask, Segment, Segmentation
from ..volume import Grid, Volume

LABEL_GROUPS = "org.mitk.multilabel.segmentation.labelgroups"


def read_label_groups(volume: Volume, header: dict[str, str], path: Path) -> Segmentation:
    layers = volume.array if volume.array.ndim == 4 else volume.array[..., None]
    segments = []
    try:
        for index, group in enumerate(json.loads(header[LABEL_GROUPS])):
            for label in group["labels"] or ():
                value = int(label["value"])
                if value:
                    segments.append(Segment(str(label["name"]), Mask.of(layers[..., index] == value), value))
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{private(path)} has a damaged list of labels. Save it again from MITK.") from error
    return Segmentation(Grid(layers.shape[:3], volume.affine), tuple(segments))
