"""A reader's work on a review. cohort/reviews.py describes the folder."""

import time
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from ..batch.records import read_record
from ..cohort.case_rows import case_columns, relative_path
from ..cohort.cases import Case, read_cohort
from ..cohort.reviews import (
    DECISIONS,
    DRAWN_COLUMN,
    FORMAT_VERSION,
    SETTINGS_NAME,
    ReaderView,
    Saved,
    ScanMark,
    Verdict,
)
from ..core.errors import InputError, private
from ..core.files import PathLike, content_hash, remove_stale_drafts, stamp, whole_file, write_json, write_text
from ..core.ownership import is_ours, own_folder
from ..core.table import write_table
from ..imaging.alignment import on_lattice
from ..imaging.segment_files import read_segmentation, write_segmentation
from ..imaging.segments import Mask, Segmentation
from ..imaging.volume import Grid, Volume
from ..measure.meaning import named_if_clear
from ..measure.overlap import Overlap

__all__ = ["DECISIONS", "Review", "SavedAside", "Verdict"]


class SavedAside(InputError):
    """The work is safe, but not where it was meant to go."""


def set_aside(root: Path, *paths: Path) -> Path:
    """Move files of `root` out of the way, into a new folder under root/earlier."""
    aside = root / "earlier" / f"{time.strftime('%Y-%m-%d')}-{time.time_ns()}"
    for path in filter(Path.exists, paths):
        target = aside / path.relative_to(root)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)
    return aside


def _with_change(verdict: Verdict, original: Segmentation, edited: Segmentation) -> Verdict:
    """Pooled over the structures, so that moving a border between two zones counts."""
    versions = (on_lattice(original, edited.grid), edited)
    overlap = Overlap()
    for name in {one.key or one.label for version in versions for one in version.segments}:
        before, after = (
            Mask.union(one.mask for one in version.segments if (one.key or one.label) == name) for version in versions
        )
        overlap += Overlap.of_masks(before, after)
    voxel_ml = edited.grid.voxel_ml
    added, removed = overlap.prediction - overlap.both, overlap.reference - overlap.both
    return replace(verdict, dice_with_ai=overlap.dice, added_ml=added * voxel_ml, removed_ml=removed * voxel_ml)


def _start(folder: Path, cohort: PathLike | None, organ: str, model: str) -> None:
    if not cohort:
        raise InputError(f"{private(folder)} holds no review yet. Choose a cohort to start one.")
    source = read_cohort(cohort).source
    if source.resolve() == folder.resolve():
        raise InputError("The review needs a folder of its own, not the cohort's.")
    settings = {"cohort": relative_path(source, folder), "organ": organ, "model": model}
    write_json(folder / SETTINGS_NAME, {"format_version": FORMAT_VERSION, **settings})


class Review(ReaderView):
    def __init__(
        self, folder: PathLike, reader: str, cohort: PathLike | None = None, organ: str = "prostate", model: str = ""
    ) -> None:
        """Open the review in `folder`, or start one there. An existing review keeps its cohort, organ and model."""
        if not reader.strip():
            raise InputError("Give the reader's name, which keeps their work apart from others'.")
        if not Path(folder, SETTINGS_NAME).exists():
            _start(Path(folder).absolute(), cohort, organ, model)
        super().__init__(folder, reader, cohort)
        self._loaded: dict[str, list[int] | None] = {}
        self._scans: dict[str, ScanMark] = {}
        for place in (self.own_folder, self.own_folder / "blind"):
            remove_stale_drafts(place)

    def ai_is_stale(self, case: Case) -> bool:
        """Whether the AI answered for a scan that has been replaced since."""
        record = None if case.prediction else read_record(self.ai_folder, case)
        if record is None:
            return False
        if record.inputs is not None:
            scan, series = record.inputs.get("image"), record.settings.get("series")
            return scan is not None and (series != case.series or not self.scan_has_content(case, scan))
        # A record of 0.2.0 cannot tell a copied scan from a replaced one, and readers' work rests on its mask.
        is_in_use = any(self.folder.glob(f"readers/*/{case.file_stem}.seg.nrrd"))
        return not is_in_use and not record.has_released_key(
            "segment", [record.checksums, stamp(case.image), case.series]
        )

    def ai_refusal(self, case: Case) -> str:
        record = read_record(self.ai_folder, case)
        return record.message if record and not self.ai_is_stale(case) else ""

    def needs_ai(self, case: Case) -> bool:
        return self.ai_is_stale(case) or not (case.prediction or self.ai_path(case).exists() or self.ai_refusal(case))

    def confidence(self, case: Case) -> float:
        """0 where the AI gave no mask, or no confidence."""
        record = read_record(self.ai_folder, case)
        return (record and record.result.get("confidence")) or 0.0

    def ai_mask(self, case: Case, grid: Grid | None = None) -> Segmentation | None:
        if not self.ai_path(case).exists() or self.ai_is_stale(case):
            return None
        return named_if_clear(read_segmentation(self.ai_path(case), grid), self.organ)

    def earlier_mask(self, case: Case, grid: Grid) -> Segmentation | None:
        """The manual mask that the cohort came with."""
        if case.mask is None:
            return None
        return named_if_clear(read_segmentation(case.mask, grid).named(self.cohort.label_names), self.organ)

    def begin(self, case: Case, scan: Volume) -> str:
        """Call this with the scan that the reader is about to see. Returns what they should be told, if anything."""
        shown = self._scans[case.id] = ScanMark.of(case, scan)
        drawn_on = self.saved(case).scan
        if drawn_on is None or drawn_on.is_same_scan(shown):
            return ""
        # The verdict goes last: while it is there, the rest is still known to be stale.
        work = (self.own_path(case), self.blind_path(case), self._shown_path(case), self.verdict_path(case))
        aside = set_aside(self.own_folder, *work)
        return (
            f"The scan of case {case.id} has been replaced, so the case starts anew. Your earlier work is in {aside}."
        )

    def _shown_path(self, case: Case) -> Path:
        return self.own_folder / "shown" / case.file_stem

    def note_ai_shown(self, case: Case) -> None:
        """Looking at it is enough: the case can no longer be drawn blind, though nothing was saved."""
        if not self.has_seen_ai(case):
            write_text(self._shown_path(case), "")

    def has_seen_ai(self, case: Case) -> bool:
        return self._shown_path(case).exists()

    def own_mask(self, case: Case) -> Segmentation | None:
        self._loaded[case.id] = stamp(self.own_path(case))
        return read_segmentation(self.own_path(case)) if self._loaded[case.id] else None

    def _keep_others_save(self, case: Case, mask: Segmentation) -> None:
        if stamp(self.own_path(case)) == self._loaded.get(case.id):
            return
        aside = self.own_folder / "conflicts" / f"{case.file_stem}-{time.time_ns()}.seg.nrrd"
        write_segmentation(mask, aside)
        raise SavedAside(
            f"Someone else saved case {case.id} as {self.reader} meanwhile. Theirs is kept, and yours is "
            f"in {private(aside)}. Open the review again under a name of your own."
        )

    def save(self, case: Case, mask: Segmentation, verdict: Verdict) -> Verdict:
        """Killed at any moment, this leaves the mask and the verdict both as they were, or both saved."""
        self._keep_others_save(case, mask)
        # An AI mask that cannot be read must not cost the reader their work.
        with suppress(InputError):
            if (original := self.ai_mask(case, mask.grid)) is not None:
                verdict = _with_change(verdict, original, mask)
            if case.id not in self._scans:
                self._scans[case.id] = self.scan_mark(case)
        old, new = self.saved(case), Saved(verdict, self._scans.get(case.id))
        is_revealed = old.verdict.status in DECISIONS and self.blind_path(case).exists()
        if verdict.blind and verdict.status in DECISIONS and not is_revealed:
            write_segmentation(mask, self.blind_path(case))
        heading = {"format_version": FORMAT_VERSION, "case": case.id, "reader": self.reader}
        with whole_file(self.own_path(case)) as draft:
            write_segmentation(mask, draft)
            announced = new.to_json() | {"mask": content_hash(draft)}
            write_json(self.verdict_path(case), heading | old.to_json() | {"next": announced})
        self._loaded[case.id] = stamp(self.own_path(case))
        write_json(self.verdict_path(case), heading | new.to_json())
        return verdict

    def write_table(self) -> Path:
        """Write all this reader's verdicts, and their accepted cases as a cohort."""
        verdicts = [
            {"case": case.id, "reader": self.reader, **asdict(self.verdict(case))} for case in self.cohort.cases
        ]
        accepted = [
            case_columns(case, self.own_folder)
            | {"prediction": relative_path(case.prediction, self.own_folder), DRAWN_COLUMN: case.columns[DRAWN_COLUMN]}
            for case in self.accepted()
            if not self.scan_was_replaced(case)
        ]
        tables = {self.own_folder / "verdicts.csv": verdicts, self.own_folder / "cases.csv": accepted}
        with own_folder(self.own_folder, lock=False):
            set_aside(self.own_folder, *(path for path in tables if not is_ours(path)))
            for path, rows in tables.items():
                write_table(path, rows)
        return self.own_folder / "cases.csv"
