"""A case as it goes into what we write: its row in a table, and its errors without their paths."""

import os
from pathlib import Path

from ..core.columns import CHANNEL
from ..core.errors import describe_publicly
from .case import Case

_ROLES = {"adc": "ADC map", "high_b": "high-b image"}
for _side, _word in (("before", "earlier"), ("after", "later")):
    _ROLES |= {f"{_side}_{name}": f"{_word} exam's {name}" for name in ("image", "mask", "adc", "lesions")}


def relative_path(path: Path | None, folder: Path) -> str:
    """For a table in `folder`, so that it survives moving the two together."""
    if path is None:
        return ""
    if path.drive != folder.drive:
        return str(path)
    return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()


def case_columns(case: Case, folder: Path) -> dict[str, str | None]:
    """A case as a row of a cohort table in `folder`."""
    files = {"image": case.image, "mask": case.mask, **case.others}
    files |= {name: path for name, path in (("findings", case.findings), ("lesions", case.lesions)) if path}
    row: dict[str, str | None] = {"case": case.id, "patient": case.patient}
    row |= {name: relative_path(path, folder) for name, path in files.items()}
    row["series"] = case.series
    if case.split:
        row["split"] = case.split
    if case.psa_text:
        row["psa"] = case.psa_text
    return row


def public_message(error: BaseException, case: Case) -> str:
    """Folder and file names often hold patients' names and dates, so the message calls each file by its role."""
    roles: dict[Path | None, str] = {
        path: _ROLES.get(name, "further scan" if name.startswith(CHANNEL) else "prediction")
        for name, path in case.others.items()
    }
    roles |= {
        case.findings: "findings file",
        case.lesions: "lesions file",
        case.prediction: "prediction",
        case.mask: "manual mask",
        case.image: "scan",
    }

    def role_of(value: str) -> str | None:
        if role := next((role for path, role in roles.items() if path and value in (str(path), path.name)), None):
            return f"the {role}"
        return next((f"a file of the {roles[folder]}" for folder in Path(value).parents if folder in roles), None)

    message = describe_publicly(error, role_of)
    # A message that quotes a library may hold a path that nobody has marked.
    if any(str(path) in message for path in roles if path):
        return "One of its files cannot be used. Run this case on its own to see why."
    return message
