"""A result's summary in words, the same in the panels and on the command line."""

from typing import Any

from .structures import STRUCTURES

_FIGURES = {
    "tumor_diameter_mm": "Longest axial diameter of the tumor: {:.0f} mm",
    "score": "Tumor score of the scan: {:.2f}",
    "patient_score": "Patient score: {:.2f}",
    "psa_density": "PSA density: {:.3f} ng/ml per ml",
    "field_range": "The field runs from {0[0]:.2f} to {0[1]:.2f} in tissue.",
}


def scored_rows(summary: dict[str, Any]) -> list[list[Any]]:
    """A table of the findings or candidates, with a column for each model. The first row is its heading."""
    rows = summary.get("findings") or summary.get("candidates")
    if not rows:
        return []
    names = [model["name"] for model in summary["models"]]
    columns = ["label", *(names if len(names) > 1 else ["probability"])]
    return [columns, *([row[column] for column in columns] for row in rows)]


def result_lines(summary: dict[str, Any]) -> list[str]:
    lines = [f"{STRUCTURES[key].title}: {volume:.1f} ml" for key, volume in summary.get("volumes_ml", {}).items()]
    lines += [text.format(summary[key]) for key, text in _FIGURES.items() if summary.get(key) is not None]
    for key, title in (("patient", "Network"), ("simple_rule", "Epithelium and lumen rule")):
        if verdict := summary.get(key):
            found = f"positive, largest region {verdict['largest_region_ml']:.1f} ml"
            lines.append(f"{title}: {found if verdict['positive'] else 'negative'}")
    lines += summary.get("notes", [])
    if summary.get("device", "CPU") != "CPU":
        lines.append(f"Ran on the {summary['device']}.")
    return lines + [f"{model['name']}: {model['performance']}" for model in summary.get("models", [])]
