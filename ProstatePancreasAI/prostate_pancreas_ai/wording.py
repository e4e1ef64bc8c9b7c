"""A result's summary in words, the same in the panels and on the command line."""

from typing import Any

from .structures import STRUCTURES


def result_lines(summary: dict[str, Any]) -> list[str]:
    lines = [f"{STRUCTURES[key].title}: {volume:.1f} ml" for key, volume in summary.get("volumes_ml", {}).items()]
    if summary.get("tumor_diameter_mm"):
        lines.append(f"Longest axial diameter of the tumor: {summary['tumor_diameter_mm']:.0f} mm")
    if "score" in summary:
        lines.append(f"Tumor score of the scan: {summary['score']:.2f}")
    lines += summary.get("notes", [])
    if "because" in summary.get("device", ""):
        lines.append(f"Ran on the {summary['device']}.")
    return lines + [f"{model['name']}: {model['performance']}" for model in summary.get("models", [])]
