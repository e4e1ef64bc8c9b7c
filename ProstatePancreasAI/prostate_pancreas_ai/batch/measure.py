"""Measure a whole cohort: a row for each patient, and one for each lesion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..anatomy.legend import Legend
from ..anatomy.legend_files import legend_beside
from ..anatomy.legend_option import legend_of_cohort
from ..anatomy.structures import STRUCTURES
from ..anatomy.targets import target_of
from ..cohort.case import Case, Cohort
from ..cohort.cases import image_files
from ..cohort.organ import organ_for
from ..core.errors import InputError
from ..core.files import read_json
from ..core.hybrid_names import DEFAULT_LESION_MODEL
from ..core.ownership import remove_ours
from ..core.progress import Progress
from ..core.task import task
from ..imaging.formats.segment_files import read_segmentation
from ..imaging.formats.suffixes import image_suffix, is_mask_name
from ..measure.dictionary import COLUMNS
from ..measure.origin import origin_of
from ..measure.radiomics import load_library
from ..models.defaults import default_lesion_model, default_segmenter
from ..report.methods import how_in_words
from ..report.outcome import how_made
from ..review.stored.verdicts import DRAWN_COLUMN
from ..tasks.measure_files import SETTINGS_NAME, TABLES, write_radiomics_settings, write_tables
from ..tasks.options.measure import MASK_NAME, MeasureOptions
from .contact_sheet import doubts_of
from .options import BatchMeasureOptions
from .records import Record, defaults_of, task_in
from .run import BatchResult, open_batch, run_cohort
from .tables import cut_off_column, psa_problem
from .work import TaskWork, behaviour_of, cards_behind

Row = dict[str, Any]
# The whole table of each structure is in structures.csv.
_PER_PATIENT = ("volume_ml", "hu_mean", "adc_mean")
_FILES_TRIED = 4
_MOST_LABELS = 30
# Raise it when a figure's definition changes, so that no table mixes the two.
_RULES = 2


@dataclass(frozen=True)
class MeasureWork(TaskWork):
    sources: Sequence[str] = ()
    """Of the mask, in the order in which they are tried."""
    legend: Legend | None = None

    def source(self, case: Case) -> str:
        return next((name for name in self.sources if name == "ai" or getattr(case, name)), "")

    def arguments(self, case: Case) -> dict[str, Any]:
        source = self.source(case)
        if not source:
            raise InputError(f"It has no {self.sources[0]}, unlike other cases. To outline them all, pass --use ai.")
        usable = replace(case, mask=None if source == "ai" else getattr(case, source))
        # Points have no size, and the true lesions do not belong in an AI's mask that was asked for by name.
        is_drawn = case.lesions and case.lesions.suffix.lower() != ".json" and "mask" in self.sources
        usable = replace(usable, lesions=case.lesions if is_drawn else None)
        arguments = super().arguments(replace(usable, psa_text="") if psa_problem(case) else usable)
        # A review hands on only the masks that its readers accepted.
        is_reviewed = source == "mask" and bool(case.columns.get(DRAWN_COLUMN))
        return arguments | {"accepted": True} if is_reviewed else arguments

    def settings(self, case: Case) -> dict[str, Any]:
        models = self.models if self.source(case) == "ai" else ""
        mask = getattr(case, self.source(case), None)
        legend = self.legend or (legend_beside(mask) if mask else None)
        labels = legend.as_setting() if legend else []
        return super().settings(case) | {"models": models, "labels": labels, "rules": _RULES}

    def masks(self, case: Case) -> list[Path]:
        return [self.arguments(case).get("mask") or self.target(case) / MASK_NAME]

    def run(self, case: Case) -> Record:
        own: Row = {
            "output": self.target(case),
            "overwrite": True,
            "case": case.id,
        }
        if self.source(case) != "ai":
            own["labels"] = self.legend
        result = self.task(**self.arguments(case) | own).run()
        self.write_preview(case, result.view)
        drawn = case.columns.get(DRAWN_COLUMN, "") if self.source(case) == "mask" else ""
        made = how_made(origin_of(result.segmentation), drawn)
        summary = result.summary() | {"mask_source": self.source(case)}
        summary["made_by"] = how_in_words(made["kind"], " and ".join(made["by"]))
        # Features and lines stay in the case's folder, so that a large batch holds little.
        summary |= {name: [_metrics_in(entry) for entry in summary[name]] for name in ("structures", "lesions")}
        return Record(
            case.id, "ok", result={key: summary[key] for key in summary if key not in ("radiomics", "lines_lps")}
        )


def _metrics_in(entry: Mapping[str, Any]) -> Row:
    return {name: value for name, value in entry.items() if name in COLUMNS and not isinstance(value, list | dict)}


def _ids(case: Case) -> Row:
    known = {"case": case.id, "patient": case.patient, "split": case.split}
    return {name: value for name, value in known.items() if value}


def _identity(case: Case) -> Row:
    """The cohort's own columns come back as typed, and never pass for a measurement."""
    return _ids(case) | _own_columns(case)


def _own_columns(case: Case) -> dict[str, str]:
    def is_taken(heading: str) -> bool:
        return heading != "psa" and (heading in COLUMNS or heading.endswith(tuple(f"_{name}" for name in _PER_PATIENT)))

    return {f"cohort_{heading}" if is_taken(heading) else heading: text for heading, text in case.columns.items()}


def _patient_row(case: Case, record: Record, source: str, doubts: list[str]) -> Row:
    result = record.result
    row = _identity(case) | {"status": record.status, "mask_source": result.get("mask_source", source)}
    for structure in (structure for structure in result.get("structures", ()) if structure["name"] in STRUCTURES):
        row |= {f"{structure['name']}_{name}": structure[name] for name in _PER_PATIENT if name in structure}
    row |= {name: value for name, value in _metrics_in(result).items() if name != "psa" or not case.psa_text}
    row |= cut_off_column(record) | {"doubts": "; ".join(doubts)}
    row["message"] = f"{psa_problem(case)} {record.remarks}".strip()
    if models := result.get("models"):
        row["performance"] = " ".join(f"{model['name']}: {model['performance']}" for model in models)
    return row


def _write_tables(work: MeasureWork, cases: Sequence[Case], records: Sequence[Record]) -> None:
    tables: dict[str, list[Row]] = {name: [] for name in TABLES if name != "dictionary.csv"}
    settings: Row = {}
    for case, record, doubts in zip(cases, records, doubts_of(records), strict=True):
        tables["patients.csv"].append(_patient_row(case, record, work.source(case), doubts))
        made = {"made_by": record.result.get("made_by")}
        for name in ("structures", "lesions"):
            tables[f"{name}.csv"] += [_identity(case) | row | made for row in record.result.get(name, ())]
        if record.status == "ok" and record.settings.get("radiomics"):
            radiomics = read_json(work.output(case))["radiomics"]
            tables["radiomics.csv"] += [_ids(case) | row | made for row in radiomics["features"]]
            settings = radiomics["settings"] | {"images": settings.get("images", {}) | radiomics["settings"]["images"]}
    # A failed first case must not decide the order of the columns.
    patients = tables["patients.csv"]
    fullest: Row = max(patients, key=len)
    patients[0] = dict.fromkeys(fullest) | patients[0]
    written = write_tables(work.folder, tables, list({name: 0 for case in cases for name in _own_columns(case)}))
    if settings:
        write_radiomics_settings(work.folder, settings)
        written.append(SETTINGS_NAME)
    for name in {*TABLES, SETTINGS_NAME} - set(written):
        remove_ours(work.folder / name)


def _is_mask(path: Path) -> bool:
    try:
        return image_suffix(path) == ".seg.nrrd" or len(read_segmentation(path).segments) <= _MOST_LABELS
    except InputError:
        return False


def _folder_of_masks(folder: Path) -> Cohort | None:
    """Every other task would take such files for scans."""
    files = sorted(folder.glob("[!.]*")) if folder.is_dir() else []
    if not files or not all(map(is_mask_name, files)) or not all(map(_is_mask, files[:_FILES_TRIED])):
        return None
    cases = [Case(name, mask=path) for name, path in image_files(folder, is_mask_name).items()]
    return Cohort(folder, cases)


def _sources(cohort: Cohort, wanted: str | None) -> tuple[str, ...]:
    """A cohort is measured on one kind of mask: the AI fills no gaps among a reader's."""
    if wanted:
        return (wanted,)
    written_by = task_in(cohort.source.parent)
    if written_by == "segment" or (written_by and any(case.prediction for case in cohort.cases)):
        return ("prediction",)
    given = next((name for name in ("mask", "prediction") if any(getattr(case, name) for case in cohort.cases)), None)
    return (given,) if given else ("mask", "ai")


def _unnamed_notes(records: Sequence[Record]) -> list[str]:
    count = sum(record.status == "ok" and record.result.get("organ") is None for record in records)
    note = (
        f"In {count} of {len(records)} masks, nothing names the prostate or the pancreas, so only sizes were measured. "
        "Say which it is with --organ, or what the values mean with --labels."
    )
    return [note] if count else []


@task(BatchMeasureOptions)
def batch_measure(options: BatchMeasureOptions, progress: Progress) -> BatchResult:
    """Write each case's folder, the tables with their dictionary, and a contact sheet. Without masks, make them."""
    shared = options.shared_with(MeasureOptions)
    if shared["radiomics"]:
        load_library()
    cohort = open_batch(options, *TABLES, SETTINGS_NAME, cohort=_folder_of_masks(Path(options.cohort).absolute()))
    sources = _sources(cohort, options.use)
    organ = shared["organ"] or cohort.organ or None
    models = ""
    if "ai" in sources:
        organ = organ_for(cohort, organ, None)
        with defaults_of(options.output):
            for_lesions = [DEFAULT_LESION_MODEL, default_lesion_model()] if target_of(organ).has_zones else []
            models = behaviour_of(cards_behind(default_segmenter(target_of(organ)), *for_lesions))
    legend = legend_of_cohort(shared["labels"], organ) or (cohort.legend if "mask" in sources else None)
    work = MeasureWork(options, MeasureOptions, "", {"organ": organ, "labels": None}, models, sources, legend)
    result = run_cohort(work, cohort, progress, partial(_write_tables, work))
    return replace(result, details={"notes": [*result.details["notes"], *_unnamed_notes(result.outcomes)]})
