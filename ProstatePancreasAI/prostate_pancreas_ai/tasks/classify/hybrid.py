"""HBR-Net-18's answer for one gland, beside the simple epithelium and lumen rule."""

from typing import Any

import numpy as np

from ...core.files import PathLike
from ...core.progress import Progress
from ...imaging.resample import resample
from ...imaging.segments import Segmentation
from ...imaging.volume import Volume
from ...models.runner import load_model
from ...pipelines.hybrid.patches import Settings, prepare, probability_map, regions_of, simple_rule
from .candidates import ranked_candidates


def score_with_hbr(
    volumes: list[Volume], mask: Volume, model: PathLike, progress: Progress
) -> tuple[dict[str, Any], dict[str, Volume], Segmentation]:
    network = load_model(model, pipeline="hbr-patches")
    settings = network.card.settings(Settings)
    progress(0.2, "Correcting the bias")
    gland = prepare(volumes, mask, settings)
    progress(0.5, "Scoring patches")
    probability, grid = probability_map(gland, network), gland.grid

    def verdict(regions: list[np.ndarray]) -> dict[str, Any]:
        return {
            "positive": bool(regions),
            "largest_region_ml": float(regions[0].sum() * grid.voxel_ml) if regions else 0.0,
        }

    regions = regions_of(probability >= network.card.threshold, grid, settings.min_ml)
    rows, candidates = ranked_candidates(
        regions, probability, grid, "trained on simulated data" if network.card.simulated else ""
    )
    details = {
        "patient": verdict(regions),
        "min_region_ml": settings.min_ml,
        "candidates": rows,
        "models": [network.card.identity],
        "device": network.placement.description,
    }
    maps = {"probability": Volume(probability, grid.affine)}
    if not settings.relative:
        rule = simple_rule(*(resample(one, grid) for one in volumes[:2])) & gland.mask
        details["simple_rule"] = verdict(regions_of(rule, grid, settings.min_ml))
        maps["simple_rule"] = Volume(rule.astype(np.uint8), grid.affine)
    return details, maps, candidates
