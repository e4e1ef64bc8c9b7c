"""Segment one scan. The panel, the command and the Python API all come here."""

import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..core.errors import InputError, NoConfidentResult
from ..core.files import PathLike, check_output
from ..core.progress import Progress, part_of
from ..core.structures import ORGANS
from ..core.task import task
from ..imaging.cut_off import cut_off_notes, cut_sides
from ..imaging.image_files import write_image_file
from ..imaging.markups import Markups, read_markups
from ..imaging.mask_output import MaskOutput
from ..imaging.reading import read_volume
from ..imaging.segments import Segmentation
from ..imaging.study import read_further
from ..imaging.suffixes import check_image_output
from ..imaging.suitability import check_looks_like_t2, check_scan
from ..imaging.volume import AxialView, Volume, to_axial
from ..measure.doubt import DoubtfulSlice, doubtful_slices
from ..measure.sizes import longest_axial_diameter_mm
from ..models.seen import SeenScans
from ..pipelines.base import Pipeline, Request
from ..pipelines.prediction import Prediction
from ..pipelines.registry import open_segmenter, refiners_of
from .given_mask import given_organ
from .options.segment import SegmentOptions
from .pictures import check_figure, view_of, write_figure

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
    slices_to_check: list[DoubtfulSlice] = field(default_factory=list)
    """The axial slices on which the model expects the most errors, the worst first."""

    def uncertainty(self) -> Volume:
        """On the scan's own grid, from 0 (sure) to 1 (every structure and the background equally likely)."""
        axial, grid = np.zeros(self.prediction.grid.shape, np.float32), self.segmentation.grid
        # Further digits mean nothing, and would keep the file from compressing.
        axial[self.prediction.box] = self.prediction.uncertainty().array.round(3)
        return Volume(AxialView(grid).undo(axial), grid.affine)

    def summary(self) -> dict[str, Any]:
        diameter = {"tumor_diameter_mm": self.tumor_diameter_mm} if "tumor" in self.volumes_ml else {}
        score = {"score": self.prediction.score, "threshold": self.prediction.score_threshold}
        return {
            "volumes_ml": self.volumes_ml,
            **diameter,
            "confidence": self.confidence,
            **(score if self.prediction.score is not None else {}),
            "cut_off": self.cut_off,
            "slices_to_check": [asdict(one) for one in self.slices_to_check],
            "notes": self.notes,
            **self.provenance,
        }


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


def _check_uncertainty_output(path: Path, options: SegmentOptions, pipeline: Pipeline) -> None:
    if not pipeline.has_threshold:
        raise InputError(f"{pipeline.card.name} gives labels and no probabilities. Leave out --uncertainty.")
    if options.output is not None and path.resolve() == Path(options.output).resolve():
        raise InputError("The mask and the uncertainty each need a file of their own.")
    check_image_output(path)
    check_output(path, options.overwrite)


def _further_scans(pipeline: Pipeline, offered: dict[str, PathLike | Volume | None]) -> dict[str, PathLike | Volume]:
    """In the order of the model's channels."""
    card, given = pipeline.main.card, {name: source for name, source in offered.items() if source is not None}
    wanted = [name for name in card.inputs[1:] if name in offered]
    if set(given) != set(wanted):
        raise InputError(f"{card.name} takes {', '.join(card.inputs)}. Give exactly those. Use --adc and --high-b.")
    return {name: given[name] for name in wanted}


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
            f"{error.wording} Or try the model {other}, a download that has not yet run with its published weights."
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
    whole = prediction.mask()
    doubtful = doubtful_slices(prediction.chance_of_error(), len(whole.voxels), volume.grid)
    sides = cut_sides(whole, to_axial(volume), organ)
    notes = [*prediction.notes, *cut_off_notes(organ, sides)]
    return SegmentationResult(
        segmentation, volumes, prediction.confidence, notes, provenance, prediction, diameter, sides, doubtful
    )


def _provenance(options: SegmentOptions, pipeline: Pipeline, threshold: float, volume: Volume) -> dict[str, Any]:
    parameters = {"threshold": threshold, "roi": options.roi is not None, "correct_bias": options.correct_bias}
    switches = {"mask": options.mask is not None, "candidate": options.candidate}
    seen = SeenScans.by(*(leaf.card for leaf in pipeline.leaves))
    return {
        "software": f"ProstatePancreasAI {__version__}",
        "models": pipeline.identities,
        "parameters": parameters | {name: True for name, is_used in switches.items() if is_used},
        "device": pipeline.device,
        "seen_in_training": seen.include(volume) or (False if seen.complete else None),
    }


@task(SegmentOptions)
def segment(options: SegmentOptions, progress: Progress) -> SegmentationResult:
    """Segment "prostate" or "pancreas". Raises InputError, or NoConfidentResult rather than give a doubtful mask.

    With `mask`, the organ is the user's, and only the tumor is looked for.
    """
    organ, modality = options.organ, ORGANS[options.organ].modality
    if options.mask is not None and options.roi is not None:
        raise InputError("A mask of the organ leaves nothing to search for in an ROI. Give one or the other.")
    pipeline = open_segmenter(organ, options.model, located=options.roi is not None)
    values = pipeline.structures
    if options.candidate and "tumor" not in values:
        raise InputError(f"{pipeline.card.name} draws no tumor, so it has no candidate to show.")
    if options.mask is not None:
        pipeline = refiners_of(pipeline)
    target = None
    if options.output is not None:
        target = MaskOutput(Path(options.output), options.overwrite, options.image, modality, options.series)
    if options.uncertainty is not None:
        _check_uncertainty_output(Path(options.uncertainty), options, pipeline)
    check_figure(options.figure, options.overwrite)
    threshold = _threshold(pipeline, options.threshold)
    further = _further_scans(pipeline, {"adc": options.adc, "high_b": options.high_b})

    progress(0.0, "Reading the scan")
    volume = read_volume(options.image, modality, options.series)
    # Another project's model may well be meant for another sequence.
    first_input = pipeline.main.card.inputs[0]
    check_scan(volume, organ, any_sequence=bool(re.search("adc|dwi|diffusion|t1", first_input.lower())))
    scan = to_axial(volume)
    region = None if options.roi is None else _search_region(options.roi, scan)
    others = [read_further(name, source, volume) for name, source in further.items()]
    earlier = None
    if options.mask is not None:
        earlier = Prediction.certain(scan.grid, {organ: given_organ(organ, scan, options.mask)}, _AROUND_MASK_MM)
    pipeline.load(options.download, progress)
    if options.correct_bias:
        from .correct_bias import correct_bias

        scan = correct_bias(scan, method=options.correct_bias).corrected
    request = Request(
        [scan, *others],
        region,
        earlier,
        threshold,
        candidate=options.candidate,
        stored=volume.grid,
        progress=part_of(progress, 0.1, 0.95),
    )
    prediction = _predict(pipeline, request).noting(*volume.notes, *(note for one in others for note in one.notes))
    if "t2" in first_input.lower():
        check_looks_like_t2(to_axial(volume), prediction.mask())

    result = _result(organ, volume, prediction, values, _provenance(options, pipeline, threshold, volume))
    if options.uncertainty is not None:
        write_image_file(result.uncertainty(), Path(options.uncertainty))
    if target:
        result = replace(result, notes=result.notes + target.write(result.segmentation))
    if options.figure is not None:
        scans = {"image": volume, **dict(zip(further, others, strict=True))}
        write_figure(view_of(result.segmentation, organ, scans), options.figure)
    progress(1.0, "Done")
    return result
