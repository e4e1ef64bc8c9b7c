"""Segment one scan. The panel, the command and the Python API all come here."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .. import __version__
from ..core.errors import InputError, NoConfidentResult
from ..core.files import PathLike
from ..core.progress import Progress, part_of, silent
from ..core.structures import ORGANS
from ..imaging.cut_off import cut_sides
from ..imaging.markups import Markups, read_markups
from ..imaging.mask_output import MaskOutput
from ..imaging.reading import read_volume
from ..imaging.segments import Segmentation
from ..imaging.suitability import check_scan
from ..imaging.volume import AxialView, Volume, to_axial
from ..measure.sizes import longest_axial_diameter_mm
from ..pipelines.base import Pipeline, Request
from ..pipelines.prediction import Prediction
from ..pipelines.registry import open_segmenter, refiners_of
from .given_mask import given_organ

_AROUND_MASK_MM = 20


@dataclass(frozen=True)
class SegmentationResult:
    segmentation: Segmentation
    volumes_ml: dict[str, float]
    confidence: float | None
    """The Dice that the model expects of itself. nnU-Net gives none."""
    notes: list[str]
    provenance: dict[str, Any]
    prediction: Prediction
    """The probabilities behind the masks, in axial order."""
    tumor_diameter_mm: float | None = None
    cut_off: list[str] = field(default_factory=list)
    """The patient's sides at which the organ runs into the edge of the scan."""

    def summary(self) -> dict[str, Any]:
        diameter = {"tumor_diameter_mm": self.tumor_diameter_mm} if "tumor" in self.volumes_ml else {}
        return {
            "volumes_ml": self.volumes_ml,
            **diameter,
            "confidence": self.confidence,
            "cut_off": self.cut_off,
            "notes": self.notes,
            **self.provenance,
        }


def cut_off_notes(organ: str, sides: list[str]) -> list[str]:
    note = f"The {organ} is cut by the edge of the scan ({', '.join(sides)}), so its volume is too small."
    return [note] if sides else []


def _search_region(roi: PathLike | Markups, scan: Volume) -> Volume:
    boxes = read_markups(roi).boxes
    if len(boxes) != 1:
        raise InputError(f"The ROI file holds {len(boxes)} boxes. Save one Markups ROI.")
    return boxes[0].mask(scan.grid)


def _threshold(pipeline: Pipeline, given: float | None) -> float:
    card = pipeline.main.card
    if given is not None and not pipeline.has_threshold:
        raise InputError(f"{card.name} has no threshold to set. Leave it out.")
    if given is not None and not 0 < given < 1:
        raise InputError(f"The threshold is {given}. Give a probability between 0 and 1.")
    return card.threshold if given is None else given


def _further_scans(pipeline: Pipeline, given: dict[str, PathLike | Volume | None]) -> list[PathLike | Volume]:
    card = pipeline.main.card
    wanted = [name for name in card.inputs[1:] if name in given]
    if {name for name, source in given.items() if source is not None} != set(wanted):
        raise InputError(f"{card.name} takes {', '.join(card.inputs)}. Give exactly those.")
    return [given[name] or "" for name in wanted]


def _predict(pipeline: Pipeline, request: Request) -> Prediction:
    card = pipeline.card
    try:
        prediction = pipeline.run(request)
        if request.region is not None:
            prediction = prediction.limited_to(request.region)
            if not prediction.whole.any():
                raise NoConfidentResult(f"{card.name} found no {card.organ} inside the ROI. Move or enlarge it.")
    except NoConfidentResult as error:
        if not pipeline.is_ours:
            raise
        other = ORGANS[card.organ].published_model
        raise NoConfidentResult(
            f"{error} Or try the model {other}, a download that has not yet run with its published weights."
        ) from None
    return prediction


def _result(
    organ: str, volume: Volume, prediction: Prediction, values: dict[str, int], provenance: dict[str, Any]
) -> SegmentationResult:
    labels = AxialView(volume.grid).undo(prediction.label_map(values))
    segmentation = Segmentation.from_label_map(labels, volume.grid, values).made_by(provenance)
    voxel_ml = volume.grid.voxel_ml
    volumes = {ORGANS[organ].whole: segmentation.mask().count * voxel_ml}
    volumes |= {part: segmentation.mask(part).count * voxel_ml for part in values if part not in volumes}
    diameter = longest_axial_diameter_mm(segmentation.mask("tumor"), volume.grid) if volumes.get("tumor") else None
    sides = cut_sides(prediction.mask(), to_axial(volume))
    notes = [*prediction.notes, *cut_off_notes(organ, sides)]
    return SegmentationResult(
        segmentation, volumes, prediction.confidence, notes, provenance, prediction, diameter, sides
    )


def segment(
    organ: str,
    image: PathLike | Volume,
    output: PathLike | None = None,
    *,
    model: PathLike | None = None,
    roi: PathLike | Markups | None = None,
    mask: PathLike | Segmentation | None = None,
    threshold: float | None = None,
    correct_bias: str | None = None,
    adc: PathLike | Volume | None = None,
    high_b: PathLike | Volume | None = None,
    download: bool = False,
    series: str | int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> SegmentationResult:
    """Segment "prostate" or "pancreas". Raises InputError, or NoConfidentResult rather than give a doubtful mask.

    With `mask`, the organ is the user's, and only the tumor is looked for.
    """
    pipeline = open_segmenter(organ, model, located=roi is not None)
    values, modality = pipeline.structures, ORGANS[organ].modality
    if mask is not None:
        pipeline = refiners_of(pipeline)
    target = None if output is None else MaskOutput(Path(output), overwrite, image, modality, series)
    threshold = _threshold(pipeline, threshold)
    further = _further_scans(pipeline, {"adc": adc, "high_b": high_b})

    progress(0.0, "Reading the scan")
    volume = read_volume(image, modality, series)
    check_scan(volume, organ)
    scan = to_axial(volume)
    region = None if roi is None else _search_region(roi, scan)
    others = [read_volume(source) for source in further]
    earlier = None
    if mask is not None:
        earlier = Prediction.certain(scan.grid, {organ: given_organ(organ, scan, mask)}, _AROUND_MASK_MM)
    pipeline.load(download, progress)
    if correct_bias:
        from .correct_bias import correct_bias as corrected

        scan = corrected(scan, method=correct_bias).corrected
    request = Request(
        [scan, *others], region, earlier, threshold, stored=volume.grid, progress=part_of(progress, 0.1, 0.95)
    )
    prediction = _predict(pipeline, request)

    parameters = {"threshold": threshold, "roi": roi is not None, "correct_bias": correct_bias}
    provenance = {
        "software": f"ProstatePancreasAI {__version__}",
        "models": pipeline.identities,
        "parameters": parameters | ({} if mask is None else {"mask": True}),
        "device": pipeline.device,
    }
    result = _result(organ, volume, prediction, values, provenance)
    if target:
        result = replace(result, notes=result.notes + target.write(result.segmentation))
    progress(1.0, "Done")
    return result
