"""Segment one scan. The panel, the command and the Python API all come here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..core.errors import InputError, NoConfidentResult
from ..core.files import PathLike
from ..core.progress import Progress, part_of, silent
from ..core.structures import ORGANS
from ..imaging.markups import Markups, read_markups
from ..imaging.mask_output import MaskOutput
from ..imaging.reading import read_volume
from ..imaging.resample import resample
from ..imaging.segments import Mask, Segmentation
from ..imaging.suitability import check_scan
from ..imaging.volume import AxialView, Grid, Volume, to_axial
from ..measure.sizes import longest_axial_diameter_mm
from ..models.catalogue import Entry
from ..models.device import most_telling
from ..pipelines.chain import OTHERS_PIPELINES, drawn_values, load_entry, segmentation_entries
from ..pipelines.masks import Found, sizeable_pieces


@dataclass(frozen=True)
class SegmentationResult:
    segmentation: Segmentation
    volumes_ml: dict[str, float]
    confidence: float | None
    """The Dice that the model expects of itself. It ranks cases; it is not a measurement. nnU-Net gives none."""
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


def _search_region(roi: PathLike | Markups, scan: Volume) -> Volume:
    boxes = read_markups(roi).boxes
    if len(boxes) != 1:
        raise InputError(f"The ROI file holds {len(boxes)} boxes. Save one Markups ROI.")
    return boxes[0].mask(scan.grid)


def _find(
    scans: list[Volume], stored: Grid, models: list[Any], threshold: float, allowed: Volume | None, progress: Progress
) -> Found:
    # Imported here, since a prostate run would spend a fifth of its time loading what the others need.
    scan, first = scans[0], models[0]
    pipeline = first.card.pipeline
    if pipeline == "locate-then-refine":
        from ..pipelines.prostate_zones import segment_prostate

        found = segment_prostate(scan, first, threshold, allowed, progress)
    elif pipeline == "whole-volume":
        from ..pipelines.prostate_vit import segment_with_vit

        found = segment_with_vit(scans, first, threshold)
    elif pipeline == "slice-search":
        from ..pipelines.pancreas_organ import segment_organ

        found = segment_organ(scan, first, threshold, allowed, part_of(progress, 0, 0.9))
    elif pipeline == "nnunet":
        from ..pipelines.nnunet import segment_with_nnunet

        found = segment_with_nnunet(scans, stored, first, progress)
    elif pipeline == "sliding-window":
        from ..pipelines.sliding_window import segment_by_windows

        near = allowed.grid if allowed else None
        if models[1:] and models[1].card.preceded_by:
            rough = segment_by_windows([scan], first, first.card.threshold, near, part_of(progress, 0, 0.4))
            near = scan.grid.region(Mask.of(sizeable_pieces(rough.labels > 0), rough.box).box)
            first, progress = models[1], part_of(progress, 0.4, 1)
        found = segment_by_windows(scans, first, threshold, near, progress)
    else:
        raise InputError(f"{first.card.name} uses the pipeline {pipeline!r}. Update ProstatePancreasAI.")
    if models[-1].card.task == "refinement":
        from ..pipelines.pancreas_tumor import add_tumor

        found = add_tumor(scan, found, models[-1], part_of(progress, 0.9, 1))
    if allowed is not None:
        found.labels[~resample(allowed, scan.grid.region(found.box))] = 0
        if not found.labels.any():
            raise NoConfidentResult(
                f"{first.card.name} found no {first.card.organ} inside the ROI. Move or enlarge it."
            )
    return found


def _with_alternative(error: NoConfidentResult, organ: str, entries: list[Entry]) -> NoConfidentResult:
    if entries[0].card.pipeline in OTHERS_PIPELINES:
        return error
    name = ORGANS[organ].published_model
    return NoConfidentResult(
        f"{error} Or try the model {name}, a download that has not yet run with its published weights."
    )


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
    download: bool = False,
    series: str | int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> SegmentationResult:
    """Segment "prostate" or "pancreas". Raises InputError, or NoConfidentResult rather than give a doubtful mask."""
    entries = segmentation_entries(organ, model, located=roi is not None)
    target = None if output is None else MaskOutput(Path(output), overwrite, image, ORGANS[organ].modality, series)
    card = [entry.card for entry in entries if entry.card.task == "segmentation"][-1]
    if threshold is not None and card.pipeline == "nnunet":
        raise InputError("nnU-Net has no threshold to set. Leave it out.")
    threshold = card.threshold if threshold is None else threshold
    if not 0 < threshold < 1:
        raise InputError(f"The threshold is {threshold}. Give a probability between 0 and 1.")
    others = {"adc": adc, "high_b": high_b}
    if {name for name, source in others.items() if source is not None} != set(card.inputs[1:]):
        raise InputError(f"{card.name} takes {', '.join(card.inputs)}. Give exactly those, with --adc and --high-b.")

    progress(0.0, "Reading the scan")
    volume = read_volume(image, ORGANS[organ].modality, series)
    check_scan(volume, organ)
    scan = to_axial(volume)
    allowed = None if roi is None else _search_region(roi, scan)
    scans = [scan, *(read_volume(others[name] or "") for name in card.inputs[1:])]
    models = [load_entry(entry, download, progress) for entry in entries]
    if correct_bias:
        from .correct_bias import correct_bias as corrected

        scans[0] = corrected(scan, method=correct_bias).corrected
    try:
        found = _find(scans, volume.grid, models, threshold, allowed, part_of(progress, 0.1, 0.95))
    except NoConfidentResult as error:
        raise _with_alternative(error, organ, entries) from None

    labels = np.zeros(volume.array.shape, np.uint8)
    AxialView(volume.grid).apply(labels)[found.box] = found.labels
    provenance = {
        "software": f"ProstatePancreasAI {__version__}",
        "models": [one.card.identity for one in models],
        "parameters": {"threshold": threshold, "roi": roi is not None, "correct_bias": correct_bias},
        "device": most_telling([one.placement.description for one in models]),
    }
    values, voxel_ml = drawn_values(entries), volume.grid.voxel_ml
    segmentation = Segmentation.from_label_map(labels, volume.grid, values).made_by(provenance)
    volumes = {ORGANS[organ].whole: segmentation.mask().count * voxel_ml}
    volumes |= {part: segmentation.mask(part).count * voxel_ml for part in values if part not in volumes}
    diameter = longest_axial_diameter_mm(segmentation.mask("tumor"), volume.grid) if volumes.get("tumor") else None
    notes = found.notes + (target.write(segmentation) if target else [])
    progress(1.0, "Done")
    return SegmentationResult(segmentation, volumes, found.confidence, notes, provenance, diameter)
