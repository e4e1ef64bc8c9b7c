"""The readers' consensus as a cohort of its own, and the AI against it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...batch.compare import batch_compare
from ...batch.options import BatchAgreeOptions
from ...batch.records import Record
from ...batch.rows import BatchDetails
from ...batch.source_legends import SourceLegends
from ...cohort.case import Case
from ...cohort.case_rows import case_columns, relative_path
from ...core.columns import column_names
from ...core.ownership import own_folder, remove_ours
from ...core.progress import Progress
from ...core.table import write_table
from ...core.wording import listed
from ..stored.references import AIDED, MAYBE_AIDED
from ..stored.verdicts import CONSENSUS, DRAWN_COLUMN
from .one_case import AI
from .summary import AgreedCase

AGAINST_CONSENSUS = "ai-against-consensus"
_TABLE = "cases.csv"
_DRAWN = {False: CONSENSUS, True: CONSENSUS + AIDED, None: CONSENSUS + MAYBE_AIDED}


def consensus_path(folder: Path, case: Case) -> Path:
    return folder / CONSENSUS / f"{case.file_stem}.seg.nrrd"


def _write_cohort(folder: Path, agreed: Sequence[AgreedCase], cases: Mapping[str, Case]) -> Path:
    place = folder / CONSENSUS
    rows = []
    for read in agreed:
        case = cases[read.case]
        row = case_columns(replace(case, mask=consensus_path(folder, case), others={}), place)
        row |= {"prediction": relative_path(case.prediction, place)} if case.prediction else {}
        own = {heading: text for heading, text in case.columns.items() if column_names([heading]) != ["psa"]}
        rows.append(row | own | {DRAWN_COLUMN: _DRAWN[read.is_aided(*read.made)]})
    write_table(place / _TABLE, rows)
    for path in {*place.glob("*.seg.nrrd")} - {consensus_path(folder, cases[read.case]) for read in agreed}:
        remove_ours(path)
    return place / _TABLE


def dropped_notes(records: Sequence[Record]) -> list[str]:
    lesions = [
        f"{record.case} ({piece['volume_ml']:.2f} ml, by {' and '.join(piece['readers'])})"
        for record in records
        for piece in record.result.get("dropped", ())
        if piece["name"] == "tumor"
    ]
    return [f"Lesions left out of the consensus, for want of a majority: {listed(lesions, 30)}."] if lesions else []


def settle_consensus(
    options: BatchAgreeOptions,
    agreed: Sequence[AgreedCase],
    cases: Mapping[str, Case],
    legends: SourceLegends,
    progress: Progress,
) -> BatchDetails:
    """Each case's mask has been written. Unasked for, an earlier consensus goes, since it may be out of date."""
    folder = Path(options.output).absolute()
    has_ai = any(cases[read.case].prediction for read in agreed)
    if not (options.consensus and has_ai) and (earlier := folder / AGAINST_CONSENSUS).is_dir():
        with own_folder(earlier):
            remove_ours(earlier)
    if not options.consensus:
        remove_ours(folder / CONSENSUS)
        return {}
    table = _write_cohort(folder, agreed, cases)
    if not has_ai:
        return {"consensus": str(table)}
    shared = ("tolerance_mm", "percentile", "organ", "lesions", "jobs", "scheduler", "overwrite")
    compared = batch_compare(
        table,
        folder / AGAINST_CONSENSUS,
        labels={"prediction": legends.declared[AI]} if AI in legends.declared else None,
        title="The AI against the readers' consensus",
        refresh=True,
        progress=progress,
        **{name: getattr(options, name) for name in shared},
    ).details
    return {
        "consensus": str(table),
        "consensus_report": compared["report"],
        "structures": compared["structures"],
        "seen_structures": compared["seen_structures"],
    }
