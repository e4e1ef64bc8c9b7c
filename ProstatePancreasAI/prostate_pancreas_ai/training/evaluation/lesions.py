"""A lesion finder beside the plain rule: FROC, average precision and patient AUC, as picai_eval defines them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core.classification import auc, share
from ...core.errors import InputError, private
from ...core.progress import Progress
from ...core.statistics import estimates, format_estimate
from ...figures.charts import Chart, write_charts
from ...measure.detection import froc
from ...measure.lesions import LesionMatch, average_precision
from ...models.catalogue import Entry
from ...pipelines.base import Pipeline
from ...pipelines.lesions.finder import LesionFinder, Settings
from ...pipelines.prediction import Prediction
from ...pipelines.registry import open_pipeline
from ..recipes.lesions.studies import LabelledStudy, read_labelled_study
from .selection import Selection

RULE = Settings(1.5, rule_share=1.0, least_probability=0.01, most_ml=3.0)
_FALSE_POSITIVES = (0.5, 1, 2, 4)


@dataclass(frozen=True)
class Outcome:
    person: str
    match: LesionMatch
    score: float
    marked_ml: float

    @classmethod
    def judged(cls, found: Prediction | None, study: LabelledStudy) -> "Outcome":
        """A study that could not be scored has its lesions missed."""
        if found is None:
            return cls(study.person, study.matched(None), 0.0, 0.0)
        marked_ml = sum(lesion.volume_ml for lesion in found.lesions)
        return cls(study.person, study.matched(found), found.score or 0.0, marked_ml)

    @classmethod
    def of(cls, pipeline: Pipeline, study: LabelledStudy) -> "Outcome":
        return cls.judged(pipeline.run(study.request) if study.request else None, study)


def rule_like(pipeline: Pipeline) -> LesionFinder:
    return LesionFinder(replace(pipeline.card, preprocessing=asdict(RULE), plausibility={}))


def detection_metrics(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    matches = [outcome.match for outcome in outcomes]
    people = [outcome.person for outcome in outcomes]
    hits, lesions = np.array([(match.hits, match.hits + match.misses) for match in matches]).T
    scores = np.array([outcome.score for outcome in outcomes])
    marked_ml = [outcome.marked_ml for outcome in outcomes]
    curve = froc(matches)
    if curve is None:
        raise InputError("These cases hold no lesion, so a lesion finder cannot be scored on them.")

    def metrics(rows: np.ndarray) -> dict[str, float]:
        precision = average_precision([matches[row] for row in rows])
        return {
            "sensitivity": share(hits[rows].sum(), lesions[rows].sum()),
            "average_precision": np.nan if precision is None else precision,
            "patient_auc": auc(lesions[rows] > 0, scores[rows]),
        }

    return {
        "lesions": int(lesions.sum()),
        "found": int(hits.sum()),
        "metrics": estimates(metrics, people),
        "false_positives_per_case": float(np.mean([match.false_positives for match in matches])),
        "marked_ml": {"mean": float(np.mean(marked_ml)), "max": float(np.max(marked_ml))},
        "sensitivity_at_false_positives": {str(count): curve.sensitivity_at(count) for count in _FALSE_POSITIVES},
        "froc": {"false_positives": curve.false_positives.tolist(), "sensitivity": curve.sensitivity.tolist()},
    }


def draw_froc(name: str, results: dict[str, Any], path: Path) -> None:
    chart = Chart("FROC", "False positives per case", "Share of the lesions found", (0, 1))
    for label, figures in ((name, results), ("The plain rule", results["baseline"])):
        false = [0, *figures["froc"]["false_positives"]]
        found = [0, *figures["froc"]["sensitivity"]]
        chart.line(np.column_stack([np.repeat(false, 2)[1:], np.repeat(found, 2)[:-1]]), label)
    write_charts([chart], path)


def measure(model: Entry, selection: Selection, progress: Progress) -> dict[str, Any]:
    cohort = selection.cohort()
    pipeline = open_pipeline(model)
    cases = [case for case in cohort.cases if case.person in selection.patients]
    ours = []
    rules = []
    declined = []
    notes = list(cohort.notes)
    for index, case in enumerate(cases):
        progress(index / len(cases), f"Scoring {model.card.name} on case {case.id}")
        if (study := read_labelled_study(case, cohort)) is None:
            notes.append(f"Case {case.id} was left out, since nothing says whether it has lesions.")
            continue
        ours.append(Outcome.of(pipeline, study))
        rules.append(Outcome.of(rule_like(pipeline), study))
        declined += [] if study.request else [case.id]
    if not ours:
        raise InputError(f"{private(selection.table)} gives no lesions. Add a column named lesions, with their masks.")
    figures = detection_metrics(ours)
    baseline = detection_metrics(rules)
    metrics = figures["metrics"]
    patients = len({outcome.person for outcome in ours})
    summary = (
        f"On {selection.who(patients)} with {figures['lesions']} lesions (95% intervals): average precision "
        f"{format_estimate(metrics['average_precision'], 2)}, patient AUC "
        f"{format_estimate(metrics['patient_auc'], 2)}, and {figures['sensitivity_at_false_positives']['1']:.0%} "
        f"of the lesions found at one false positive a case. The plain rule's average precision is "
        f"{baseline['metrics']['average_precision']['value']:.2f}."
    )
    if declined:
        summary += f" {len(declined)} declined, and their lesions count as missed."
    details = {"baseline": {"name": "the plain rule", **baseline}, "declined": declined, "notes": notes}
    return {"summary": summary, "patients": patients, **figures, **details}
