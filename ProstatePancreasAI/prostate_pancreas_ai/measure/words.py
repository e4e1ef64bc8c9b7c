"""Measurements as people read them: the same short tables in the terminal, the panel and the report."""

from collections.abc import Mapping, Sequence
from typing import Any

from .dictionary import COLUMNS

Summary = Mapping[str, Any]
_STRUCTURE_COLUMNS = ("name", "volume_ml", "longest_axial_mm", "short_axis_mm", "hu_mean", "image_mean", "adc_mean")
_LESION_COLUMNS = (
    *("name", "probability", "pi_rads", "side", "sector", "part", "volume_ml", "longest_axial_mm", "short_axis_mm"),
    *("adc_mean", "adc_ratio", "capsule_contact_mm", "hu_mean", "hu_contrast", "t_size_class"),
)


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
    return _table([one for one in summary["structures"] if one["name"] not in hidden], _STRUCTURE_COLUMNS)


def lesion_table(summary: Summary) -> list[list[str]]:
    lesions = summary["lesions"]
    # A sector names the side and the level.
    unwanted = ("side",) if shown_columns(lesions, ["sector"]) else ()
    names = [name for name in _LESION_COLUMNS if name not in unwanted]
    return _table(lesions, [*names[:4], "level", *names[4:]] if not unwanted else names)


def patient_figures(summary: Summary) -> list[tuple[str, str]]:
    """Each figure of the whole organ, and each contact with a vessel: its title, and its value with the unit."""
    pairs = [
        (column.title, f"{column.text(value)} {column.unit}".strip())
        for name, value in summary.items()
        if (column := COLUMNS.get(name)) and isinstance(value, float | int | str)
    ]
    for lesion in summary["lesions"]:
        contacts = {name: value for name, value in lesion.items() if name.endswith("_contact_degrees") and value}
        pairs += [
            (f"{lesion['name']} on {COLUMNS[name].title.lower()}", f"{one:.0f}°") for name, one in contacts.items()
        ]
    return pairs
