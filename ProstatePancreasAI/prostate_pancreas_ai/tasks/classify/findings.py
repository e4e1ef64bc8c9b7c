"""Score a study's marked findings, scan its gland, or score the gland as a whole."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from ...core.errors import InputError
from ...core.files import PathLike
from ...core.progress import Progress
from ...imaging.markups import Markups, read_markups
from ...imaging.resample import resample, resize
from ...imaging.segment_files import read_segmentation
from ...imaging.segments import Segmentation
from ...imaging.study import Study
from ...imaging.volume import Volume, bounding_box
from ...models.catalogue import extra_for
from ...models.device import most_telling
from ...pipelines.findings.patches import FINDING_PATCHES, Patch, PatchCutter, is_anterior
from ...pipelines.findings.scorers import Scorer
from ...pipelines.hybrid.patches import spread
from .candidates import ranked_candidates

MAX_FINDINGS = 100
_FARTHEST_FROM_GLAND_MM = 15
_SCAN_MM, _MOST_CANDIDATES, _CANDIDATE_RADIUS_MM = 2.0, 5, 10
_EXPLORATORY = "Exploratory: the model was trained on suspicious findings only, and has never seen normal tissue."
Answer = tuple[dict[str, Any], dict[str, Volume], Segmentation | None, list[dict[str, Any]]]


def _marked(findings: PathLike | Markups | Segmentation) -> list[tuple[str, np.ndarray]]:
    """Each finding's label and LPS position. A segment counts at its deepest point, and a box at its centre."""
    if isinstance(findings, Markups) or (
        not isinstance(findings, Segmentation) and Path(findings).suffix.lower() == ".json"
    ):
        markups = read_markups(findings)
        marked = [(point.label, point.position) for point in markups.points]
        marked += [(f"Box {index}", box.centre) for index, box in enumerate(markups.boxes, 1)]
    else:
        drawn, marked = read_segmentation(findings), []
        for one in drawn.segments:
            if not one.mask.count:
                raise InputError(f"The finding {one.label} is an empty segment. Draw it, or remove it.")
            depth = ndimage.distance_transform_edt(np.pad(one.mask.voxels, 1), drawn.grid.spacing)[1:-1, 1:-1, 1:-1]
            deepest = np.argwhere(depth == depth.max())
            marked.append((one.label, drawn.grid.region(one.mask.box).positions(deepest[len(deepest) // 2])))
    if not 0 < len(marked) <= MAX_FINDINGS:
        raise InputError(f"There are {len(marked)} findings. Mark 1 to {MAX_FINDINGS}, or give none to scan the gland.")
    return marked


def _side_by_side(rows: list[dict[str, Any]], patches: list[Patch], scorers: list[Scorer]) -> None:
    for index, scorer in enumerate(scorers if rows else ()):
        for row, probability in zip(rows, scorer.probabilities(patches).tolist(), strict=True):
            row |= {"probability": probability} if index == 0 else {}
            row |= {scorer.card.name: probability} if len(scorers) > 1 else {}


def _occlusion_map(scorer: Scorer, patches: list[Patch], positions: list[np.ndarray], t2: Volume) -> Volume:
    array = np.zeros(t2.array.shape, np.float32)
    half = np.round(np.prod(FINDING_PATCHES[0]) / 2 / t2.grid.spacing[1:]).astype(int)
    for patch, position in zip(patches, positions, strict=True):
        k, j, i = t2.grid.indices(position).round().astype(int)
        padded = np.pad(array[k], half[:, None].repeat(2, 1))
        region = padded[j : j + 2 * half[0], i : i + 2 * half[1]]
        np.maximum(region, resize(scorer.occlusion(patch), region.shape), out=region)
        array[k] = padded[half[0] : -half[0], half[1] : -half[1]]
    return t2.with_array(array)


def _at_findings(cutter: PatchCutter, gland: Volume, findings: Any, scorers: list[Scorer]) -> tuple[Any, ...]:
    marked, tissue = _marked(findings), gland.grid.positions(np.argwhere(gland.array))
    for label, position in marked:
        if (away := np.linalg.norm(tissue - position, axis=1).min()) > _FARTHEST_FROM_GLAND_MM or not cutter.covers(
            position
        ):
            raise InputError(
                f"The finding {label} lies {away:.0f} mm outside the gland, or outside a scan. Check its position."
            )
    positions = [position for _, position in marked]
    patches = [cutter.at(position, is_anterior(position, gland)) for position in positions]
    rows = [
        {"label": label, "probability": None} | dict(zip(("l_mm", "p_mm", "s_mm"), at.tolist(), strict=True))
        for label, at in marked
    ]
    for row, patch in zip(rows, patches, strict=True):
        row["anterior"] = patch.anterior
    _side_by_side(rows, patches, scorers)
    return {"findings": rows}, {"occlusion": _occlusion_map(scorers[0], patches, positions, gland)}, None, patches


def _scan(cutter: PatchCutter, gland: Volume, scorers: list[Scorer], progress: Progress) -> tuple[Any, ...]:
    coarse = gland.grid.with_pixels(_SCAN_MM)
    grid = coarse.region(bounding_box(resample(gland, coarse), 1) or ())
    inside = resample(gland, grid)
    # A pretrained backbone is a hundred times slower, so it looks at every other place.
    centres = np.argwhere(inside)
    centres = centres[(centres[:, 1:] % 2 == 0).all(1)] if extra_for(scorers[0].folder) else centres
    # Normal anterior stroma is dark too, so the scan leaves out what "anterior" says about a marked finding.
    scores = []
    for start in range(0, len(centres), 64):
        progress(0.2 + 0.7 * start / len(centres), "Scanning the gland")
        scores.append(
            scorers[0].probabilities([cutter.at(position) for position in grid.positions(centres[start : start + 64])])
        )
    probability = spread(centres, np.concatenate(scores), inside, grid)
    free = inside.copy()
    regions: list[np.ndarray] = []
    places = np.moveaxis(np.indices(grid.shape), 0, -1) * grid.spacing
    is_peak = (probability == ndimage.maximum_filter(probability, 3)) & (probability > scorers[0].card.threshold)
    for peak in map(tuple, np.argwhere(is_peak)[np.argsort(-probability[is_peak], kind="stable")]):
        if free[peak] and len(regions) < _MOST_CANDIDATES:
            distance = np.linalg.norm(places - places[peak], axis=-1)
            around = ndimage.label(
                free
                & (distance < _CANDIDATE_RADIUS_MM)
                & (probability >= 0.75 * probability[peak])
                & (probability <= probability[peak])
            )[0]
            regions.append(around == around[peak])
            free &= distance >= _CANDIDATE_RADIUS_MM
    rows, candidates = ranked_candidates(regions, probability, grid, "exploratory")
    patches = [cutter.at(np.array([row["l_mm"], row["p_mm"], row["s_mm"]])) for row in rows]
    _side_by_side(rows, patches, scorers)
    details = {
        "candidates": rows,
        "exploratory": True,
        "notes": [_EXPLORATORY],
        "patient_score": float(probability.max()),
    }
    return details, {"probability": Volume(probability, grid.affine)}, candidates, patches


def score_study(
    study: Study,
    gland: Volume,
    findings: Any,
    models: list[PathLike],
    features: bool,
    download: bool,
    progress: Progress,
) -> Answer:
    scorers, cutter = [Scorer(model, download) for model in models], PatchCutter(study)
    levels = {scorer.settings.level for scorer in scorers}
    if "gland" in levels and (findings is not None or len(scorers) > 1):
        raise InputError(
            "A model trained on patients' labels scores the whole gland, on its own. Leave out findings and "
            "other models."
        )
    progress(0.2, "Scoring")
    if "gland" in levels:
        patches = cutter.gland(gland, scorers[0].settings.guided)
        details, maps, candidates = {"patient_score": scorers[0].pooled_probability(patches)}, {}, None
    elif findings is None:
        details, maps, candidates, patches = _scan(cutter, gland, scorers, progress)
    else:
        details, maps, candidates, patches = _at_findings(cutter, gland, findings, scorers)
        details["patient_score"] = max(row["probability"] for row in details["findings"])  # type: ignore[attr-defined]
    summary: dict[str, Any] = {
        **details,
        "threshold": scorers[0].card.threshold,
        "models": [scorer.card.identity for scorer in scorers],
        "device": most_telling([scorer.device for scorer in scorers]),
    }
    table = []
    if features and patches:
        labels = [row["label"] for row in summary.get("findings") or summary.get("candidates", [])] or [
            f"Slice {at + 1}" for at in range(len(patches))
        ]
        table = [{"label": label} for label in labels]
        for scorer in {one.settings.features: one for each in scorers for one in each.members or [each]}.values():
            values, names = scorer.features(patches)
            for row, own in zip(table, values.tolist(), strict=True):
                row |= dict(zip(names, own, strict=True))
    return summary, maps, candidates, table
