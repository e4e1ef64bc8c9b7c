"""Where a comparison's predictions come from: the table, folders, or models that it runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ..anatomy.targets import target_of
from ..cohort.case import Case, Cohort
from ..cohort.cases import image_files
from ..cohort.organ import organ_for
from ..core.errors import InputError, private
from ..core.files import PathLike, safe_name
from ..core.progress import Progress, part_of
from ..imaging.formats.suffixes import is_mask_name
from ..imaging.formats.totalsegmentator import organ_files
from ..migrations.batches import unchecked_masks_note
from ..models.defaults import default_segmenter
from ..models.seen import SeenScans
from ..pipelines.registry import open_segmenter
from ..report.outcome import seen_by
from .options import BatchCompareOptions
from .records import EARLIER, MARKER_NAME, defaults_of, read_record
from .segment import batch_segment
from .work import behaviour_of


@dataclass(frozen=True)
class Source:
    name: str
    files: Mapping[str, Path]
    """By case."""
    models: str = ""
    """For a model that the batch ran: a hash of what decides its masks."""
    seen: SeenScans | None = None
    failures: Mapping[str, str] = field(default_factory=dict)
    """Why that model could not be run on a case."""
    notes: Sequence[str] = ()


def _unique(name: str, sources: list[Source]) -> str:
    is_taken = any(source.name == name for source in sources)
    return f"{name} ({len(sources) + 1})" if is_taken else name


def _in_folder(name: str, folder: Path, cases: list[Case]) -> Source:
    if not folder.is_dir():
        raise InputError(f"{private(folder)} is not a folder of predictions.")
    found = image_files(folder, lambda path: is_mask_name(path) or (path.is_dir() and organ_files(path)))
    files = {case.id: path for case in cases if (path := found.get(case.file_stem) or found.get(case.id))}
    records = [read_record(folder, case) for case in cases] if (folder / MARKER_NAME).exists() else [None]
    if not files and not all(records):  # a model may have declined every case
        raise InputError(f"{private(folder)} holds no file named after a case, such as {cases[0].file_stem}.nii.gz.")
    # A plain label map names no model, but the records of our own batch do.
    seen = seen_by({checksum for record in records if record for checksum in record.checksums})
    return Source(name, files, seen=seen, notes=unchecked_masks_note(name, records))


def _of_model(
    name: str,
    model: PathLike | None,
    options: BatchCompareOptions,
    cohort: Cohort,
    cases: list[Case],
    progress: Progress,
) -> Source:
    """Its masks belong to the comparison, so they follow a changed scan or model unasked."""
    organ = organ_for(cohort, options.organ, model)
    segment = partial(
        batch_segment,
        options.cohort,
        Path(options.output, safe_name(name)),
        organ=organ,
        model=model,
        download=options.download,
        jobs=options.jobs,
        scheduler=options.scheduler,
        refresh=True,
        progress=progress,
    )
    notes = []
    if redone := [case.id for case in cases if options.overwrites(case.id)]:
        notes += segment(only=redone, overwrite=True).details["notes"]
    result = segment(only=[case.id for case in cases])
    done = {record.case for record in result.outcomes if record.status == "ok"}
    files = {case.id: result.folder / f"{case.file_stem}.seg.nrrd" for case in cases if case.id in done}
    failures = {
        record.case: options.fit_advice(record.message) for record in result.outcomes if record.status == "failed"
    }
    told = [f"{name}: {note}" for note in (*notes, *result.details["notes"]) if EARLIER in note]
    with defaults_of(result.folder):
        cards = [leaf.card for leaf in open_segmenter(organ, model or default_segmenter(target_of(organ))).leaves]
    return Source(name, files, behaviour_of(cards), SeenScans.by(*cards), failures, told)


def prediction_sources(
    options: BatchCompareOptions, cohort: Cohort, cases: list[Case], progress: Progress
) -> list[Source]:
    sources: list[Source] = []
    if listed := {case.id: case.prediction for case in cases if case.prediction}:
        sources.append(Source("prediction", listed))
    for folder in (Path(place).absolute() for place in options.predictions):
        sources.append(_in_folder(_unique(folder.name, sources), folder, cases))
    has_column = any(case.prediction for case in cohort.cases)
    models: list[PathLike | None] = list(options.models) or ([] if sources or has_column else [None])
    for index, model in enumerate(models):
        name = _unique(Path(model).absolute().name if model else "AI", sources)
        share = part_of(progress, index / len(models), (index + 1) / len(models))
        sources.append(_of_model(name, model, options, cohort, cases, share))
    if not sources:
        raise InputError("None of these cases has a prediction. Fill in that column, or give --predictions or --model.")
    return sources
