"""From scans alone to a mask with lesions, by the default models."""

from dataclasses import dataclass, replace
from typing import Any

from ..core.progress import Progress, part_of
from ..imaging.segments import Segmentation
from .classify.prostate import classify_prostate
from .measure_inputs import Scans
from .outputs import RESEARCH_ONLY
from .segment import segment

_SCORES = ("patient_score", "threshold")


@dataclass(frozen=True)
class Outlined:
    segmentation: Segmentation
    details: dict[str, Any]
    """The confidence, the scores and the models, for the summary."""
    notes: list[str]


def outline_case(organ: str, scans: Scans, find_lesions: bool, progress: Progress) -> Outlined:
    organ_result = segment(organ, scans["image"], progress=part_of(progress, 0, 0.5 if organ == "prostate" else 1))
    drawn, summary, notes = organ_result.segmentation, organ_result.summary(), list(organ_result.notes)
    details = {"confidence": organ_result.confidence, "models": summary["models"]}
    if summary.get("score") is not None:
        details |= {"patient_score": summary["score"], "threshold": summary.get("threshold")}
    if organ != "prostate" or not find_lesions:
        return Outlined(drawn, details, notes)
    if not {"adc", "high_b"} <= scans.keys():
        note = "No lesions were looked for, since that takes an ADC and a high-b image."
        return Outlined(drawn, details | {"lesion_count": None}, [*notes, note])
    scores = classify_prostate(
        t2=scans["image"],
        adc=scans["adc"],
        high_b=scans["high_b"],
        mask=drawn,
        whole_outlines=True,
        progress=part_of(progress, 0.5, 1),
    )
    summary = scores.summary()
    models = [*details["models"], *filter(None, [summary.get("finder")]), *summary["models"]]
    details |= {name: summary.get(name) for name in _SCORES} | {"models": models}
    candidates = scores.candidates.segments if scores.candidates else ()
    lesions = [
        one for one, row in zip(candidates, summary.get("candidates", []), strict=True) if row["above_threshold"]
    ]
    notes += [note for note in summary["notes"] if note != RESEARCH_ONLY]
    if left_out := len(candidates) - len(lesions):
        notes.append(f"Candidates under the threshold, which classifying the study lists: {left_out}.")
    return Outlined(replace(drawn, segments=(*drawn.segments, *lesions)), details, notes)
