"""Segment one scan. The panel, the command and the Python API all come here."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from .. import __version__
from ..anatomy.legend import Legend
from ..anatomy.targets import Target, target_of
from ..core.columns import CHANNEL
from ..core.errors import InputError, NoConfidentResult
from ..core.files import PathLike, check_output
from ..core.progress import Progress, part_of
from ..core.task import task
from ..core.wording import listed
from ..imaging.checks.cut_off import cut_off_notes, cut_sides
from ..imaging.checks.suitability import check_looks_like_t2, check_scan
from ..imaging.formats.image_files import write_image_file
from ..imaging.formats.markups import Markups, read_markups
from ..imaging.formats.mask_output import MaskOutput
from ..imaging.formats.suffixes import check_image_output
from ..imaging.reading import read_volume
from ..imaging.segments import Mask, Segment, Segmentation
from ..imaging.study import read_further
from ..imaging.volume import AxialView, Volume, to_axial
from ..measure.sizes import longest_axial_diameter_mm
from ..models.defaults import default_segmenter
from ..models.meanings import asked_target, modality_of
from ..models.seen import SeenScans
from ..pipelines.base import Pipeline, Request
from ..pipelines.joined import chosen_stages
from ..pipelines.prediction import Prediction
from ..pipelines.registry import open_segmenter
from .correct_bias import correct_bias
from .given_mask import given_organ, with_labels
from .options.segment import SegmentOptions
from .pictures import check_figure, view_of, write_figure

_AROUND_MASK_MM = 20
_NO_TUMOR_SOUGHT = "No tumor was looked for. If you know of one, use --candidate."


class SegmentProvenance(TypedDict):
    software: str
    models: list[dict[str, str]]
    parameters: dict[str, float | str | bool | None]
    device: str
    seen_in_training: bool | None


@dataclass(frozen=True)
class SegmentationResult:
    segmentation: Segmentation
    volumes_ml: dict[str, float]
    confidence: float | None
    """The Dice that the model expects of itself. nnU-Net gives none."""
    notes: list[str]
    provenance: SegmentProvenance
    prediction: Prediction
    """The probabilities behind the masks, in axial order."""
    tumor_diameter_mm: float | None = None
    cut_off: list[str] = field(default_factory=list)
    """The patient's sides at which the organ runs into the edge of the scan."""
    neighbours: list[str] = field(default_factory=list)
    """The structures that were drawn around the organ."""

    def uncertainty(self) -> Volume:
        """On the scan's own grid, from 0 (sure) to 1 (every structure and the background equally likely)."""
        axial = np.zeros(self.prediction.grid.shape, np.float32)
        grid = self.segmentation.grid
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
            "doubtful": self.prediction.is_doubtful,
            **({"models_disagree": True} if self.prediction.is_disputed else {}),
            **({"neighbours": self.neighbours} if self.neighbours else {}),
            "notes": self.notes,
            **self.provenance,
        }


def _search_region(roi: PathLike | Markups, scan: Volume) -> Volume:
    boxes = read_markups(roi).boxes
    if len(boxes) != 1:
        raise InputError(f"The ROI file holds {len(boxes)} boxes. Save one Markups ROI.")
    return boxes[0].mask(scan.grid)


def _tumor_point(source: PathLike | Markups) -> np.ndarray:
    points = read_markups(source).points
    if len(points) != 1:
        raise InputError(f"The list holds {len(points)} points. Give one, in the middle of the tumor.")
    return points[0].position


def _check_wishes(options: SegmentOptions, target: Target, segmenter: Pipeline) -> None:
    name = segmenter.card.name
    if options.mask is not None and options.roi is not None:
        raise InputError("A mask of the organ leaves nothing to search for in an ROI. Give one or the other.")
    if options.neighbours and (target.others or segmenter.target.others or not target.neighbours):
        raise InputError("Neighbours are drawn only around the pancreas. Leave out --neighbours.")
    if options.wants_tumor and "tumor" not in segmenter.structures:
        raise InputError(f"{name} draws no tumor, so it has no candidate to show.")
    if options.tumor_at is not None and not any(leaf.on_request for leaf in segmenter.leaves):
        raise InputError(f"The tumor step of {name} takes no point. Leave it out, or choose the default model.")


def _label_values(options: SegmentOptions, target: Target, segmenter: Pipeline) -> dict[str, int]:
    """The structures of the result. Of a model that keeps to its own organ, some parts may be asked for."""
    values = segmenter.structures
    if any(leaf.on_request for leaf in segmenter.leaves) and not options.wants_tumor:
        del values["tumor"]
    is_part = target.organ != segmenter.target.organ
    if lacking := [key for key in (target.structures if is_part else target.others) if key not in values]:
        raise InputError(
            f"{segmenter.card.name} draws {listed(values)} here, and no {listed(lacking)}. Leave that out."
        )
    return {key: value for value, key in enumerate(target.structures, 1)} if is_part else values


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


def _flag_for(name: str) -> str:
    return f"--channel {name.removeprefix(CHANNEL)}=FILE" if name.startswith(CHANNEL) else f"--{name.replace('_', '-')}"


def _further_scans(pipeline: Pipeline, offered: dict[str, PathLike | Volume | None]) -> dict[str, PathLike | Volume]:
    """In the order of the model's channels."""
    card = pipeline.main.card
    given = {name: source for name, source in offered.items() if source is not None}
    wanted = [name for name in card.inputs[1:] if name in offered or name.startswith(CHANNEL)]
    if set(given) != set(wanted):
        advice = f" Use {' and '.join(map(_flag_for, wanted))}." if wanted else ""
        raise InputError(f"{card.name} takes {', '.join(card.inputs)}. Give exactly those.{advice}")
    return {name: given[name] for name in wanted}


def _predict(pipeline: Pipeline, request: Request) -> Prediction:
    target = pipeline.target
    if pipeline.on_request and request.earlier is not None and not request.candidate:
        return request.earlier
    try:
        prediction = pipeline.run(request)
        if request.region is not None:
            prediction = prediction.limited_to(request.region)
            if not prediction.whole.any() and not target.may_be_absent:
                raise NoConfidentResult(
                    f"{pipeline.card.name} found no {target.title} inside the ROI. Move or enlarge it."
                )
    except NoConfidentResult as error:
        other = target.published_model
        if not pipeline.is_ours or not other:
            raise
        raise NoConfidentResult(
            f"{error.wording} Or try the model {other}, a download that has not yet run with its published weights."
        ) from None
    return prediction


def _as_stored(masks: dict[str, Mask], values: dict[str, int], volume: Volume) -> tuple[Segment, ...]:
    """From the axial order to the scan's own."""
    view = AxialView(volume.grid)
    labels = np.zeros(view.grid.shape, np.uint8)
    for name, mask in masks.items():
        labels[mask.box][mask.voxels] = values[name]
    return Segmentation.from_label_map(view.undo(labels), volume.grid, values).segments


def _neighbours(
    target: Target, outliner: Pipeline, request: Request, gland: Mask
) -> tuple[dict[str, Mask], dict[str, str]]:
    """Those that the scan shows, and our model that found them. The gland's outliner redraws those that it knows."""
    from ..pipelines.pancreas.neighbours import find_neighbours

    ours = open_segmenter(target.organ).main
    masks = {name: mask for name, mask in find_neighbours(ours, request, gland).items() if mask.count}
    theirs = outliner.outline_again(request, masks)
    taken = Mask.union([gland, *theirs.values()])
    masks = {
        name: theirs[name].without(gland) if name in theirs else mask.without(taken) for name, mask in masks.items()
    }
    return {name: mask for name, mask in masks.items() if mask.count}, ours.identities[0]


def _organ_mask(prediction: Prediction, target: Target) -> Mask:
    return Mask.union(prediction.mask(name) for name in prediction.masks if target.covers(name))


def _result(
    target: Target,
    volume: Volume,
    prediction: Prediction,
    values: dict[str, int],
    neighbours: dict[str, Mask],
    provenance: SegmentProvenance,
) -> SegmentationResult:
    masks = {name: prediction.mask(name) for name in prediction.masks if name in values}
    first_free = max([*values.values(), *target.neighbours.values()]) + 1
    known_values = {name: value for value, name in enumerate(prediction.beside, first_free)} | dict(target.neighbours)
    # A neighbour with a name of its own is painted over what a model calls arteries or veins.
    drawn = Mask.union([*masks.values(), *neighbours.values()])
    beside = {name: mask.without(drawn) for name, mask in prediction.beside.items()}
    neighbours = neighbours | {name: mask for name, mask in beside.items() if mask.count}
    neighbour_values = {name: known_values[name] for name in neighbours}
    segments = _as_stored(masks | neighbours, values | neighbour_values, volume)
    if prediction.is_doubtful:
        segments = (replace(segments[0], name=f"{segments[0].name} (doubtful)"), *segments[1:])
    segmentation = Segmentation(volume.grid, segments).made_by(provenance)
    voxel_ml = volume.grid.voxel_ml
    organ = _organ_mask(prediction, target)
    volumes = {target.whole: organ.count * voxel_ml}
    volumes |= {part: segmentation.mask(part).count * voxel_ml for part in values if part not in volumes}
    diameter = longest_axial_diameter_mm(segmentation.mask("tumor"), volume.grid) if volumes.get("tumor") else None
    sides = cut_sides(organ, to_axial(volume), target.name)
    notes = [*prediction.notes, *cut_off_notes(target.name, sides)]
    if "tumor" in target.parts and "tumor" not in values:
        notes.append(_NO_TUMOR_SOUGHT)
    if beside:
        legend = Legend({value: name for name, value in (values | neighbour_values).items()})
        notes.append(f"Label values: {legend.listing()}")
    return SegmentationResult(
        segmentation, volumes, prediction.confidence, notes, provenance, prediction, diameter, sides, list(neighbours)
    )


def _provenance(options: SegmentOptions, pipeline: Pipeline, threshold: float, volume: Volume) -> SegmentProvenance:
    parameters = {"threshold": threshold, "roi": options.roi is not None, "correct_bias": options.correct_bias}
    switches = {
        "mask": options.mask is not None,
        "candidate": options.wants_tumor,
        "tumor_at": options.tumor_at is not None,
        "anyway": options.anyway,
    }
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
    """Segment "prostate", "pancreas", or whatever `model` draws, such as "liver" or "liver,spleen".

    Raises InputError, or NoConfidentResult rather than give a doubtful mask.
    With `mask`, the organ is the user's, and the models add only what else is asked for.
    """
    # Only our own models can add a tumor to a mask, or outline one at a point.
    needs_ours = options.mask is not None or options.tumor_at is not None
    model = options.model or (None if needs_ours else default_segmenter(target_of(options.organ)))
    segmenter = open_segmenter(options.organ, model)
    target = asked_target(segmenter.card, options.organ)
    _check_wishes(options, target, segmenter)
    values = _label_values(options, target, segmenter)
    pipeline = chosen_stages(segmenter, options.roi is not None, options.mask is not None, options.wants_tumor)
    first_input = segmenter.main.card.inputs[0].lower()
    modality = modality_of(first_input) or segmenter.target.modality
    point = None if options.tumor_at is None else _tumor_point(options.tumor_at)
    output = None
    if options.output is not None:
        output = MaskOutput(Path(options.output), options.overwrite, options.image, modality, options.series)
    if options.uncertainty is not None:
        _check_uncertainty_output(Path(options.uncertainty), options, pipeline)
    check_figure(options.figure, options.overwrite)
    threshold = _threshold(pipeline, options.threshold)
    further = _further_scans(pipeline, options.further_scans)

    progress(0.0, "Reading the scan")
    volume = read_volume(options.image, modality, options.series)
    # Another project's model may well be meant for another sequence.
    any_sequence = bool(re.search("adc|dwi|diffusion|t1", first_input))
    check_scan(volume, segmenter.target.name, any_sequence, modality)
    scan = to_axial(volume)
    region = None if options.roi is None else _search_region(options.roi, scan)
    others = [read_further(name, source, volume) for name, source in further.items()]
    earlier = None
    if options.mask is not None:
        target_name = segmenter.target.name
        given = given_organ(target_name, scan, with_labels(options.mask, options.labels, target_name) or options.mask)
        earlier = Prediction.certain(scan.grid, {segmenter.target.undivided: given}, _AROUND_MASK_MM)
    pipeline.load(options.download, progress)
    if options.correct_bias:
        scan = correct_bias(scan, method=options.correct_bias).corrected
    request = Request(
        [scan, *others],
        region,
        earlier,
        threshold,
        anyway=options.anyway,
        candidate=options.wants_tumor,
        point=point,
        stored=volume.grid,
        progress=part_of(progress, 0.1, 0.4 if options.neighbours else 0.95),
    )
    prediction = _predict(pipeline, request).noting(*volume.notes, *(note for other in others for note in other.notes))
    if "t2" in first_input and segmenter.target.has_zones:
        check_looks_like_t2(to_axial(volume), _organ_mask(prediction, segmenter.target))

    provenance = _provenance(options, pipeline, threshold, volume)
    neighbours: dict[str, Mask] = {}
    if options.neighbours:
        request = replace(request, progress=part_of(progress, 0.4, 0.95))
        neighbours, ours = _neighbours(target, pipeline.main, request, _organ_mask(prediction, target))
        provenance["models"] += [] if ours in provenance["models"] else [ours]
    result = _result(target, volume, prediction, values, neighbours, provenance)
    if options.uncertainty is not None:
        write_image_file(result.uncertainty(), Path(options.uncertainty))
    if output:
        result = replace(result, notes=result.notes + output.write(result.segmentation))
    if options.figure is not None:
        scans = {"image": volume, **dict(zip(further, others, strict=True))}
        write_figure(view_of(result.segmentation, target.name, scans), options.figure)
    progress(1.0, "Done")
    return result
