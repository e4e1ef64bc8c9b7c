"""A reader's work on a review. review/stored/reviews.py describes the folder."""

import time
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...anatomy.targets import PROSTATE, Target
from ...batch.records import Record, read_record
from ...cohort.case import Case, Cohort
from ...cohort.case_rows import case_columns, relative_path
from ...cohort.cases import cohort_of_review
from ...core.errors import InputError, private
from ...core.files import PathLike, content_hash, remove_stale_drafts, stamp, whole_file, write_json, write_text
from ...core.ownership import is_ours, own_folder
from ...core.table import write_table
from ...imaging.formats.segment_files import read_segmentation, write_segmentation
from ...imaging.segments import Mask, Segmentation
from ...imaging.volume import Grid, Volume
from ...measure.meaning import indices_of, mask_of, named_if_clear
from ...measure.reader_lesions import lesions_in
from ...migrations.batches import was_segmented_from
from ..stored.reviews import ADJUDICATORS, READERS, SETTINGS_NAME, ReaderView, verdict_files
from ..stored.verdicts import DECISIONS, DRAWN_COLUMN, FORMAT_VERSION, Saved, ScanMark, Verdict, pooled_overlap
from .start import start_review

_OF_BLIND_READING = ("blind_answers", "blind_dice_with_ai", "blind_lesions", "blind_status")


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
    overlap = pooled_overlap(original, edited)
    voxel_ml = edited.grid.voxel_ml
    added = overlap.prediction - overlap.both
    removed = overlap.reference - overlap.both
    return replace(verdict, dice_with_ai=overlap.dice, added_ml=added * voxel_ml, removed_ml=removed * voxel_ml)


def _with_volumes(verdict: Verdict, mask: Segmentation, target: Target) -> Verdict:
    lesions = indices_of(mask, "tumor")
    voxel_ml = mask.grid.voxel_ml
    whole = Mask.union(segment.mask for segment in mask.segments if target.covers(segment.structure))
    lesions_ml = mask_of(mask, lesions).count * voxel_ml if lesions else None
    listed = [drawn.figures() | {"position_lps": drawn.lesion.position.tolist()} for drawn in lesions_in(mask)]
    return replace(verdict, organ_ml=whole.count * voxel_ml, lesions_ml=lesions_ml, lesions=listed)


def _columns(verdict: Verdict) -> dict[str, Any]:
    """A study's field gets a column of its own, and a second one for what a blind reader answered first."""
    columns = asdict(verdict)
    answers = {f"answer: {name}": value for name, value in columns.pop("answers").items()}
    answers |= {f"blind answer: {name}": value for name, value in (columns.pop("blind_answers") or {}).items()}
    del columns["taken_from"], columns["blind_status"]
    for name in ("lesions", "blind_lesions"):
        scores = (str(lesion["pirads"] or "none") for lesion in columns.pop(name) or ())
        columns[f"{name}_pirads"] = "; ".join(scores)
    return columns | answers


class Review(ReaderView):
    role = READERS

    def __init__(
        self,
        folder: PathLike,
        reader: str,
        cohort: PathLike | Cohort | None = None,
        organ: str | None = None,
        model: str = "",
    ) -> None:
        """Open the review in `folder`, or start one there. An existing review keeps its cohort, organ and model."""
        if not reader.strip():
            raise InputError("Give the reader's name, which keeps their work apart from others'.")
        if not Path(folder, SETTINGS_NAME).exists():
            if not cohort or isinstance(cohort, Cohort):
                raise InputError(f"{private(folder)} holds no review yet. Choose a cohort to start one.")
            start_review(cohort, folder, organ=organ or (None if model else PROSTATE.name), model=model)
        super().__init__(folder, reader, cohort_of_review(folder, cohort), self.role)
        self._check_one_role()
        self._loaded: dict[str, list[int] | None] = {}
        self._scans: dict[str, ScanMark] = {}
        for place in (self.own_folder, self.own_folder / "blind"):
            remove_stale_drafts(place)

    def _check_one_role(self) -> None:
        name = self.own_folder.name
        if self.role == READERS and (self.folder / ADJUDICATORS / name).exists():
            raise InputError(f"{self.reader} has adjudicated here and seen the readers' masks, so cannot be a reader.")
        if self.role == ADJUDICATORS and verdict_files(self.folder / READERS / name):
            raise InputError(
                f"{self.reader} is a reader here, and readers do not see each other's masks. "
                "Adjudicate under another name, such as Consensus meeting."
            )

    @property
    def ai_model(self) -> str:
        """Empty where no model draws the target, and each case starts empty."""
        return self.model or self.target.default_model

    def ai_record(self, case: Case) -> Record | None:
        return None if case.prediction else read_record(self.ai_folder, case)

    def is_untouched(self, case: Case) -> bool:
        """No reader has saved it, or seen its draft."""
        places = [place for role in (READERS, ADJUDICATORS) for place in self.folder.glob(f"{role}/*")]
        names = (f"{case.file_stem}.json", f"shown/{case.file_stem}")
        return not any((place / name).exists() for place in places for name in names)

    def is_outdated(self, case: Case) -> bool:
        """Its draft is an earlier model's, and may still be replaced."""
        drafting = self.rounds.drafting
        record = self.ai_record(case) if drafting else None
        return bool(
            drafting and record and record.settings.get("models") != drafting.behaviour and self.is_untouched(case)
        )

    def ai_is_stale(self, case: Case) -> bool:
        """Whether the AI answered for a scan that has been replaced since, or a better model has been learned."""
        if (record := self.ai_record(case)) is None:
            return False
        if self.is_outdated(case):
            return True
        if record.inputs is None:
            has_changed = not was_segmented_from(record, case, record.checksums)
        elif (scan := record.inputs.get("image")) and (
            record.settings.get("series") != case.series or not self.has_content(case.image, scan)
        ):
            return True
        else:
            has_changed = not all(self.has_content(case.others.get(role), mark) for role, mark in record.inputs.items())
        # On an unchanged T2, a mask that readers' work rests on stays.
        return has_changed and not any(self.folder.glob(f"{READERS}/*/{case.file_stem}.seg.nrrd"))

    def ai_refusal(self, case: Case) -> str:
        record = read_record(self.ai_folder, case)
        return record.message if record and record.status == "declined" and not self.ai_is_stale(case) else ""

    def needs_ai(self, case: Case) -> bool:
        # A case that was drawn before the review had a model must not seem to have begun as a draft.
        if not self.ai_model or (self.rounds.drafting and not self.ai_record(case) and not self.is_untouched(case)):
            return False
        return self.ai_is_stale(case) or not (case.prediction or self.ai_path(case).exists() or self.ai_refusal(case))

    def starts_blind(self, case: Case, wished: bool = False) -> bool:
        """A case whose AI mask this reader has seen can never count as blind."""
        return self.protocol.is_blind(case.person, wished or case.id in self.rounds.blind) and not self.has_seen_ai(
            case
        )

    def confidence(self, case: Case) -> float:
        """For ranking. A model that reports no confidence has the certainty of its probabilities; no mask gives 0."""
        result = record.result if (record := self.ai_record(case)) else {}
        return result.get("confidence") or result.get("certainty") or 0.0

    def most_useful_first(self, at_hand: Case | None = None) -> list[Case]:
        """The opened cases stay in front. Then come those to draw blind, and then the drafts that are least sure."""

        def rank(case: Case) -> tuple[int, float]:
            if not self.is_untouched(case):
                return 0, 0
            if case == at_hand:
                return 0, 1
            return (1, 0) if case.id in self.rounds.blind else (2, self.confidence(case))

        return sorted(self.cohort.cases, key=rank)

    def ai_mask(self, case: Case, grid: Grid | None = None) -> Segmentation | None:
        if not self.ai_path(case).exists() or self.ai_is_stale(case):
            return None
        return named_if_clear(read_segmentation(self.ai_path(case), grid), self.organ)

    def earlier_mask(self, case: Case, grid: Grid) -> Segmentation | None:
        """The manual mask that the cohort came with."""
        if case.mask is None:
            return None
        return named_if_clear(read_segmentation(case.mask, grid, self.cohort.legend), self.organ)

    def begin(self, case: Case, scan: Volume) -> str:
        """Call this with the scan that the reader is about to see. Returns what they should be told, if anything."""
        shown = self._scans[case.id] = ScanMark.of(case, scan)
        drawn_on = self.saved(case).scan
        if drawn_on is None or drawn_on.is_same_scan(shown):
            return ""
        aside = self.start_anew(case, self._shown_path(case))
        return (
            f"The scan of case {case.id} has been replaced, so the case starts anew. Your earlier work is in {aside}."
        )

    def start_anew(self, case: Case, *more: Path) -> Path:
        """Returns where the work so far has gone."""
        self._loaded.pop(case.id, None)
        # The verdict goes last: while it is there, the rest is still known to be stale.
        work = (self.own_path(case), self.blind_path(case), self._time_path(case), *more)
        return set_aside(self.own_folder, *work, self.verdict_path(case))

    def _shown_path(self, case: Case) -> Path:
        return self.own_folder / "shown" / case.file_stem

    def note_ai_shown(self, case: Case) -> None:
        """Looking at it is enough: the case can no longer be drawn blind, though nothing was saved."""
        if not self.has_seen_ai(case):
            write_text(self._shown_path(case), "")

    def has_seen_ai(self, case: Case) -> bool:
        return self._shown_path(case).exists()

    def _time_path(self, case: Case) -> Path:
        return self.own_folder / "looked" / case.file_stem

    def note_reading_time(self, case: Case, seconds: float) -> None:
        """For a case that is left without a decision. Looking alone does not start it, but takes time."""
        with suppress(InputError):
            write_text(self._time_path(case), f"{seconds:.1f}")

    def noted_reading_time(self, case: Case) -> float:
        with suppress(OSError, ValueError):
            return float(self._time_path(case).read_text())
        return 0.0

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

    def _after_reveal(self, case: Case, mask: Segmentation, verdict: Verdict, before: Verdict) -> Verdict:
        """The blind reading stands, unless its reader rejected it and now accepts another mask."""
        verdict = replace(verdict, **{name: getattr(before, name) for name in _OF_BLIND_READING})
        if (before.blind_status, verdict.status) != ("rejected", "accepted"):
            return verdict
        if pooled_overlap(read_segmentation(self.blind_path(case)), mask).dice == 1:
            return replace(verdict, blind_status="accepted")
        return replace(verdict, blind=False, blind_answers=None, blind_dice_with_ai=None, blind_lesions=None)

    def save(self, case: Case, mask: Segmentation, verdict: Verdict) -> Verdict:
        """Killed at any moment, this leaves the mask and the verdict both as they were, or both saved."""
        self._keep_others_save(case, mask)
        # An AI mask that cannot be read must not cost the reader their work.
        with suppress(InputError):
            if (original := self.ai_mask(case, mask.grid)) is not None:
                verdict = _with_change(verdict, original, mask)
            if case.id not in self._scans:
                self._scans[case.id] = self.scan_mark(case)
        old = self.saved(case)
        verdict = _with_volumes(verdict, mask, self.target)
        if old.verdict.status in DECISIONS and self.blind_path(case).exists():
            verdict = self._after_reveal(case, mask, verdict, old.verdict)
        elif verdict.blind and verdict.status in DECISIONS:
            write_segmentation(mask, self.blind_path(case))
            verdict = replace(
                verdict, **{name: getattr(verdict, name.removeprefix("blind_")) for name in _OF_BLIND_READING}
            )
        new = Saved(verdict, self._scans.get(case.id), time.time())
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
            {"case": case.id, "reader": self.reader, **_columns(self.verdict(case))} for case in self.cohort.cases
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
