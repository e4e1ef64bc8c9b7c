"""From scans alone to a mask with lesions, by the default models."""

from dataclasses import dataclass, replace

from .. import __version__
from ..anatomy.targets import target_of
from ..core.progress import Progress, part_of
from ..imaging.segments import Segmentation
from ..measure.candidates import with_uncounted
from ..measure.contents import with_lesion_segment
from .classify.prostate import classify_prostate
from .measure_inputs import Scans
from .measure_result import AiDetails
from .options.measure import MeasureOptions
from .outputs import RESEARCH_ONLY
from .segment import segment


@dataclass(frozen=True)
class Outlined:
    segmentation: Segmentation
    details: AiDetails
    notes: list[str]


def _with_prostate_lesions(zones: Outlined, scans: Scans, progress: Progress) -> Outlined:
    if not {"adc", "high_b"} <= scans.keys():
        note = "No lesions were looked for, since that takes an ADC and a high-b image."
        return replace(zones, notes=[*zones.notes, note])
    drawn = zones.segmentation
    scores = classify_prostate(
        t2=scans["image"], adc=scans["adc"], high_b=scans["high_b"], mask=drawn, whole_outlines=True, progress=progress
    )
    summary = scores.summary()
    candidates = scores.candidates.segments if scores.candidates else ()
    rows = summary.get("candidates", [])
    counted = tuple(candidate for candidate, row in zip(candidates, rows, strict=True) if row["above_threshold"])
    models = [*filter(None, [summary.get("finder")]), *summary["models"]]
    lesions = with_uncounted(
        with_lesion_segment(Segmentation(drawn.grid, counted)),
        {"software": f"ProstatePancreasAI {__version__}", "models": models},
        len(candidates) - len(counted),
    )
    details: AiDetails = {
        **zones.details,
        "models": [*zones.details["models"], *models],
        "patient_score": scores.details.get("patient_score"),
        "threshold": scores.details["threshold"],
    }
    if scores.prediction.is_disputed:
        details["models_disagree"] = True
    notes = [*zones.notes, *(note for note in summary["notes"] if note != RESEARCH_ONLY)]
    return Outlined(replace(drawn, segments=(*drawn.segments, *lesions.segments)), details, notes)


def outline_case(organ: str, scans: Scans, options: MeasureOptions, progress: Progress) -> Outlined:
    """An organ comes with its neighbours, if it has any, since they are the landmarks for its parts."""
    target = target_of(organ)
    found = segment(
        organ,
        scans["image"],
        neighbours=bool(target.neighbours) and not target.others,
        candidate=options.candidate,
        progress=part_of(progress, 0, 0.5 if target.has_zones else 1),
    )
    summary = found.summary()
    details: AiDetails = {"confidence": found.confidence, "models": summary["models"]}
    if summary.get("score") is not None:
        details |= {"patient_score": summary["score"], "threshold": summary.get("threshold")}
    if found.prediction.is_disputed:
        details["models_disagree"] = True
    outlined = Outlined(found.segmentation, details, list(found.notes))
    if target.has_zones and options.lesions is None:
        return _with_prostate_lesions(outlined, scans, part_of(progress, 0.5, 1))
    return outlined
