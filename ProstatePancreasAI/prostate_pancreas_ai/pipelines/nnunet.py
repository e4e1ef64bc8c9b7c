"""Hand a scan to nnU-Net as its own reader would, and name what comes back."""

from typing import Any

import numpy as np

from ..core.errors import NoConfidentResult
from ..core.progress import Progress
from ..imaging.resample import resample
from ..imaging.volume import AxialView, Grid, Volume, bounding_box, turned_grid
from ..models.meanings import meanings, output_values
from .masks import Found


def segment_with_nnunet(scans: list[Volume], stored: Grid, model: Any, progress: Progress) -> Found:
    """`scans` are the channels, the first in axial order; `stored` is its grid as it lay in its file."""
    card, axial = model.card, scans[0].grid
    to_ras = card.preprocessing["to_ras"]
    grid = turned_grid(axial, "SAR") if to_ras else stored
    channels = [
        resample(one.with_array(one.array.astype(np.float32, copy=False)), grid, nearest=one is scans[0])
        for one in scans
    ]
    progress(0.0, f"Running {card.name}")
    answer = AxialView(grid).apply(model.labels(np.stack(channels), grid.spacing.tolist()))
    values = output_values(card.labels, card.organ)
    labels = np.array([values.get(key or "", 0) for key in meanings(card.labels, card.organ)], np.uint8)[answer]
    box = bounding_box(labels)
    if box is None:
        raise NoConfidentResult(f"{card.name} found no {card.organ} in this scan.")
    notes = []
    if not to_ras and not np.allclose(stored.affine, axial.affine):
        notes.append(
            "This nnU-Net takes scans as their axes are stored. Check that its training scans were stored alike."
        )
    return Found(box, labels[box], None, notes)
