"""Correct the bias of a whole cohort."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..cohort.cases import Case
from ..core.files import PathLike, stamp
from ..core.progress import Progress, silent
from ..core.table import write_table
from ..tasks.correct_bias import correct_bias
from .run import BatchResult, Record, case_columns, open_batch, run_batch
from .segment import scan_of


@dataclass(frozen=True)
class BiasTask:
    method: str
    folder: Path
    name = "correct-bias"

    def settings(self, case: Case) -> Any:
        return [self.method, stamp(case.image), case.series]

    def outputs(self, case: Case) -> list[Path]:
        return [self.folder / f"{case.file_stem}.nii.gz"]

    def run(self, case: Case) -> Record:
        return correct_bias(
            scan_of(case), self.outputs(case)[0], method=self.method, series=case.series, overwrite=True
        ).summary()


def batch_correct_bias(
    cohort: PathLike,
    output: PathLike,
    *,
    method: str = "n4",
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> BatchResult:
    """Write each corrected image, and cases.csv: the same cohort on those images."""
    everyone, folder = open_batch(cohort, output)
    task = BiasTask(method, folder)
    records = run_batch(task, everyone.cases, folder, jobs, scheduler, overwrite, progress)
    done = [case for case, record in zip(everyone.cases, records, strict=True) if record["status"] == "ok"]
    write_table(
        folder / "cases.csv",
        [case_columns(case, folder) | {"image": task.outputs(case)[0].name, "series": ""} for case in done],
    )
    return BatchResult(records, folder)
