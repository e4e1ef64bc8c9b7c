"""A record as a table's row."""

from typing import Any

from ..cohort.case import Case
from ..core.errors import InputError
from .records import Record


def outcome_columns(record: Record) -> dict[str, Any]:
    """The status, and each figure in the task's summary. A volume becomes NAME_ml."""
    row: dict[str, Any] = {"status": record.status, "message": record.remarks}
    row |= {name: value for name, value in record.result.items() if isinstance(value, int | float | None)}
    row |= {f"{name}_ml": volume for name, volume in record.result.get("volumes_ml", {}).items()}
    return row


def cut_off_column(record: Record) -> dict[str, str]:
    """The sides on which the image's edge cuts the organ, so that its volume is too small."""
    if record.status != "ok":
        return {"cut_off": ""}
    sides = record.result.get("cut_off")
    return {"cut_off": "not checked" if sides is None else " ".join(sides)}


def psa_problem(case: Case) -> str:
    """A PSA such as <0.1 gives no density, but nothing else needs it."""
    try:
        _ = case.psa
    except InputError as error:
        return f"{error} It has no PSA density."
    return ""
