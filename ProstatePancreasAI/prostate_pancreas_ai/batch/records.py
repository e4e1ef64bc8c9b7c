"""What a batch remembers of each case, in records/CASE.json. A record holds no path and no header text."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..cohort.cases import Case
from ..core.errors import InputError
from ..core.files import read_versioned, write_json
from ..core.marks import FileMark
from ..core.ownership import adopt, is_ours

FORMAT_VERSION = 1
Status = Literal["started", "ok", "declined", "failed"]
_OWN_ENTRIES = ("format_version", "key", "status", "message", "made_from")


def key_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()


@dataclass(frozen=True)
class Record:
    case: str
    status: Status
    message: str = ""
    result: Mapping[str, Any] = field(default_factory=dict)
    """The task's summary."""
    key: str = ""
    """A hash of all that the result depends on."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, FileMark] | None = None
    """By role. None in a record of release 0.2.0 or earlier, whose key holds the inputs' sizes and times."""
    reused: bool = False

    @property
    def checksums(self) -> list[str]:
        return [model["sha256"] for model in self.result.get("models", [])]

    @property
    def remarks(self) -> str:
        return self.message or " ".join(self.result.get("notes", []))

    def has_released_key(self, task: str, settings: list[Any]) -> bool:
        return self.inputs is None and self.key == key_of(task, settings)

    def is_of_other_files(self, other: "Record") -> bool:
        """As far as is known."""
        if self.inputs is None or other.inputs is None:
            return False
        own, others = ({role: mark.content for role, mark in one.items()} for one in (self.inputs, other.inputs))
        return own != others

    def flat(self) -> dict[str, Any]:
        """As Python callers and reports see it."""
        entries = {**self.result, "case": self.case, "status": self.status, "reused": self.reused}
        return entries | ({"message": self.message} if self.message else {})


def record_path(folder: Path, case: Case) -> Path:
    return folder / "records" / f"{case.file_stem}.json"


def read_record(folder: Path, case: Case) -> Record | None:
    path = record_path(folder, case)
    if not path.exists():
        return None
    stored = read_versioned(path, FORMAT_VERSION, "key", "status")
    result = {name: value for name, value in stored.items() if name not in _OWN_ENTRIES}
    settings, inputs = {}, None
    try:
        if "made_from" in stored:
            settings = dict(stored["made_from"]["settings"])
            inputs = {role: FileMark.stored(mark) for role, mark in stored["made_from"]["inputs"].items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"records/{path.name} is damaged. Restore it, or delete it.") from None
    return Record(case.id, stored["status"], stored.get("message", ""), result, stored["key"], settings, inputs)


def write_record(folder: Path, case: Case, record: Record) -> None:
    path = record_path(folder, case)
    # An earlier release's record has no receipt, but nobody else writes this format.
    if not is_ours(path) and read_record(folder, case):
        adopt(path)
    stored = {"format_version": FORMAT_VERSION, "key": record.key, "status": record.status, **record.result}
    stored |= {"message": record.message} if record.message else {}
    if record.inputs is not None:
        inputs = {role: asdict(mark) for role, mark in record.inputs.items()}
        stored["made_from"] = {"settings": record.settings, "inputs": inputs}
    write_json(path, stored)
