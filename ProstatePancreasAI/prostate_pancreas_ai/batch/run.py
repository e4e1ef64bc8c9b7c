"""What every batch shares: one record for each case, resuming, failing alone, and keeping others' files."""

import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..cohort.case_rows import public_message
from ..cohort.cases import Case, Cohort, read_cohort
from ..core.errors import InputError, NoConfidentResult, private
from ..core.files import check_not_input, read_versioned, remove_stale_drafts, stamp, write_json
from ..core.marks import FileMark
from ..core.ownership import BOOKKEEPING, adopt, check_replaceable, has_receipts, own_folder, remove_ours
from ..core.progress import Progress, silent
from ..models.device import on_device, wanted_device
from .contact_sheet import SHEET_NAME, preview_path, write_contact_sheet
from .options import BatchOptions
from .records import FORMAT_VERSION, Record, key_of, read_record, record_path, write_record
from .work import Work
from .workers import WORKER_DIED, run_all

MARKER_NAME = "batch.json"


@dataclass(frozen=True)
class BatchResult:
    outcomes: list[Record]
    folder: Path
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def records(self) -> list[dict[str, Any]]:
        return [record.flat() for record in self.outcomes]

    @property
    def failures(self) -> list[dict[str, Any]]:
        return [record.flat() for record in self.outcomes if record.status == "failed"]

    def summary(self) -> dict[str, Any]:
        counts = Counter(record.status for record in self.outcomes)
        return {
            "output": str(self.folder),
            "ok": counts["ok"],
            "declined": counts["declined"],
            "failed": counts["failed"],
            "reused": sum(record.reused for record in self.outcomes),
            "cases": [
                {"case": one.case, "status": one.status, "message": one.message or None} for one in self.outcomes
            ],
            **self.details,
        }


def mark_folder(folder: Path, name: str) -> None:
    if not (folder / MARKER_NAME).exists():
        write_json(folder / MARKER_NAME, {"format_version": FORMAT_VERSION, "task": name})


def _check_apart_from_cohort(folder: Path, cohort: Cohort, tables: Sequence[Path]) -> None:
    """Results among the manual masks would pass for manual ones."""
    place = folder.resolve()
    if cohort.source.resolve() in (place, *(table.resolve() for table in tables)):
        raise InputError(f"{private(folder)} holds the cohort itself. Choose another folder for the results.")
    for kind, role in (("manual masks", "mask"), ("scans", "image")):
        by_folder: dict[Path, list[Case]] = {}
        for case in (one for one in cohort.cases if getattr(one, role)):
            by_folder.setdefault(getattr(case, role).parent, []).append(case)
        here = [case for parent, cases in by_folder.items() if parent.resolve() == place for case in cases]
        if not all(record_path(folder, case).exists() for case in here):
            raise InputError(f"{private(folder)} holds the cohort's {kind}. Choose another folder for the results.")


def _take_over_tables(folder: Path, tables: Sequence[Path]) -> list[str]:
    """An earlier release left no way to tell whether its tables have been edited, so a copy of each is kept."""
    present, copies = [table for table in tables if table.is_file()], folder / BOOKKEEPING / "earlier"
    for table in present:
        copies.mkdir(parents=True, exist_ok=True)
        shutil.copy2(table, copies)
    adopt(*present)
    return [f"The earlier release's tables are kept in {BOOKKEEPING}/earlier."] if present else []


def open_batch(options: BatchOptions, *table_names: str, cohort: Cohort | None = None) -> Cohort:
    """Read the cohort, and refuse an output folder in which the batch could harm anything."""
    cohort, folder = cohort or read_cohort(options.cohort), Path(options.output).absolute()
    tables, marker = [folder / name for name in table_names], folder / MARKER_NAME
    _check_apart_from_cohort(folder, cohort, tables)
    notes = []
    if marker.exists():
        other = read_versioned(marker, FORMAT_VERSION, "task")["task"]
        if f"batch {other}" != options.command:
            raise InputError(f"{private(folder)} holds the results of batch {other}. Choose another folder.")
        if not has_receipts(folder):
            notes = _take_over_tables(folder, tables)
    if not options.only:
        check_replaceable(*tables, *([folder / SHEET_NAME] if options.has_contact_sheet else []))
    return replace(cohort, notes=(*cohort.notes, *notes))


def _starting_record(work: Work, case: Case, earlier: Record | None) -> Record:
    known = (earlier.inputs if earlier else None) or {}
    inputs = {role: FileMark.of(path, known.get(role)) for role, path in work.inputs(case).items()}
    settings = work.settings(case)
    key = key_of(work.name, sorted(settings.items()), sorted((role, mark.content) for role, mark in inputs.items()))
    return Record(case.id, "started", key=key, settings=settings, inputs=inputs)


def _is_done(work: Work, case: Case, earlier: Record, start: Record) -> bool:
    output = work.output(case)
    has_result = earlier.status == "ok" and (output is None or output.exists())
    if earlier.inputs is None:
        return has_result and work.confirms(case, earlier)
    return earlier.key == start.key and (has_result or earlier.status == "declined")


def _check_may_redo(work: Work, case: Case, earlier: Record | None) -> None:
    output, batch = work.output(case), work.batch
    if output is None or not output.exists():
        return
    if missing := next((path for path in work.inputs(case).values() if not path.exists()), None):
        raise InputError(f"{private(missing)} does not exist. Check its path; the earlier result is kept.")
    # A case with a folder of its own is checked by its task.
    if output.parent == work.folder:
        check_replaceable(output)
    was_interrupted = earlier is not None and earlier.status == "started"
    if not (batch.overwrite or batch.refresh or was_interrupted):
        raise InputError(
            "Its result is from other input or settings. "
            "Pass --refresh to redo such cases, or --overwrite to redo every case."
        )


def _run(work: Work, case: Case, earlier: Record | None, start: Record) -> Record:
    """A failure, as from a mistyped option, costs no earlier result, unless that was made from other files."""
    before = stamp(work.target(case))
    write_record(work.folder, case, start)
    remove_ours(preview_path(work.folder, case))
    try:
        return work.run(case)
    except NoConfidentResult as error:
        work.clear(case)
        return Record(case.id, "declined", work.batch.fit_advice(public_message(error, case)))
    except Exception:
        if earlier and not earlier.is_of_other_files(start) and stamp(work.target(case)) == before:
            write_record(work.folder, case, earlier)
        else:
            work.clear(case)
        raise


def _run_or_reuse(work: Work, case: Case) -> Record:
    earlier = read_record(work.folder, case)
    start = _starting_record(work, case, earlier)
    if earlier and earlier.inputs is None:
        work.adopt_output(case, earlier)
    if earlier and not work.batch.overwrite and _is_done(work, case, earlier, start):
        record = replace(start, status=earlier.status, message=earlier.message, result=earlier.result)
        if earlier.inputs != start.inputs:
            write_record(work.folder, case, record)
        return replace(record, reused=True)
    _check_may_redo(work, case, earlier)
    outcome = _run(work, case, earlier, start)
    record = replace(start, status=outcome.status, message=outcome.message, result=outcome.result)
    write_record(work.folder, case, record)
    return record


def run_case(work: Work, device: str | None, case: Case) -> Record:
    """The caller holds the lock."""
    try:
        with on_device(device), own_folder(work.folder, work.inputs(case).values(), lock=False):
            return _run_or_reuse(work, case)
    except Exception as error:  # whatever is wrong with one case, the others go on
        return Record(case.id, "failed", work.batch.fit_advice(public_message(error, case)))


def _run_with_preview(work: Work, device: str | None, case: Case) -> Record:
    record = run_case(work, device, case)
    if work.batch.has_contact_sheet and record.status == "ok" and not preview_path(work.folder, case).exists():
        # The result stands without its picture, and the sheet says that there is none.
        with suppress(Exception), own_folder(work.folder, lock=False):
            work.write_preview(case, work.view(case))
    return record


def _check_outputs(work: Work, cases: Sequence[Case]) -> None:
    """What no worker can see from its own case."""
    outputs = {output.name: output for case in cases if (output := work.output(case))}
    for path in (path for case in cases for path in (case.image, *case.others.values()) if path):
        if path.name in outputs:
            check_not_input(outputs[path.name], [path])
    # Someone else's files under our names: the other cases' results do not belong here either.
    if not (work.folder / MARKER_NAME).exists():
        check_replaceable(*(output for output in outputs.values() if output.parent == work.folder))


def run_batch(work: Work, cases: Sequence[Case], progress: Progress) -> list[Record]:
    _check_outputs(work, cases)
    work = replace(work, batch=replace(work.batch, progress=silent))
    outcomes = run_all(partial(_run_with_preview, work, wanted_device()), cases, work.batch.jobs, work.batch.scheduler)
    mark_folder(work.folder, work.name)
    records: dict[int, Record] = {}
    progress(0.0, f"0 of {len(cases)} cases")
    for index, record in outcomes:
        records[index] = record or Record(cases[index].id, "failed", WORKER_DIED)
        progress(len(records) / len(cases), f"{len(records)} of {len(cases)} cases")
    # Last, since a killed run's workers take a moment to go.
    for place in filter(Path.is_dir, work.folder.iterdir()):
        remove_stale_drafts(place)
    ordered = [records[index] for index in range(len(cases))]
    if work.batch.has_contact_sheet and not work.batch.only:
        write_contact_sheet(work.folder, cases, ordered)
    return ordered
