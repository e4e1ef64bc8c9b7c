"""Suspicious regions as ranked segments."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...imaging.segments import PROBABILITY_TAG, Mask, Segment, Segmentation
from ...imaging.volume import Grid


def ranked_candidates(
    regions: list[np.ndarray], probability: np.ndarray, grid: Grid, caveat: str
) -> tuple[list[dict[str, Any]], Segmentation]:
    rows, segments = [], []
    for rank, region in enumerate(sorted(regions, key=lambda region: -probability[region].max()), 1):
        peak = np.unravel_index((probability * region).argmax(), region.shape)
        label, value = f"Candidate {rank}{f' ({caveat})' if caveat else ''}", float(probability[peak])
        position = dict(zip(("l_mm", "p_mm", "s_mm"), grid.positions(np.array(peak)).tolist(), strict=True))
        rows.append(
            {"label": label, "probability": value, "volume_ml": float(region.sum() * grid.voxel_ml), **position}
        )
        segments.append(
            replace(Segment.known("tumor", Mask.of(region), rank), name=label, tags={PROBABILITY_TAG: f"{value:.4f}"})
        )
    return rows, Segmentation(grid, tuple(segments))
