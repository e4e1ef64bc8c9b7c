"""Score suspected prostate cancer: at marked findings, or at the lesions that a model outlines."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ... import __version__
from ...core.errors import InputError
from ...core.files import PathLike
from ...core.hybrid_names import DEFAULT_FINDINGS_MODEL
from ...core.progress import Progress, part_of
from ...core.table import write_table
from ...core.task import task
from ...imaging.alignment import on_grid
from ...imaging.checks.cut_off import cut_off_notes, cut_sides
from ...imaging.formats.image_files import write_image_file
from ...imaging.formats.markups import Markups, read_markups
from ...imaging.formats.segment_files import read_segmentation, write_segmentation
from ...imaging.resample import resample
from ...imaging.segments import PROBABILITY_TAG, Mask, Segment, Segmentation
from ...imaging.volume import Grid, Volume, to_axial
from ...measure.lesions import Lesion
from ...measure.meaning import findings_in
from ...measure.measured import Metrics
from ...measure.placement import check_on_scan
from ...models.catalogue import ALL_FINDING_MODELS
from ...models.defaults import default_lesion_model
from ...models.device import most_telling
from ...pipelines.base import Pipeline, Request
from ...pipelines.findings.patches import EQUALISED
from ...pipelines.findings.study_scorer import StudyScorer
from ...pipelines.lesions.finder import LesionFinder
from ...pipelines.prediction import Prediction
from ...pipelines.registry import finding_models, open_for
from ..given_mask import with_labels
from ..options.classify import ClassifyProstateOptions
from ..organ_mask import gland_of
from ..outputs import RESEARCH_ONLY, check_folder, finish_folder
from ..pictures import check_figure, view_of, write_figure
from ..tissue_maps import ROUTINE_EXAM, read_maps
from .exam import Exam, read_exam
from .performance import UNMARKED
from .prostate_tables import feature_rows, lesion_rows, patient_verdicts
from .rows import ProstateDetails, Scores

DEFAULT_MODEL = DEFAULT_FINDINGS_MODEL
DEFAULT_MAPS_MODEL = "prostate-hbr"
MAX_FINDINGS = 100
_FILES = (
    "probability.nii.gz",
    "occlusion.nii.gz",
    "simple_rule.nii.gz",
    "detection.nii.gz",
    "candidates.seg.nrrd",
    "ai-zones.seg.nrrd",
    "findings.csv",
    "features.csv",
)


@dataclass
class ProstateScores:
    prediction: Prediction
    """The first model's."""
    details: ProstateDetails
    maps: dict[str, Volume] = field(default_factory=dict)
    """On the grid of the T2, or of the tissue maps."""
    candidates: Segmentation | None = None
    """The outline of each candidate or finding, in the order of their rows."""
    zones: Segmentation | None = None
    """Our model's, where no mask was given."""
    features: list[Metrics] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        return {"findings": [], **self.details, "maps": list(self.maps)}


def _open_models(options: ClassifyProstateOptions) -> list[Pipeline]:
    names: Sequence[PathLike] = [options.model] if isinstance(options.model, str | Path) else options.model or ()  # type: ignore[assignment]
    if list(names) == [ALL_FINDING_MODELS]:
        names = sorted(finding_models(), key=lambda name: name != DEFAULT_MODEL)
    names = names or [default_lesion_model() if options.maps is None else DEFAULT_MAPS_MODEL]
    pipelines = [open_for("classification", name, "prostate") for name in names]
    for pipeline in pipelines:
        name, has_features = pipeline.card.name, isinstance(pipeline, StudyScorer)
        scores_findings = isinstance(pipeline, StudyScorer) and pipeline.scores_findings
        if isinstance(pipeline, LesionFinder):
            if len(pipelines) > 1:
                raise InputError(f"{name} finds and scores its own lesions. Leave out the other models.")
        elif not scores_findings and (options.findings is not None or len(pipelines) > 1):
            raise InputError(f"{name} scores the whole gland, on its own. Leave out the findings and other models.")
        if options.features and not has_features:
            raise InputError(f"{name} has no features to list. Leave them out.")
        if "t2" not in pipeline.card.inputs and options.maps is None:
            raise InputError(f"{name} needs six tissue maps. Give them with --maps. {ROUTINE_EXAM}")
        if "t2" in pipeline.card.inputs and options.maps is not None:
            raise InputError(f"{name} does not take tissue maps.")
    return pipelines


def _with_named_masks(options: ClassifyProstateOptions) -> ClassifyProstateOptions:
    """--labels are those of the gland's mask. The findings share them if they are in that file, or come alone."""
    findings = options.findings
    is_mask = isinstance(findings, str | Path) and not str(findings).lower().endswith(".json")
    if options.labels and is_mask and options.mask in (None, findings):
        findings = with_labels(str(findings), options.labels, "prostate")
    return replace(options, mask=with_labels(options.mask, options.labels, "prostate"), findings=findings)


def _read_exam(options: ClassifyProstateOptions, pipelines: list[Pipeline]) -> Exam:
    if options.maps is not None:
        maps = read_maps(options.maps)
        scans = [to_axial(volume) for volume in maps]
        return Exam(scans, gland_of(scans[0], options.mask, options.t2 or options.study), maps[0].grid)
    exam = read_exam(options.study, options.t2, options.adc, options.high_b, options.series, options.mask)
    is_equalised = all(isinstance(part, StudyScorer) and part.settings.scale == EQUALISED for part in pipelines)
    # Such a model takes the nearest voxel, so a shift that is not worth a note would only make its scores jump.
    return exam.without_slight_shift() if is_equalised else exam


def _marked(findings: PathLike | Markups | Segmentation, grid: Grid, gland_ml: float) -> list[Lesion]:
    """A segment counts at its deepest point, and a box at its centre."""
    if isinstance(findings, Segmentation) or (
        not isinstance(findings, Markups) and Path(findings).suffix.lower() != ".json"
    ):
        drawn = read_segmentation(findings, grid)
        check_on_scan(drawn, grid, "The findings file")
        marked = [replace(lesion, peak=lesion.position) for lesion in findings_in(drawn, gland_ml)]
    else:
        markups, no_mask = read_markups(findings), Mask.union([])
        marked = [Lesion(no_mask, grid, name=point.label, peak=point.position) for point in markups.points]
        marked += [Lesion(no_mask, grid, name=f"Box {at}", peak=box.centre) for at, box in enumerate(markups.boxes, 1)]
    if not 0 < len(marked) <= MAX_FINDINGS:
        raise InputError(
            f"There are {len(marked)} findings. Mark 1 to {MAX_FINDINGS}, or give none to have lesions found."
        )
    return marked


def _provenance(pipeline: Pipeline, is_guided: bool) -> dict[str, Any]:
    """The finder draws the outlines, so it is named first."""
    finders = [pipeline.finder] if isinstance(pipeline, StudyScorer) and pipeline.scores_findings else []
    return {
        "software": f"ProstatePancreasAI {__version__}",
        "models": [identity for model in (*finders, pipeline) for identity in model.identities],
        "parameters": {"roi": is_guided},
    }


def _outlines(
    lesions: Sequence[Lesion], marked: Sequence[Lesion] | None, pipeline: Pipeline, stored: Grid
) -> Segmentation:
    provenance = _provenance(pipeline, is_guided=marked is not None)
    segments: list[Segment] = []
    for index, lesion in enumerate(lesions):
        segment = Segment.known("tumor", lesion.mask, index + 1)
        name = lesion.name or f"Finding {index + 1}"
        segment = replace(segment, name=name, tags={PROBABILITY_TAG: f"{lesion.score:.4f}"})
        outline = on_grid(Segmentation(lesion.grid, (segment,)), stored)
        was_given = marked is not None and marked[index].mask.count > 0
        segments += (outline if was_given else outline.made_by(provenance)).segments
    return Segmentation(stored, tuple(segments))


def _detection_map(lesions: Sequence[Lesion], outlines: Segmentation) -> Volume:
    """Each lesion filled with its score, as the PI-CAI challenge takes them."""
    array = np.zeros(outlines.grid.shape, np.float32)
    for lesion, outline in zip(lesions, outlines.segments, strict=True):
        array[outline.mask.box][outline.mask.voxels] = lesion.score
    return Volume(array, outlines.grid.affine)


def _as_drawn(prediction: Prediction, marked: Sequence[Lesion]) -> Prediction:
    """A reader's own outline stands. Only a point gets ours."""
    pairs = zip(prediction.lesions, marked, strict=True)
    lesions = (replace(ours, mask=own.mask, grid=own.grid) if own.mask.count else ours for ours, own in pairs)
    return replace(prediction, lesions=tuple(lesions))


def _scores(pipelines: list[Pipeline], request: Request, prediction: Prediction) -> Scores:
    first = pipelines[0]
    scores: Scores = {}
    if prediction.probabilities:
        rows = lesion_rows(pipelines, request, prediction.lesions)
        scores = {"candidates": rows} if request.marked is None else {"findings": rows}
    if prediction.score is None:
        scores |= patient_verdicts(prediction, first.card.plausibility["min_ml"])
    else:
        scores["patient_score"] = prediction.score
    if isinstance(first, StudyScorer) and first.scores_findings:
        scores["finder"] = first.finder.identities[0]
    return scores


def _models(pipelines: list[Pipeline], has_searched: bool) -> list[dict[str, str | float]]:
    caveat = {"performance": UNMARKED} if has_searched else {}
    return [{**pipeline.identities[0], "threshold": pipeline.card.threshold, **caveat} for pipeline in pipelines]


def _write(result: ProstateScores, folder: Path) -> None:
    written = [f"{name}.nii.gz" for name in result.maps]
    for name, volume in zip(written, result.maps.values(), strict=True):
        write_image_file(volume, folder / name)
    for name, masks in (("candidates.seg.nrrd", result.candidates), ("ai-zones.seg.nrrd", result.zones)):
        if masks is not None:
            written.append(name)
            write_segmentation(masks, folder / name)
    summary = result.summary()
    tables = {"findings.csv": summary["findings"] or summary.get("candidates"), "features.csv": result.features}
    for name, rows in tables.items():
        if rows:
            written.append(name)
            write_table(folder / name, rows)
    finish_folder(folder, summary, written, _FILES)


def _draw(result: ProstateScores, exam: Exam, path: PathLike) -> None:
    gland = Segmentation(exam.gland.grid, (Segment.known("gland", Mask.of(exam.gland.array)),))
    segments = (*on_grid(gland, exam.stored).segments, *(result.candidates.segments if result.candidates else ()))
    names = ("image",) if exam.shift is None else ("image", "adc", "high_b")
    scans = dict(zip(names, exam.scans, strict=False))
    write_figure(view_of(Segmentation(exam.stored, segments), "prostate", scans), path)


@task(ClassifyProstateOptions)
def classify_prostate(options: ClassifyProstateOptions, progress: Progress) -> ProstateScores:
    """Several models, or "all", are shown side by side; the first gives `probability` and the maps."""
    check_folder(options.output, _FILES, options.overwrite, tuple(options.paths()))
    check_figure(options.figure, options.overwrite)
    if options.psa is not None and not 0 <= options.psa < 1e5:
        raise InputError(f"The PSA is {options.psa}. Give it in ng/ml.")
    pipelines = _open_models(options)
    options = _with_named_masks(options)
    progress(0.0, "Reading the scans")
    exam = _read_exam(options, pipelines)
    gland_ml = float(exam.gland.array.sum() * exam.gland.grid.voxel_ml)
    marked = None if options.findings is None else _marked(options.findings, exam.stored, gland_ml)
    for pipeline in pipelines:
        pipeline.load(options.download, progress)
    progress(0.2, "Scoring")
    request = replace(
        exam.request, marked=marked, whole_outlines=options.whole_outlines, progress=part_of(progress, 0.2, 0.9)
    )
    prediction = pipelines[0].run(request)
    prediction = prediction if marked is None else _as_drawn(prediction, marked)

    sides = cut_sides(Mask.of(exam.gland.array), exam.scans[0], "prostate")
    scores = _scores(pipelines, request, prediction)
    details: ProstateDetails = {
        **scores,
        "threshold": pipelines[0].card.threshold,
        "models": _models(pipelines, has_searched="finder" in scores and marked is None),
        "device": most_telling([pipeline.device for pipeline in pipelines]),
        "volumes_ml": {"gland": gland_ml},
        "cut_off": sides,
        "notes": [*exam.notes, *prediction.notes, *cut_off_notes("prostate", sides), RESEARCH_ONLY],
    }
    if prediction.is_disputed:
        details["models_disagree"] = True
    if options.psa is not None:
        details["psa_density"] = options.psa / gland_ml
    if exam.shift is not None:
        details["diffusion_shift_mm"] = exam.shift.tolist()
    result = ProstateScores(prediction, details)
    maps = dict(prediction.maps)
    result.zones = on_grid(exam.outlined, exam.stored) if exam.outlined else None
    if prediction.probabilities:
        result.candidates = _outlines(prediction.lesions, marked, pipelines[0], exam.stored)
        if marked is None:
            detection = _detection_map(prediction.lesions, result.candidates)
            maps = {"probability": prediction.probability("tumor"), **maps, "detection": detection}
    for name, volume in maps.items():
        result.maps[name] = Volume(resample(volume, exam.stored, nearest=True), exam.stored.affine)
    if options.features:
        result.features = feature_rows(pipelines, request, prediction.lesions)
    if options.output is not None:
        progress(0.95, "Writing the results")
        _write(result, Path(options.output))
    if options.figure is not None:
        _draw(result, exam, options.figure)
    return result
