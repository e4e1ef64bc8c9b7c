"""Segment one scan. The panel, the command and the Python API all come here."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..errors import InputError
from ..files import PathLike, check_output
from ..imaging.markups import Markups, read_markups
from ..imaging.reading import read_volume
from ..imaging.segment_files import write_segmentation
from ..imaging.segments import PROVENANCE_TAG, Segmentation
from ..imaging.suffixes import check_image_output
from ..imaging.volume import AxialView, Volume, to_axial
from ..models.runner import OnnxModel, load_model
from ..progress import Progress, part_of, silent
from ..structures import ORGANS
from .masks import Found
from .measure import longest_axial_diameter_mm
from .suitability import check_scan


@dataclass(frozen=True)
class SegmentationResult:
    segmentation: Segmentation
    volumes_ml: dict[str, float]
    confidence: float
    """The Dice that the model expects of itself. It ranks cases; it is not a measurement."""
    notes: list[str]
    provenance: dict[str, Any]
    tumor_diameter_mm: float | None = None

    def summary(self) -> dict[str, Any]:
        diameter = {"tumor_diameter_mm": self.tumor_diameter_mm} if "tumor" in self.volumes_ml else {}
        return {
            "volumes_ml": self.volumes_ml,
            **diameter,
            "confidence": self.confidence,
            "notes": self.notes,
            **self.provenance,
        }


def segmentation_models(organ: str, model: PathLike | None) -> list[OnnxModel]:
    """The chosen model, then the one that works inside its result, if there is one."""
    if organ not in ORGANS:
        raise InputError(f"There is no model for {organ!r}. Choose {' or '.join(ORGANS)}.")
    chosen = load_model(model or ORGANS[organ].default_model)
    if chosen.card.organ != organ or chosen.card.task not in ("segmentation", "refinement"):
        raise InputError(
            f"{chosen.card.name} is for {chosen.card.organ} {chosen.card.task}. Choose a {organ} segmentation model."
        )
    whole_only = chosen.card.labels[1:] == [ORGANS[organ].whole] and chosen.card.pipeline == "whole-volume"
    needed = {"tumor"} if chosen.card.task == "refinement" else set(ORGANS[organ].parts) - {"tumor"}
    if chosen.card.labels[:1] != ["background"] or not (whole_only or needed <= set(chosen.card.labels)):
        raise InputError(
            f"The labels of {chosen.card.name} must start with background and include {', '.join(sorted(needed))}."
        )
    if chosen.card.task == "refinement":
        return [load_model(ORGANS[organ].default_model), chosen]
    return [chosen, load_model(chosen.card.followed_by)] if chosen.card.followed_by else [chosen]


def _search_region(roi: PathLike | Markups, scan: Volume) -> Volume:
    boxes = read_markups(roi).boxes
    if len(boxes) != 1:
        raise InputError(f"The ROI file holds {len(boxes)} boxes. Save one Markups ROI.")
    return boxes[0].mask(scan.grid)


def _find(
    scans: list[Volume], models: list[OnnxModel], threshold: float, allowed: Volume | None, progress: Progress
) -> Found:
    # Imported here, since a prostate run would spend a fifth of its time loading what the pancreas needs.
    pipeline, scan = models[0].card.pipeline, scans[0]
    if pipeline == "locate-then-refine":
        from .prostate import segment_prostate

        found = segment_prostate(scan, models[0], threshold, allowed, progress)
    elif pipeline == "whole-volume":
        from .prostate_vit import segment_with_vit

        found = segment_with_vit(scans, models[0], threshold)
    elif pipeline == "slice-search":
        from .pancreas_organ import segment_organ

        found = segment_organ(scan, models[0], threshold, allowed, part_of(progress, 0, 0.9))
    else:
        raise InputError(f"{models[0].card.name} uses the pipeline {pipeline!r}. Update ProstatePancreasAI.")
    if len(models) > 1:
        from .pancreas_tumor import add_tumor

        found = add_tumor(scan, found, models[1], part_of(progress, 0.9, 1))
    if allowed is not None:
        from ..imaging.resample import resample

        found.labels[~resample(allowed, scan.grid.region(found.box))] = 0
    return found


def segment(
    organ: str,
    image: PathLike | Volume,
    output: PathLike | None = None,
    *,
    model: PathLike | None = None,
    roi: PathLike | Markups | None = None,
    threshold: float | None = None,
    correct_bias: str | None = None,
    adc: PathLike | Volume | None = None,
    high_b: PathLike | Volume | None = None,
    series: str | int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> SegmentationResult:
    """Segment "prostate" or "pancreas". Raises InputError, or NoConfidentResult rather than give a doubtful mask."""
    if output is not None:
        check_image_output(Path(output))
        check_output(Path(output), overwrite, (image,))
    models = segmentation_models(organ, model)
    threshold = models[0].card.threshold if threshold is None else threshold
    if not 0 < threshold < 1:
        raise InputError(f"The threshold is {threshold}. Give a probability between 0 and 1.")
    progress(0.0, "Reading the scan")
    volume = read_volume(image, ORGANS[organ].modality, series)
    check_scan(volume, organ)
    scan = to_axial(volume)
    allowed = None if roi is None else _search_region(roi, scan)
    others = {"adc": adc, "high_b": high_b}
    if {name for name, source in others.items() if source is not None} != set(models[0].card.inputs[1:]):
        raise InputError(
            f"{models[0].card.name} takes {', '.join(models[0].card.inputs)}. Give exactly those, with --adc "
            "and --high-b."
        )
    scans = [scan, *(read_volume(others[name] or "") for name in models[0].card.inputs[1:])]
    if correct_bias:
        from ..bias.correct import correct_bias as corrected

        scans[0] = corrected(scan, method=correct_bias).corrected
    found = _find(scans, models, threshold, allowed, part_of(progress, 0.1, 0.95))

    labels = np.zeros(volume.array.shape, np.uint8)
    AxialView(volume.grid).apply(labels)[found.box] = found.labels
    provenance = {
        "software": f"ProstatePancreasAI {__version__}",
        "models": [one.card.identity for one in models],
        "parameters": {"threshold": threshold, "roi": roi is not None, "correct_bias": correct_bias},
        "device": models[0].device,
    }
    voxel_ml = volume.grid.voxel_ml
    parts = (ORGANS[organ].whole,) if ORGANS[organ].whole in models[0].card.labels else ORGANS[organ].parts
    segmentation = Segmentation.from_label_map(labels, volume.grid, parts).tagged(
        {PROVENANCE_TAG: json.dumps(provenance)}
    )
    volumes = {ORGANS[organ].whole: segmentation.mask().count * voxel_ml}
    volumes |= {part: segmentation.mask(part).count * voxel_ml for part in parts}
    diameter = longest_axial_diameter_mm(segmentation.mask("tumor"), volume.grid) if volumes.get("tumor") else None
    if output is not None:
        write_segmentation(segmentation, Path(output))
    progress(1.0, "Done")
    return SegmentationResult(segmentation, volumes, found.confidence, found.notes, provenance, diameter)
