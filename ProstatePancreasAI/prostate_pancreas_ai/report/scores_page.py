"""The report of a cohort's scores against its outcomes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np

from .. import __version__
from ..core.classification import calibration, precision_recall_curve, roc_curve
from ..core.wording import counted
from ..figures.charts import COLORS, Chart
from ..measure.detection import froc
from .charts import roc_chart
from .document import INTERVALS, Column, Document, Figure, Part, Section, Table, in_words
from .methods import how_areas_were_estimated, how_resampled
from .scores import FALSE_POSITIVE_RATES, CohortScores

_MODEL = Column("model", "Model")
_CASES = Column("cases", "Cases")
_RATES = (Column("sensitivity", "Sensitivity"), Column("specificity", "Specificity"))
_RANKING = (Column("auc", "Area under the ROC curve"), Column("average_precision", "Average precision"))
_DIFFERENCE = Column("difference", "Difference")
_BRACKETS = "In brackets: 95% intervals, by DeLong's method for the area and by the bootstrap for the rest."
_CHANCE = "#999999"


def _named(pairs: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    return [pair | {"difference": f"{pair['second']} minus {pair['first']}"} for pair in pairs]


def _steps(points: np.ndarray) -> np.ndarray:
    """Each point's height holds back to the point before, as average precision counts it."""
    starts = np.column_stack([np.append(0, points[:-1, 0]), points[:, 1]])
    return np.stack([starts, points], 1).reshape(-1, 2)


def _curves(cohort: CohortScores) -> list[Part]:
    entries = cohort.summary["outcomes"]
    scored = [cohort.arrays(model, cohort.scored(model)) for model in cohort.ranked]
    curves = [(entry["model"], roc_curve(*arrays), entry["auc"]) for entry, arrays in zip(entries, scored, strict=True)]
    roc = replace(roc_chart(curves), title="ROC curve")
    precision = Chart("Precision-recall curve", "Recall", "Precision", (0, 1), is_square=True)
    calibrated = Chart("Calibration", "Mean score", "Share positive", (0, 1), is_square=True)
    calibrated.add("dashes", [(0, 0), (1, 1)], _CHANCE)
    bins = []
    for model, entry, arrays, color in zip(cohort.ranked, entries, scored, cycle(COLORS)):
        roc.add("dots", [1 - entry["specificity"]["value"], entry["sensitivity"]["value"]], color)
        precision.line(_steps(precision_recall_curve(*arrays)), model.name)
        calibrated.line((points := calibration(*arrays))[:, :2], model.name, dots=True)
        bins += [
            {"model": model.name, "score": score, "share": share, "cases": int(size)} for score, share, size in points
        ]
    columns = [_MODEL, _CASES, Column("score", "Mean score"), Column("share", "Share positive")]
    return [
        Figure(
            "curves",
            "Scores against outcomes. The dot on an ROC curve is the model's threshold.",
            [roc, precision, calibrated],
        ),
        Table("calibration", "Calibration, by quantile of the score.", columns, bins),
    ]


def _outcome_tables(cohort: CohortScores) -> list[Part]:
    entries = cohort.summary["outcomes"]
    ranking = [_MODEL, _CASES, Column("positive", "Positive"), *_RANKING, Column("brier", "Brier score")]
    if any(entry["not_scored"] for entry in entries):
        ranking += [
            Column("not_scored", "Without a score", alarming=True),
            Column("worst_case_auc", "Area if those were all wrong"),
        ]
    cells = ("true_positives", "false_positives", "false_negatives", "true_negatives")
    confusion = [
        _MODEL,
        Column("threshold", "Threshold"),
        *(Column(key, key.replace("_", " ").capitalize()) for key in cells),
    ]
    confusion += [*_RATES, Column("ppv", "Positive predictive value"), Column("npv", "Negative predictive value")]
    differences = [
        _DIFFERENCE,
        _CASES,
        *(column._replace(signed=True) for column in (*_RANKING, *_RATES)),
        Column("delong_p", "DeLong's p", is_p=True),
    ]
    paired = _named(cohort.summary["paired"])
    has_intervals = any(entry["brier"]["low"] is not None for entry in entries)
    return [
        Table("discrimination", "Discrimination.", ranking, entries, _BRACKETS if has_intervals else ""),
        Table("confusion", "Confusion matrix at the model's threshold.", confusion, entries),
        Table("paired", "Paired comparison, on the cases that both models scored.", differences, paired),
        *(_curves(cohort) if entries else []),
    ]


def _detection(cohort: CohortScores) -> list[Part]:
    chart = Chart("FROC curve", "False positives per case", "Share of lesions found", (0, 1))
    points = []
    for model in cohort.models:
        if curve := froc(list(model.matches.values())):
            chart.line([(0, 0), *zip(curve.false_positives, curve.sensitivity, strict=True)], model.name)
            steps = zip(curve.thresholds, curve.false_positives, curve.sensitivity, strict=True)
            points += [
                {"model": model.name, "score": score, "false": false, "found": found} for score, false, found in steps
            ]
    columns = [_MODEL, _CASES, Column("lesions", "Lesions"), _RANKING[1]]
    columns += [
        Column(f"sensitivity_at_{rate:g}", f"Found, at {rate:g} false per case") for rate in FALSE_POSITIVE_RATES
    ]
    differences = [_DIFFERENCE, _CASES, *(column._replace(signed=True) for column in columns[3:])]
    curve_columns = [
        _MODEL,
        Column("score", "Lowest score"),
        Column("false", chart.x_label),
        Column("found", chart.y_label),
    ]
    return [
        Table("detection", "Detection of lesions.", columns, cohort.summary["detection"], INTERVALS),
        Table("paired-detection", "Paired comparison.", differences, _named(cohort.summary["paired_detection"])),
        Figure("froc", "Free-response ROC curve.", [chart]) if chart.marks else "",
        Table("froc", "The points of that curve.", curve_columns, points, is_folded=True),
    ]


def _every_case(cohort: CohortScores) -> Table:
    scores = [Column(f"score {at}", f"Score of {model.name}") for at, model in enumerate(cohort.models)]
    rows = [
        {"case": case, "outcome": "positive" if is_positive else "negative"}
        | {column.key: model.scores.get(case) for column, model in zip(scores, cohort.models, strict=True)}
        for case, is_positive in cohort.truth.items()
    ]
    return Table(
        "every-case",
        "Every case.",
        [Column("case", "Case"), Column("outcome", "Outcome"), *scores],
        rows,
        is_folded=True,
    )


def scores_document(cohort: CohortScores, about_truth: Sequence[str], notes: Sequence[str]) -> Document:
    """`about_truth` are sentences that say where the outcomes and the lesions came from."""
    patients = len({cohort.patients[case] for case in cohort.truth})
    positive = sum(cohort.truth.values())
    models = in_words([model.identity for model in cohort.models])
    lead = f"{counted(len(cohort.truth), 'case')} of {counted(patients, 'patient')}, {positive} positive."
    sentences = [
        f"Cases were scored with {models} in ProstatePancreasAI {__version__}.",
        *about_truth,
    ]
    if cohort.ranked:
        sentences.append(
            "A score at or above the threshold in the model's card is a positive call; no threshold was chosen on this "
            "cohort. Calibration groups the scores by quantile."
        )
    has_areas = any(entry["auc"]["low"] is not None for entry in cohort.summary["outcomes"])
    if has_areas:
        sentences.append(how_areas_were_estimated(patients < len(cohort.truth), bool(cohort.summary["paired"])))
    sentences.append(how_resampled(patients, "Other intervals" if has_areas else "Intervals"))
    if cohort.summary["paired"] or cohort.summary["paired_detection"]:
        sentences.append("Models are compared on the same cases, without correction for multiple comparisons.")
    sections = [
        Section("Cases against their outcome", _outcome_tables(cohort)),
        Section("Lesions", _detection(cohort)),
        Section("Cases", [_every_case(cohort)]),
    ]
    return Document("Scores against outcomes", lead, sections, [" ".join(sentences)], notes)
