"""A result's summary in words, the same in the panels and on the command line."""

from collections.abc import Mapping
from typing import Any

from ..anatomy.structures import structure_of
from ..core.wording import MEASURED_AS_PART, format_score

Summary = Mapping[str, Any]
_SCORES = {"score": "Tumor score of the scan", "patient_score": "Patient score"}
_METRICS = {
    "confidence": "Expected Dice: {:.2f}",
    "tumor_diameter_mm": "Longest axial diameter of the tumor: {:.0f} mm",
    "psa_density": "PSA density: {:.3f} ng/ml per ml",
    "field_range": "The field runs from {0[0]:.2f} to {0[1]:.2f} in tissue.",
}


def score_in_words(score: float, threshold: float | None) -> str:
    """A score means nothing without its threshold: 0.22 can be a positive."""
    if threshold is None:
        return f"{score:.2f}"
    shown = format_score(score, threshold)
    side = "above" if score > threshold else "below" if score < threshold else "at"
    return f"{shown}, {side} the threshold of {threshold:.{len(shown.partition('.')[2])}f}"


def _thresholds(summary: Summary) -> dict[str, float | None]:
    """For each column of scores. The summary's own threshold is the first model's."""
    models = summary["models"]
    if len(models) < 2:
        return {"probability": summary.get("threshold")}
    first = {models[0]["name"]: models[0].get("threshold", summary.get("threshold"))}
    return first | {model["name"]: model.get("threshold") for model in models[1:]}


def scored_rows(summary: Summary) -> list[list[Any]]:
    """A table of the findings or candidates, with a column for each model. The first row is its heading."""
    rows = summary.get("findings") or summary.get("candidates")
    if not rows:
        return []
    thresholds = _thresholds(summary)
    headings = [name if limit is None else f"{name} (threshold {limit:.3f})" for name, limit in thresholds.items()]
    return [["label", *headings], *([row["label"], *(row[name] for name in thresholds)] for row in rows)]


def result_lines(summary: Summary, most_models: int | None = None) -> list[str]:
    lines = [f"{structure_of(key).title}: {volume:.1f} ml" for key, volume in summary.get("volumes_ml", {}).items()]
    for key, title in _SCORES.items():
        if summary.get(key) is not None:
            lines.append(f"{title}: {score_in_words(summary[key], summary.get('threshold'))}")
    lines += [text.format(summary[key]) for key, text in _METRICS.items() if summary.get(key) is not None]
    for key, title in (("patient", "Network"), ("simple_rule", "Epithelium and lumen rule")):
        if verdict := summary.get(key):
            found = f"positive, largest region {verdict['largest_region_ml']:.1f} ml"
            lines.append(f"{title}: {found if verdict['positive'] else 'negative'}")
    lines += summary.get("notes", [])
    if summary.get("device", "CPU") != "CPU":
        lines.append(f"Ran on the {summary['device']}.")
    models = [*summary.get("models", []), *filter(None, [summary.get("finder")])]
    measured = [model for model in models if MEASURED_AS_PART not in model["performance"]]
    return lines + [f"{model['name']}: {model['performance']}" for model in measured[:most_models]]
