"""What a batch remembers of each case, in records/CASE.json. A record holds no path and no header text."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..cohort.case import Case
from ..core.errors import InputError
from ..core.files import PathLike, read_versioned, write_json
from ..core.marks import FileMark
from ..core.ownership import BOOKKEEPING, adopt, is_ours
from ..models.defaults import checked_defaults, chosen_defaults, with_defaults

FORMAT_VERSION = 1
MARKER_NAME = "batch.json"
EARLIER = f"{BOOKKEEPING}/earlier"
"""Where a batch keeps copies of what it cannot make again."""
Status = Literal["started", "ok", "declined", "failed"]
_OWN_ENTRIES = ("format_version", "key", "status", "message", "made_from")
_OF_THE_CASE = {"series", "psa"}
"""The settings that come from the cohort. The others follow from the batch's options."""
SUPPORTING_MODELS = "supporting_models"
"""The setting for the models that find a classifier's lesions and outline its organ."""
_OTHER_OPTIONS = "This result is from other settings than the last run's."


def key_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()


def _contents(inputs: Mapping[str, FileMark]) -> dict[str, str]:
    return {role: mark.content for role, mark in inputs.items()}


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
    """By role. None where the record does not list them."""
    reused: bool = False
    kept_earlier: bool = False
    """Of a failure: the case's earlier record still stands."""
    other_options: bool = False
    """Of a record that stands: it was made with other options than this run's."""

    @property
    def is_settled(self) -> bool:
        return self.status in ("ok", "declined")

    @property
    def checksums(self) -> list[str]:
        return [model["sha256"] for model in self.result.get("models", [])]

    @property
    def remarks(self) -> str:
        own = self.message or " ".join(self.result.get("notes", []))
        return f"{_OTHER_OPTIONS} {own}".strip() if self.other_options else own

    def is_of_other_files(self, other: "Record") -> bool:
        """As far as is known."""
        if self.inputs is None or other.inputs is None:
            return False
        return _contents(self.inputs) != _contents(other.inputs)

    def _changed_settings(self, settings: Mapping[str, Any]) -> set[str]:
        names = {*self.settings, *settings}
        return {name for name in names if key_of(self.settings.get(name)) != key_of(settings.get(name))}

    def is_of_other_input(self, other: "Record") -> bool:
        """As far as is known."""
        if self.inputs is None:
            return False
        return self.is_of_other_files(other) or bool(self._changed_settings(other.settings) & _OF_THE_CASE)

    def has_other_options(self, settings: Mapping[str, Any]) -> bool:
        return bool(self._changed_settings(settings) - _OF_THE_CASE)

    def flat(self) -> dict[str, Any]:
        """As Python callers and reports see it."""
        entries = {**self.result, "case": self.case, "status": self.status, "reused": self.reused}
        return entries | ({"message": self.message} if self.message else {})


def task_in(folder: Path) -> str | None:
    """The task of the batch that wrote this folder, if one did."""
    marker = folder / MARKER_NAME
    return read_versioned(marker, FORMAT_VERSION, "task")["task"] if marker.is_file() else None


def mark_folder(folder: Path, task: str) -> None:
    if not (folder / MARKER_NAME).exists():
        defaults = {"defaults": chosen} if (chosen := chosen_defaults()) else {}
        write_json(folder / MARKER_NAME, {"format_version": FORMAT_VERSION, "task": task, **defaults})


def defaults_of(folder: PathLike) -> AbstractContextManager[None]:
    """Within this block, the default models are those with which the batch in this folder began."""
    marker = Path(folder, MARKER_NAME)
    if not marker.is_file():
        return nullcontext()
    return with_defaults(checked_defaults(read_versioned(marker, FORMAT_VERSION).get("defaults", {}), marker))


def record_path(folder: Path, case: Case) -> Path:
    return folder / "records" / f"{case.file_stem}.json"


def read_record(folder: Path, case: Case) -> Record | None:
    path = record_path(folder, case)
    if not path.exists():
        return None
    stored = read_versioned(path, FORMAT_VERSION, "key", "status")
    result = {name: value for name, value in stored.items() if name not in _OWN_ENTRIES}
    settings = {}
    inputs = None
    try:
        if "made_from" in stored:
            settings = dict(stored["made_from"]["settings"])
            inputs = {role: FileMark.stored(mark) for role, mark in stored["made_from"]["inputs"].items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"records/{path.name} is damaged. Restore it, or delete it.") from None
    return Record(case.id, stored["status"], stored.get("message", ""), result, stored["key"], settings, inputs)


def write_record(folder: Path, case: Case, record: Record) -> None:
    path = record_path(folder, case)
    # A record may lack its receipt, but nobody else writes this format.
    if not is_ours(path) and read_record(folder, case):
        adopt(path)
    stored = {"format_version": FORMAT_VERSION, "key": record.key, "status": record.status, **record.result}
    stored |= {"message": record.message} if record.message else {}
    if record.inputs is not None:
        inputs = {role: asdict(mark) for role, mark in record.inputs.items()}
        stored["made_from"] = {"settings": record.settings, "inputs": inputs}
    write_json(path, stored)
