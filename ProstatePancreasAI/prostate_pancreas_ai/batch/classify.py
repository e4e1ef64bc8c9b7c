"""Score a whole cohort."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..cohort.cases import Case
from ..core.files import PathLike, stamp
from ..core.progress import Progress, silent
from ..core.table import write_table
from ..models.card import ModelCard
from ..models.catalogue import find_model
from ..tasks.classify import pancreas, prostate
from ..tasks.outputs import RESULT_NAME
from .run import BatchResult, Record, open_batch, run_batch
from .segment import organ_for, scan_of


@dataclass(frozen=True)
class ClassifyTask:
    model: Path
    card: ModelCard
    folder: Path
    name = "classify"

    def settings(self, case: Case) -> Any:
        return [
            self.card.identity,
            case.series,
            *map(stamp, (case.image, case.mask, case.findings, *case.others.values())),
        ]

    def outputs(self, case: Case) -> list[Path]:
        return [self.folder / "cases" / case.file_stem / RESULT_NAME]

    def run(self, case: Case) -> Record:
        folder, scan = self.outputs(case)[0].parent, scan_of(case)
        shared: dict[str, Any] = {"mask": case.mask, "model": self.model, "series": case.series, "overwrite": True}
        if self.card.organ == "pancreas":
            return {"score": pancreas.classify_pancreas(scan, folder, **shared).score}
        inputs: dict[str, Any] = {"study" if scan.is_dir() else "t2": scan, **case.others}
        details = prostate.classify_prostate(output=folder, findings=case.findings, **inputs, **shared).details
        return {
            "score": details.get("patient_score"),
            "message": " ".join(details["notes"]),
            **details.get("patient", {}),
        }


def batch_classify(
    cohort: PathLike,
    output: PathLike,
    *,
    organ: str | None = None,
    model: PathLike | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> BatchResult:
    """Write each case's maps, and results.csv with the scores. A case's mask, if it has one, is its organ."""
    everyone, folder = open_batch(cohort, output)
    located = find_model(
        model or (pancreas if organ_for(everyone, organ, None) == "pancreas" else prostate).DEFAULT_MODEL
    )
    task = ClassifyTask(located.folder, located.card, folder)
    records = run_batch(task, everyone.cases, folder, jobs, scheduler, overwrite, progress)
    columns = [
        key for key in ("case", "status", "score", "positive", "message") if any(key in record for record in records)
    ]
    about = {"model": task.card.name, "performance": task.card.performance}
    write_table(folder / "results.csv", [{key: record.get(key) for key in columns} | about for record in records])
    return BatchResult(records, folder)
