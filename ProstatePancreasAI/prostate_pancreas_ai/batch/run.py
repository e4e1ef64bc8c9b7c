"""What every batch shares: one record for each case, resuming, failing alone, and keeping others' files."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from ..cohort.case import Case, Cohort
from ..cohort.cases import read_cohort
from ..cohort.privacy import identifying_columns, without_identifiers
from ..core.errors import InputError, private
from ..core.files import check_not_input, remove_stale_drafts
from ..core.ownership import check_replaceable, own_folder
from ..core.progress import Progress, silent
from ..core.workbook import WORKBOOK
from ..migrations.batches import adopt_tables
from ..models.device import wanted_device
from .contact_sheet import SHEET_NAME, preview_path, write_contact_sheet
from .one_case import has_result_of_other_options, run_case, standing_record
from .options import BatchOptions
from .records import EARLIER, MARKER_NAME, Record, mark_folder, record_path, task_in
from .rows import BatchDetails, CaseRow
from .work import Work
from .workers import WORKER_DIED, run_all

WriteTables = Callable[[list[Case], list[Record]], None]
REFUSED = "The earlier results and their tables are unchanged."


@dataclass(frozen=True)
class BatchResult:
    outcomes: list[Record]
    folder: Path
    details: BatchDetails = field(default_factory=BatchDetails)
    standing: list[Record] = field(default_factory=list)
    """The records that the tables were written from. Empty after a refused run."""

    @property
    def records(self) -> list[CaseRow]:
        return [cast(CaseRow, record.flat()) for record in self.outcomes]

    @property
    def failures(self) -> list[CaseRow]:
        return [row for row in self.records if row["status"] == "failed"]

    @property
    def is_refused(self) -> bool:
        return REFUSED in self.details.get("notes", ())

    def summary(self) -> dict[str, Any]:
        counts = Counter(record.status for record in self.outcomes)
        return {
            "output": str(self.folder),
            "ok": counts["ok"],
            "declined": counts["declined"],
            "failed": counts["failed"],
            "reused": sum(record.reused for record in self.outcomes),
            "cases": [
                {"case": record.case, "status": record.status, "message": record.message or None}
                for record in self.outcomes
            ],
            **self.details,
        }


def _check_apart_from_cohort(folder: Path, cohort: Cohort, tables: Sequence[Path]) -> None:
    """Results among the manual masks would pass for manual ones."""
    place = folder.resolve()
    if cohort.source.resolve() in (place, *(table.resolve() for table in tables)):
        raise InputError(f"{private(folder)} holds the cohort itself. Choose another folder for the results.")
    for kind, role in (("manual masks", "mask"), ("scans", "image")):
        by_folder: dict[Path, list[Case]] = {}
        for case in cohort.cases:
            if path := getattr(case, role):
                by_folder.setdefault(path.parent, []).append(case)
        here = [case for parent, cases in by_folder.items() if parent.resolve() == place for case in cases]
        if not all(record_path(folder, case).exists() for case in here):
            raise InputError(f"{private(folder)} holds the cohort's {kind}. Choose another folder for the results.")


def open_batch(options: BatchOptions, *table_names: str, cohort: Cohort | None = None) -> Cohort:
    """Read the cohort, and refuse an output folder in which the batch could harm anything."""
    cohort = cohort or read_cohort(options.cohort)
    folder = Path(options.output).absolute()
    tables = [folder / name for name in table_names]
    _check_apart_from_cohort(folder, cohort, tables)
    notes = []
    if other := task_in(folder):
        if f"batch {other}" != options.command:
            raise InputError(f"{private(folder)} holds the results of batch {other}. Choose another folder.")
        notes = adopt_tables(folder, tables)
    others = {SHEET_NAME: options.has_contact_sheet, WORKBOOK: options.writes_workbook}
    check_replaceable(*tables, *(folder / name for name, is_written in others.items() if is_written))
    return replace(cohort, notes=(*cohort.notes, *notes))


def public_cases(cases: Sequence[Case], options: BatchOptions) -> list[Case]:
    """As they appear in tables and reports. Give the whole cohort, so that a patient's stand-in is always the same."""
    return list(cases) if options.identifiers else without_identifiers(cases)


def with_earlier_cases(cases: Sequence[Case], named: Sequence[Case], folder: Path) -> list[Case]:
    """For a report, which covers every case that its folder has a record of."""
    ids = {case.id for case in named}
    return [case for case in cases if case.id in ids or record_path(folder, case).exists()]


def of_named_cases(records: Sequence[Record], options: BatchOptions) -> list[Record]:
    return [record for record in records if not options.only or record.case in options.only]


def _run_with_preview(work: Work, device: str | None, may_begin: bool, case: Case) -> Record:
    record = run_case(work, device, case, may_begin)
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


def run_cases(work: Work, cases: Sequence[Case], progress: Progress) -> list[Record]:
    _check_outputs(work, cases)
    batch = replace(work.batch, progress=silent)
    # New results beside those of other options would make a table of two experiments.
    may_begin = batch.refresh or batch.overwrite or not any(has_result_of_other_options(work, case) for case in cases)
    run = partial(_run_with_preview, replace(work, batch=batch), wanted_device(), may_begin)
    outcomes = run_all(run, cases, batch.jobs, batch.scheduler)
    mark_folder(work.folder, work.name)
    records: dict[int, Record] = {}
    progress(0.0, f"0 of {len(cases)} cases")
    for index, record in outcomes:
        records[index] = record or Record(cases[index].id, "failed", WORKER_DIED)
        progress(len(records) / len(cases), f"{len(records)} of {len(cases)} cases")
    # Last, since a killed run's workers take a moment to go.
    for place in filter(Path.is_dir, work.folder.iterdir()):
        remove_stale_drafts(place)
    return [records[index] for index in range(len(cases))]


def was_refused(records: Sequence[Record]) -> bool:
    """The run did nothing new, and left alone a result that it could not stand behind or replace."""
    did_something = any(record.is_settled and not record.reused for record in records)
    return not did_something and any(record.kept_earlier for record in records)


def _standing_records(work: Work, cohort: Cohort, of_this_run: Sequence[Record]) -> list[Record]:
    known = {record.case: record for record in of_this_run if not record.kept_earlier}
    records = (known.get(case.id) or standing_record(work, case) for case in cohort.cases)
    return [record for record in records if record]


def _earlier_copies(folder: Path) -> set[Path]:
    return set((folder / EARLIER).glob("*/*"))


def _notes_on_tables(cohort: Cohort, standing: Sequence[Record], options: BatchOptions) -> list[str]:
    notes = []
    if waiting := len(cohort.cases) - len(standing):
        notes.append(f"Cases left out of the tables, since they have not been run: {waiting}.")
    if other := sum(record.other_options for record in standing):
        notes.append(f"Cases whose results in the tables are from other settings than this run's: {other}.")
    if options.repeats_columns and not options.identifiers and (headings := identifying_columns(cohort.cases)):
        notes.append(
            f"Columns left out, since they may identify a patient: {', '.join(headings)}. "
            "Pass --identifiers to keep them."
        )
    return notes


def run_cohort(work: Work, cohort: Cohort, progress: Progress, write_tables: WriteTables) -> BatchResult:
    """Do the cases that were asked for. Then write the tables from the records of all, unless the run was refused."""
    copies_before = _earlier_copies(work.folder)
    records = run_cases(work, cohort.named(work.batch.only), progress)
    if was_refused(records):
        return BatchResult(records, work.folder, {"notes": [*cohort.notes, REFUSED]})
    standing = _standing_records(work, cohort, records)
    public = {case.id: case for case in public_cases(cohort.cases, work.batch)}
    cases = [public[record.case] for record in standing]
    write_tables(cases, standing)
    if work.batch.has_contact_sheet:
        write_contact_sheet(work.folder, cases, standing)
    notes = [*cohort.notes, *_notes_on_tables(cohort, standing, work.batch)]
    if copies := _earlier_copies(work.folder) - copies_before:
        notes.append(f"Results of another model that were replaced, with a copy in {EARLIER}: {len(copies)}.")
    return BatchResult(records, work.folder, {"notes": notes}, standing)
