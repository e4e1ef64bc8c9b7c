"""The pancreas's head, body and tail in silhouette, from the front and from the feet, with its tumors."""

from typing import TYPE_CHECKING

import numpy as np

from ..imaging.segments import Mask
from ..imaging.volume import AxialView
from ..measure.measured import Measurements
from .canvas import axes_at
from .case_view import LESION_COLOR

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ASPECT = 0.3
_COLORS = {"pancreas_head": "#f3c77e", "pancreas_body": "#a8d3ee", "pancreas_tail": "#a5d9c3"}
_VIEWS = {"From the front": 1, "From the feet": 0}


def has_parts(found: Measurements) -> bool:
    return any(structure.name in _COLORS for structure in found.structures)


def place_pancreas_map(figure: "Figure", found: Measurements, left: float, top: float, inches: float) -> None:
    from scipy import ndimage

    parts = [
        (structure.name.removeprefix("pancreas_").capitalize(), structure.region.mask, _COLORS[structure.name])
        for structure in found.structures
        if structure.name in _COLORS
    ]
    tumors = [(f"#{at}", lesion.region.mask, LESION_COLOR) for at, lesion in enumerate(found.lesions, 1)]
    box = tuple(slice(part.start - 3, part.stop + 3) for part in Mask.union(mask for _, mask, _ in parts + tumors).box)
    view = AxialView(found.grid.region(box))
    for index, (title, along) in enumerate(_VIEWS.items()):
        axes = axes_at(figure, left + index * inches / 2, top + 0.2, inches / 2 - 0.1, inches * ASPECT - 0.2)
        pixel_mm = np.delete(view.grid.spacing, along)
        covered = view.apply(Mask.union(mask for _, mask, _ in tumors).over(box)).any(along)
        for label, mask, color in (drawn for drawn in parts + tumors if drawn[1].count):
            seen = view.apply(mask.over(box)).any(along)
            y, x = (np.arange(size) * step for size, step in zip(seen.shape, pixel_mm, strict=True))
            axes.contourf(x, y, ndimage.gaussian_filter(seen * 1.0, 0.5), [0.4, 2], colors=[color], alpha=0.9)
            is_tumor = color is LESION_COLOR
            room = ndimage.distance_transform_edt(seen if is_tumor else seen & ~covered, pixel_mm)
            if room.any():
                row, column = np.unravel_index(room.argmax(), room.shape) * pixel_mm
                axes.text(column, row, label, ha="center", va="center", size=7, color="white" if is_tumor else "black")
        axes.set_aspect("equal", anchor="N")
        if along == 0:
            axes.invert_yaxis()
        axes.set_title(f"R      {title}      L", size=8, pad=2)
