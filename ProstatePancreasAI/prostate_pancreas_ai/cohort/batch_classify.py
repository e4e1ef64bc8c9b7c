"""Score a whole cohort."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..classification.outputs import RESULT_NAME
from ..classification.pancreas import DEFAULT_MODEL, classify_pancreas
from ..files import PathLike
from ..models.runner import load_model
from ..progress import Progress, silent
from .batch import BatchResult, Record, run_batch, stamp
from .batch_segment import check_not_source, scan_of
from .cases import Case, read_cohort
from .table import write_table


@dataclass(frozen=True)
class ClassifyTask:
    model: str
    checksum: str
    folder: Path
    name = "classify"

    def settings(self, case: Case) -> Any:
        return [self.checksum, stamp(case.image), stamp(case.mask), case.series]

    def outputs(self, case: Case) -> list[Path]:
        return [self.folder / "cases" / case.file_stem / RESULT_NAME]

    def run(self, case: Case) -> Record:
        folder = self.outputs(case)[0].parent
        result = classify_pancreas(
            scan_of(case), folder, mask=case.mask, model=self.model, series=case.series, overwrite=True
        )
        return {"score": result.score, "model": result.details["models"][0]}


def batch_classify(
    cohort: PathLike,
    output: PathLike,
    *,
    model: PathLike | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> BatchResult:
    """Write each case's maps, and results.csv with the scores. A case's mask, if it has one, is its organ."""
    everyone, folder = read_cohort(cohort), Path(output).absolute()
    check_not_source(everyone, folder)
    classifier = load_model(model or DEFAULT_MODEL, pipeline="meita-windows")
    task = ClassifyTask(str(classifier.folder), classifier.card.sha256, folder)
    records = run_batch(task, everyone.cases, folder, jobs, scheduler, overwrite, progress)
    rows = [
        {key: record.get(key) for key in ("case", "status", "message", "score")} | record.get("model", {})
        for record in records
    ]
    write_table(folder / "results.csv", rows)
    return BatchResult(records, folder)
