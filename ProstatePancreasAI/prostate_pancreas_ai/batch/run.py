"""What every batch task shares: one record for each case, resuming, and failing alone."""

import hashlib
import json
import os
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from ..cohort.cases import Case, Cohort, read_cohort
from ..core.errors import InputError, NoConfidentResult, describe
from ..core.files import PathLike, check_folder_writable, read_versioned, remove_stale_drafts, write_json
from ..core.progress import Progress
from ..models.device import on_device, wanted_device
from .workers import run_all

FORMAT_VERSION = 1
Record = dict[str, Any]


class Task(Protocol):
    @property
    def name(self) -> str: ...

    def settings(self, case: Case) -> Any:
        """Everything that the case's result depends on, as JSON."""

    def outputs(self, case: Case) -> list[Path]:
        """Files that a person may have edited since, which only --overwrite replaces."""

    def run(self, case: Case) -> Record: ...


@dataclass(frozen=True)
class BatchResult:
    records: list[Record]
    folder: Path
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def failures(self) -> list[Record]:
        return [record for record in self.records if record["status"] == "failed"]

    def summary(self) -> dict[str, Any]:
        counts = Counter(record["status"] for record in self.records)
        return {
            "output": str(self.folder),
            **{status: counts[status] for status in ("ok", "declined", "failed")},
            "reused": sum(bool(record.get("reused")) for record in self.records),
            "cases": [{key: record.get(key) for key in ("case", "status", "message")} for record in self.records],
            **self.details,
        }


def open_batch(source: PathLike, output: PathLike) -> tuple[Cohort, Path]:
    """The cohort, and a folder for the results that will not overwrite it."""
    cohort, folder = read_cohort(source), Path(output).absolute()
    if cohort.source.resolve() in (
        folder.resolve(),
        *((folder / name).resolve() for name in ("cases.csv", "results.csv")),
    ):
        raise InputError(f"{folder} holds the cohort itself. Choose another folder for the results.")
    check_folder_writable(folder)
    return cohort, folder


def relative_path(path: Path | None, folder: Path) -> str:
    """For a table in `folder`, so that it survives moving the two together."""
    if path is None:
        return ""
    return (
        Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix() if path.drive == folder.drive else str(path)
    )


def case_columns(case: Case, folder: Path) -> dict[str, Any]:
    """A case as a row of a cohort table in `folder`."""
    paths = {
        name: relative_path(path, folder)
        for name, path in {"image": case.image, "mask": case.mask, **case.others}.items()
    }
    return {"case": case.id, "patient": case.patient, **paths, "series": case.series} | (
        {"split": case.split} if case.split else {}
    )


def without_paths(message: str, case: Case) -> str:
    """Folder and file names often hold patients' names and dates, and these messages go into logs and reports."""
    others = [(name if name in ("adc", "high_b") else "prediction", path) for name, path in case.others.items()]
    roles = [
        ("scan", case.image),
        ("manual mask", case.mask),
        ("prediction", case.prediction),
        ("findings file", case.findings),
        *others,
    ]
    for role, path in sorted(((role, path) for role, path in roles if path), key=lambda one: -len(str(one[1]))):
        for one in sorted((one for one in path.rglob("*") if one.is_file() and one.name in message), reverse=True):
            name = re.escape(one.name)
            message = re.sub(
                rf"{re.escape(str(one))}|(?<=between ){name}|(?<=and ){name}", f"a file of the {role}", message
            )
        message = message.replace(str(path), f"the {role}")
    return message[:1].upper() + message[1:]


def record_path(folder: Path, case: Case) -> Path:
    return folder / "records" / f"{case.file_stem}.json"


def read_record(folder: Path, case: Case) -> Record | None:
    path = record_path(folder, case)
    return read_versioned(path, FORMAT_VERSION, "key", "status") if path.exists() else None


def _run_case(task: Task, folder: Path, overwrite: bool, device: str, case: Case) -> Record:
    try:
        key = hashlib.sha256(json.dumps([task.name, task.settings(case)], default=str).encode()).hexdigest()
        earlier = None if overwrite else read_record(folder, case)
        present = [path for path in task.outputs(case) if path.exists()]
        same = earlier is not None and earlier["key"] == key
        if (
            earlier
            and same
            and (earlier["status"] == "declined" or (earlier["status"] == "ok" and present == task.outputs(case)))
        ):
            return earlier | {"reused": True}
        if present and not overwrite and not (earlier and same and earlier["status"] == "started"):
            raise InputError(f"{present[0].name} exists from other input or settings. Pass --overwrite to replace it.")
        start = {"format_version": FORMAT_VERSION, "key": key}
        # This marks the outputs as ours, should the process die between writing them and their record.
        write_json(record_path(folder, case), start | {"status": "started"})
        try:
            with on_device(device):
                record = start | {"status": "ok"} | task.run(case)
        except NoConfidentResult as error:
            record = start | {"status": "declined", "message": describe(error)}
        write_json(record_path(folder, case), record)
        return record
    except Exception as error:  # whatever is wrong with one case, the others go on
        return {"status": "failed", "message": without_paths(describe(error), case)}


def run_batch(
    task: Task, cases: list[Case], folder: Path, jobs: int, scheduler: str | None, overwrite: bool, progress: Progress
) -> list[Record]:
    marker = folder / "batch.json"
    if marker.exists() and (other := read_versioned(marker, FORMAT_VERSION, "task")["task"]) != task.name:
        raise InputError(f"{folder} holds the results of batch {other}. Choose another folder.")
    if (
        not marker.exists()
        and not overwrite
        and (
            taken := [
                name for name in ("cases.csv", "results.csv", "summary.csv", "report.html") if (folder / name).exists()
            ]
        )
    ):
        raise InputError(f"{folder / taken[0]} already exists. Choose another folder or pass --overwrite.")
    write_json(marker, {"format_version": FORMAT_VERSION, "task": task.name})
    for place in (folder, *filter(Path.is_dir, folder.iterdir())):
        remove_stale_drafts(place)
    records: dict[int, Record] = {}
    progress(0.0, f"0 of {len(cases)} cases")
    for index, record in run_all(partial(_run_case, task, folder, overwrite, wanted_device()), cases, jobs, scheduler):
        records[index] = {"case": cases[index].id} | record
        progress(len(records) / len(cases), f"{len(records)} of {len(cases)} cases")
    return [records[index] for index in range(len(cases))]
