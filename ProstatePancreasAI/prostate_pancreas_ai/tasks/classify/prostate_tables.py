"""The rows of a prostate classification: each lesion's scores, its features, and the verdict on the patient."""

from collections.abc import Sequence
from typing import cast

from ...measure.lesions import Lesion
from ...measure.measured import Metrics
from ...pipelines.base import Pipeline, Request
from ...pipelines.findings.patches import is_anterior
from ...pipelines.findings.study_scorer import StudyScorer
from ...pipelines.hybrid.patches import counting_regions
from ...pipelines.prediction import Prediction
from .rows import PatientVerdict, ScoredLesion, Scores


def _scorers(pipelines: Sequence[Pipeline]) -> list[StudyScorer]:
    return [pipeline for pipeline in pipelines if isinstance(pipeline, StudyScorer)]


def lesion_rows(pipelines: Sequence[Pipeline], request: Request, lesions: Sequence[Lesion]) -> list[ScoredLesion]:
    """`probability` is the first model's. With several models, each also gets a column of its name."""
    threshold = pipelines[0].card.threshold
    rows = []
    for lesion in lesions:
        row: dict[str, object] = {"label": lesion.name, "probability": lesion.score}
        row |= {"volume_ml": lesion.volume_ml} | ({"presence": lesion.presence} if _scorers(pipelines) else {})
        row |= dict(zip(("l_mm", "p_mm", "s_mm"), lesion.position.tolist(), strict=True))
        rows.append(row | {"threshold": threshold, "above_threshold": (lesion.score or 0) >= threshold})
    scorers = _scorers(pipelines)
    if scorers and request.marked is not None:
        for row, lesion in zip(rows, lesions, strict=True):
            row["anterior"] = is_anterior(lesion.position, request.organ)
    for scorer in scorers if lesions and len(scorers) > 1 else ():
        for row, probability in zip(rows, scorer.scored(request, lesions), strict=True):
            row[scorer.card.name] = probability
    return cast(list[ScoredLesion], rows)


def feature_rows(pipelines: Sequence[Pipeline], request: Request, lesions: Sequence[Lesion]) -> list[Metrics]:
    scorers = _scorers(pipelines)
    count = len(scorers[0].patches(request, lesions))
    labels = [lesion.name for lesion in lesions] or [f"Slice {at + 1}" for at in range(count)]
    rows: list[Metrics] = [{"label": label} for label in labels]
    by_kind = {leaf.settings.features: leaf for scorer in scorers for leaf in scorer.leaves}
    for leaf in by_kind.values() if count else ():
        values, names = leaf.features(leaf.patches(request, lesions))
        for row, own in zip(rows, values.tolist(), strict=True):
            row |= dict(zip(names, own, strict=True))
    return rows


def _verdict(regions: Sequence[Lesion]) -> PatientVerdict:
    return {"positive": bool(regions), "largest_region_ml": max((region.volume_ml for region in regions), default=0.0)}


def patient_verdicts(prediction: Prediction, min_ml: float) -> Scores:
    """For a model that gives the patient no score: he is positive if it finds a region of some size."""
    verdicts: Scores = {"patient": _verdict(prediction.lesions), "min_region_ml": min_ml}
    if rule := prediction.maps.get("simple_rule"):
        verdicts["simple_rule"] = _verdict(counting_regions(rule.array > 0, rule.grid, min_ml))
    return verdicts
