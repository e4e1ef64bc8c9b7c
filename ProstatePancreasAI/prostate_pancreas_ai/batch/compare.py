"""Compare a whole cohort's predictions with its manual masks, and write the report."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ..cohort.cases import Case, Cohort, image_files
from ..core.errors import InputError, describe
from ..core.files import PathLike, safe_name, stamp
from ..core.progress import Progress, part_of, silent
from ..core.table import write_table
from ..imaging.segment_files import read_segmentation
from ..imaging.segments import Mask, Segment, Segmentation
from ..imaging.suffixes import is_mask_name
from ..report.summary import result_rows, summarise, summary_rows
from ..tasks.compare import CompareOptions, Comparison, compare_segmentations
from .run import BatchResult, Record, open_batch, run_batch, without_paths
from .segment import batch_segment

Predictions = dict[str, dict[str, Path | None]]
"""For each source of predictions, each case's file."""


@dataclass(frozen=True)
class CompareTask:
    sources: tuple[str, ...]
    """Each case carries its own predictions in `others`, so that a worker is sent only those."""
    options: CompareOptions
    nothing: tuple[Segment, ...]
    name = "compare"

    def settings(self, case: Case) -> Any:
        return [
            asdict(self.options),
            stamp(case.mask),
            {source: stamp(case.others.get(source)) for source in self.sources},
        ]

    def outputs(self, case: Case) -> list[Path]:
        return []

    def comparison(self, case: Case, source: str) -> tuple[Comparison, str]:
        """A prediction that is absent or unusable is scored as empty, so that failing never improves a summary."""
        if case.mask is None:
            raise InputError("It has no manual mask.")
        path, prediction, problem = case.others.get(source), None, "There is no prediction."
        try:
            prediction = read_segmentation(path) if path else None
        except InputError as error:
            problem = without_paths(describe(error), case)
        reference = read_segmentation(case.mask, prediction.grid if prediction else None)
        try:
            if prediction:
                return compare_segmentations(reference, prediction, self.options, in_cohort=True), ""
        except InputError as error:
            problem = without_paths(describe(error), case)
        empty = Segmentation(reference.grid, self.nothing)
        return compare_segmentations(reference, empty, self.options, in_cohort=True), problem

    def run(self, case: Case) -> Record:
        sources: dict[str, Any] = {}
        for source in self.sources:
            comparison, problem = self.comparison(case, source)
            structures = [
                {key: value for key, value in one.items() if key != "slices"} for one in comparison.structures
            ]
            sources[source] = {"structures": structures, "problem": problem, "made_by": comparison.made_by}
        unusable = [one["problem"] for source, one in sources.items() if one["problem"] and case.others.get(source)]
        return {"sources": sources} | ({"status": "failed", "message": unusable[0]} if unusable else {})


def _files_in(folder: Path, cohort: Cohort) -> dict[str, Path | None]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of predictions.")
    files = image_files(folder, is_mask_name)
    return {case.id: files.get(case.file_stem) or files.get(case.id) for case in cohort.cases}


def _named_template(predictions: Predictions) -> tuple[Segment, ...]:
    """Empty segments with the predictions' names, so that a missing prediction is scored under those names too."""
    for path in [path for files in predictions.values() for path in files.values() if path][:5]:
        with suppress(InputError):
            return tuple(
                replace(one, mask=Mask.union([]), tags={}) for one in read_segmentation(path).segments if one.name
            )
    return ()


def batch_compare(
    cohort: PathLike,
    output: PathLike,
    *,
    predictions: Sequence[PathLike] = (),
    models: Sequence[PathLike] = (),
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
    download: bool = False,
    title: str = "Cohort comparison",
    progress: Progress = silent,
    **options: Any,
) -> BatchResult:
    """Predictions come from folders, from models, from the table's `prediction` column, or else from the
    default model.
    """
    from ..report.page import write_report

    everyone, folder = open_batch(cohort, output)
    settings = CompareOptions(**options | {"reference_names": everyone.label_names})
    if not any(case.mask for case in everyone.cases):
        raise InputError(f"{everyone.source} has no manual masks. Add a column named mask, or a folder named masks.")
    sources: Predictions = {}
    if any(case.prediction for case in everyone.cases):
        sources["prediction"] = {case.id: case.prediction for case in everyone.cases}
    places = [Path(place).absolute() for place in predictions]
    to_run: list[PathLike | None] = list(models) or ([] if sources or places else [None])
    for index, model in enumerate(to_run):
        places.append(folder / safe_name(Path(model).name if model else "AI"))
        share = part_of(progress, 0.8 * index / len(to_run), 0.8 * (index + 1) / len(to_run))
        batch_segment(
            cohort,
            places[-1],
            organ=settings.organ,
            model=model,
            download=download,
            jobs=jobs,
            scheduler=scheduler,
            overwrite=overwrite,
            progress=share,
        )
    for place in places:
        sources[place.name if place.name not in sources else f"{place.name} ({len(sources) + 1})"] = _files_in(
            place, everyone
        )
        if not any(list(sources.values())[-1].values()) and not to_run:
            raise InputError(f"{place} holds no file named after a case, such as {everyone.cases[0].file_stem}.nii.gz.")
    cases = [
        replace(case, others={name: path for name, files in sources.items() if (path := files[case.id])})
        for case in everyone.cases
    ]
    task = CompareTask(tuple(sources), settings, _named_template(sources))
    records = run_batch(task, cases, folder, jobs, scheduler, overwrite, part_of(progress, 0.8 * bool(to_run), 0.95))
    progress(0.95, "Writing the report")
    rows = result_rows(cases, records)
    summary = summarise(rows, records)
    write_table(
        folder / "results.csv",
        [{key: value for key, value in row.items() if not isinstance(value, list | dict)} for row in rows],
    )
    write_table(folder / "summary.csv", summary_rows(summary))
    write_report(
        folder / "report.html",
        title,
        cases,
        records,
        rows,
        summary,
        task.options,
        lambda case, source: task.comparison(case, source)[0],
    )
    return BatchResult(records, folder, {"report": str(folder / "report.html"), **summary})
