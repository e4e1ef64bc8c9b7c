"""Segment a whole cohort."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..cohort.cases import Case, Cohort
from ..core.errors import InputError
from ..core.files import PathLike, stamp
from ..core.progress import Progress, silent
from ..core.table import write_table
from ..imaging.reading import read_volume
from ..imaging.suitability import has_hounsfield_units
from ..models.catalogue import find_model
from ..pipelines.chain import load_entry, segmentation_entries
from ..tasks.segment import segment
from .run import BatchResult, Record, case_columns, open_batch, run_batch


def scan_of(case: Case) -> Path:
    if case.image is None:
        raise InputError("It has no image. Add a column named image.")
    return case.image


def organ_for(cohort: Cohort, organ: str | None, model: PathLike | None) -> str:
    """The organ given, the model's, or the one that suits the first readable scans: MRI prostate, CT pancreas."""
    if organ or model or cohort.organ:
        return organ or (find_model(model).card.organ if model else cohort.organ)
    votes: Counter[str] = Counter()
    for case in cohort.cases[:20]:
        for modality in ("MR", "CT"):
            with suppress(InputError):
                votes[
                    "pancreas"
                    if has_hounsfield_units(read_volume(scan_of(case), modality, case.series).array)
                    else "prostate"
                ] += 1
                break
        if max(votes.values(), default=0) == 2:
            break
    return votes.most_common(1)[0][0] if votes else "prostate"


@dataclass(frozen=True)
class SegmentTask:
    organ: str
    model: str | None
    checksums: tuple[str, ...]
    folder: Path
    suffix: str
    inputs: list[str]
    name = "segment"

    def settings(self, case: Case) -> Any:
        return [self.checksums, stamp(case.image), case.series]

    def outputs(self, case: Case) -> list[Path]:
        return [self.folder / f"{case.file_stem}{self.suffix}"]

    def run(self, case: Case) -> Record:
        output = self.outputs(case)[0]
        others: dict[str, Any] = {name: path for name, path in case.others.items() if name in self.inputs}
        return segment(
            self.organ, scan_of(case), output, model=self.model, **others, series=case.series, overwrite=True
        ).summary()


def _row(case: Case, record: Record, task: SegmentTask) -> dict[str, Any]:
    row = case_columns(case, task.folder) | {
        "prediction": task.outputs(case)[0].name if record["status"] == "ok" else "",
        "status": record["status"],
        "message": record.get("message") or " ".join(record.get("notes", [])),
        "confidence": record.get("confidence"),
    }
    row |= {f"{name}_ml": volume for name, volume in record.get("volumes_ml", {}).items()}
    return row | {key: record[key] for key in ("tumor_diameter_mm",) if key in record}


def batch_segment(
    cohort: PathLike,
    output: PathLike,
    *,
    organ: str | None = None,
    model: PathLike | None = None,
    suffix: str = ".seg.nrrd",
    only: Iterable[str] = (),
    download: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> BatchResult:
    """Write one mask for each case, and cases.csv with the volumes. A second call does only what is missing."""
    everyone, folder = open_batch(cohort, output)
    cases = everyone.named(only)
    organ = organ_for(everyone, organ, model)
    cards = [load_entry(entry, download, progress).card for entry in segmentation_entries(organ, model)]
    located = find_model(model).key if model else None
    task = SegmentTask(organ, located, tuple(card.sha256 for card in cards), folder, suffix, cards[0].inputs)
    records = run_batch(task, cases, folder, jobs, scheduler, overwrite, progress)
    if len(cases) == len(everyone.cases):
        write_table(
            folder / "cases.csv", [_row(case, record, task) for case, record in zip(cases, records, strict=True)]
        )
    return BatchResult(records, folder, {"organ": organ})
