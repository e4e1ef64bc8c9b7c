"""Correct the bias of a whole cohort."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..cohort.case import Case
from ..cohort.case_rows import case_columns
from ..core.errors import InputError
from ..core.progress import Progress
from ..core.table import write_table
from ..core.task import task
from ..imaging.reading import read_volume
from ..models.catalogue import find_model
from ..tasks.correct_bias import DEFAULT_MODEL, method_for
from ..tasks.options.prepare import CorrectBiasOptions
from .options import BatchCorrectBiasOptions
from .records import Record, read_record
from .run import BatchResult, open_batch, run_cohort
from .work import TaskWork, behaviour_of

_SCANS_TRIED = 3


def _method(options: BatchCorrectBiasOptions, cases: Sequence[Case]) -> str:
    """One for the whole cohort: that of its earlier results, or else the one that suits its first scans."""
    task_options = CorrectBiasOptions("", **options.shared_with(CorrectBiasOptions))
    if task_options.implied_methods:
        return task_options.method or min(task_options.implied_methods)
    for case in () if options.overwrite else cases:
        with suppress(InputError):
            if (earlier := read_record(Path(options.output), case)) and "method" in earlier.result:
                return str(earlier.result["method"])
    suited = []
    for case in cases[:_SCANS_TRIED]:
        with suppress(InputError):
            suited.append(method_for(task_options, read_volume(case.image or "", "MR", case.series)))
    return "hadamard" if suited.count("hadamard") > len(suited) / 2 else "n4"


def _write_cases(work: TaskWork, cases: list[Case], records: list[Record]) -> None:
    done = [case for case, record in zip(cases, records, strict=True) if record.status == "ok"]
    rows = [case_columns(case, work.folder) | {"image": work.output(case).name, "series": ""} for case in done]
    write_table(work.folder / "cases.csv", rows)


@task(BatchCorrectBiasOptions)
def batch_correct_bias(options: BatchCorrectBiasOptions, progress: Progress) -> BatchResult:
    """Write each corrected image, and cases.csv: the same cohort on those images."""
    cohort = open_batch(options, "cases.csv")
    model = options.shared_with(CorrectBiasOptions)["model"]
    method = _method(options, cohort.cases)
    cards = [find_model(model or DEFAULT_MODEL).card] if method == "hadamard" else []
    # The cohort's mask outlines an organ, and N4's says where to fit the field.
    work = TaskWork(options, CorrectBiasOptions, ".nii.gz", {"mask": None, "method": method}, behaviour_of(cards))
    return run_cohort(work, cohort, progress, partial(_write_cases, work))
