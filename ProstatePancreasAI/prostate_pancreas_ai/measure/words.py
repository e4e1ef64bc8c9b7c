"""Measurements as people read them: the same short tables in the terminal, the panel and the report."""

from collections.abc import Mapping, Sequence
from typing import Any

from .dictionary import COLUMNS

Summary = Mapping[str, Any]
_STRUCTURE_COLUMNS = ("name", "volume_ml", "longest_axial_mm", "short_axis_mm", "hu_mean", "image_mean", "adc_mean")
_LESION_COLUMNS = (
    *("name", "probability", "pi_rads", "side", "level", "sector", "part", "volume_ml", "longest_axial_mm"),
    *("short_axis_mm", "adc_mean", "adc_ratio", "capsule_contact_mm", "hu_mean", "hu_contrast"),
    *("longest_3d_mm", "t_size_class"),
)
_IN_LESION_COUNT = ("lesion_count", "uncounted_candidates")


def shown_columns(rows: Sequence[Summary], wanted: Sequence[str]) -> list[str]:
    return [name for name in wanted if any(row.get(name) is not None for row in rows)]


def _table(rows: Sequence[Summary], wanted: Sequence[str]) -> list[list[str]]:
    names = shown_columns(rows, wanted)
    body = [[COLUMNS[name].text(row.get(name)) or "-" for name in names] for row in rows]
    return [[COLUMNS[name].heading for name in names], *body] if rows else []


def structure_table(summary: Summary) -> list[list[str]]:
    """The first row is the heading."""
    # Tumors have their own table, and without one the whole pancreas is the pancreas.
    hidden = ("tumor",) if summary["lesions"] else ("tumor", "organ")
    return _table([row for row in summary["structures"] if row["name"] not in hidden], _STRUCTURE_COLUMNS)


def lesion_table(summary: Summary) -> list[list[str]]:
    lesions = summary["lesions"]
    # A sector names the side and the level.
    unwanted = ["side", "level"] if shown_columns(lesions, ["sector"]) else []
    # That diameter is shown for the class that comes from it.
    if not shown_columns(lesions, ["t_size_class"]):
        unwanted.append("longest_3d_mm")
    return _table(lesions, [name for name in _LESION_COLUMNS if name not in unwanted])


def _lesion_count(summary: Summary) -> str:
    count = summary["lesion_count"]
    if count is None:
        return "not looked for"
    uncounted = summary.get("uncounted_candidates")
    return f"{count} counted, {uncounted} under the threshold" if uncounted else str(count)


def patient_metrics(summary: Summary) -> list[tuple[str, str]]:
    """Each figure of the whole organ, and each contact with a vessel: its title, and its value with the unit."""
    pairs = [(COLUMNS["lesion_count"].title, _lesion_count(summary))]
    for name, value in summary.items():
        if name in COLUMNS and name not in _IN_LESION_COUNT and isinstance(value, float | int | str):
            column = COLUMNS[name]
            pairs.append((column.title, f"{column.text(value)} {column.unit}".strip()))
    for lesion in summary["lesions"]:
        contacts = {name: value for name, value in lesion.items() if name.endswith("_contact_degrees") and value}
        pairs += [
            (f"{lesion['name']} on {COLUMNS[name].title.lower()}", f"{one:.0f}°") for name, one in contacts.items()
        ]
    return pairs
