"""A review on disk. Each reader writes only in a folder of their own, so any number can share it.

review.json                          the cohort, the organ and the model
ai/CASE.seg.nrrd                     the AI's original, which no reader changes
readers/NAME/CASE.seg.nrrd, .json    a reader's version and their verdict
readers/NAME/blind/CASE.seg.nrrd     what they drew before they saw the AI's mask
"""

import time
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from ..batch.run import case_columns, read_record, relative_path
from ..cohort.cases import Case, Cohort, read_cohort
from ..core.errors import InputError
from ..core.files import PathLike, read_versioned, remove_stale_drafts, safe_name, stamp, write_json
from ..core.structures import ORGANS
from ..core.table import write_table
from ..imaging.alignment import on_lattice
from ..imaging.segment_files import read_segmentation, write_segmentation
from ..imaging.segments import Mask, Segmentation, enclosing_box
from ..imaging.volume import Grid

FORMAT_VERSION = 1
DECISIONS = ("accepted", "rejected")


class SavedAside(InputError):
    """The work is safe, but not where it was meant to go."""


@dataclass(frozen=True)
class Verdict:
    status: str = "new"
    """new, started, accepted or rejected."""
    rating: int | None = None
    comment: str = ""
    editing_seconds: float = 0.0
    dice_with_ai: float | None = None
    added_ml: float | None = None
    removed_ml: float | None = None
    blind: bool = False


def _change(original: Segmentation, edited: Segmentation) -> dict[str, float | None]:
    """Pooled over the structures, so that moving a border between two zones counts."""
    versions = (on_lattice(original, edited.grid), edited)
    kept = added = removed = np.intp(0)
    for name in {one.key or one.label for version in versions for one in version.segments}:
        masks = [
            Mask.union(one.mask for one in version.segments if (one.key or one.label) == name) for version in versions
        ]
        before, after = (mask.over(enclosing_box(mask.box for mask in masks)) for mask in masks)
        kept += np.count_nonzero(before & after)
        added += np.count_nonzero(after & ~before)
        removed += np.count_nonzero(before & ~after)
    total, voxel_ml = 2 * kept + added + removed, edited.grid.voxel_ml
    return {
        "dice_with_ai": 2 * kept / total if total else None,
        "added_ml": added * voxel_ml,
        "removed_ml": removed * voxel_ml,
    }


class Review:
    def __init__(
        self, folder: PathLike, reader: str, cohort: PathLike | None = None, organ: str = "prostate", model: str = ""
    ) -> None:
        """Open the review in `folder`, or start one there. An existing review keeps its cohort, organ and model."""
        self.folder, self.reader = Path(folder).absolute(), " ".join(reader.split())
        if not self.reader:
            raise InputError("Give the reader's name, which keeps their work apart from others'.")
        settings = self.folder / "review.json"
        if not settings.exists():
            if not cohort:
                raise InputError(f"{self.folder} holds no review yet. Choose a cohort to start one.")
            source = read_cohort(cohort).source
            if source.resolve() == self.folder.resolve():
                raise InputError("The review needs a folder of its own, not the cohort's.")
            write_json(
                settings,
                {
                    "format_version": FORMAT_VERSION,
                    "cohort": relative_path(source, self.folder),
                    "organ": organ,
                    "model": model,
                },
            )
        stored = read_versioned(settings, FORMAT_VERSION, "cohort", "organ", "model")
        recorded = (self.folder / stored["cohort"]).resolve()
        # The cohort may be mounted elsewhere on this reader's machine.
        self.cohort = read_cohort(cohort or recorded)
        if recorded.exists() and self.cohort.source.resolve() != recorded:
            raise InputError(f"{self.folder} is a review of {recorded}. Choose another review folder for this cohort.")
        self.organ, self.model = stored["organ"], stored["model"]
        if self.organ not in ORGANS:
            raise InputError(f"{settings} names the organ {self.organ!r}. It must be {' or '.join(ORGANS)}.")
        self.ai_folder = self.folder / "ai"
        self.own_folder = self.folder / "readers" / safe_name(self.reader.casefold())
        self._seen: dict[str, list[int] | None] = {}
        for place in (self.own_folder, self.own_folder / "blind"):
            remove_stale_drafts(place)

    def ai_path(self, case: Case) -> Path:
        return case.prediction or self.ai_folder / f"{case.file_stem}.seg.nrrd"

    def own_path(self, case: Case) -> Path:
        return self.own_folder / f"{case.file_stem}.seg.nrrd"

    def blind_path(self, case: Case) -> Path:
        return self.own_folder / "blind" / f"{case.file_stem}.seg.nrrd"

    def ai_refusal(self, case: Case) -> str:
        return (read_record(self.ai_folder, case) or {}).get("message", "")

    def needs_ai(self, case: Case) -> bool:
        return not (case.prediction or self.ai_path(case).exists() or self.ai_refusal(case))

    def confidence(self, case: Case) -> float:
        """0 where the AI gave no mask, or no confidence."""
        return (read_record(self.ai_folder, case) or {}).get("confidence") or 0.0

    def ai_mask(self, case: Case, grid: Grid | None = None) -> Segmentation | None:
        if not self.ai_path(case).exists():
            return None
        return read_segmentation(self.ai_path(case), grid).named(dict(enumerate(ORGANS[self.organ].parts, 1)))

    def earlier_mask(self, case: Case, grid: Grid) -> Segmentation | None:
        """The manual mask that the cohort came with."""
        names = self.cohort.label_names or dict(enumerate(ORGANS[self.organ].parts, 1))
        return read_segmentation(case.mask, grid).named(names) if case.mask else None

    def own_mask(self, case: Case) -> Segmentation | None:
        self._seen[case.id] = stamp(self.own_path(case))
        return read_segmentation(self.own_path(case)) if self._seen[case.id] else None

    def verdict(self, case: Case) -> Verdict:
        path = self.own_folder / f"{case.file_stem}.json"
        stored = read_versioned(path, FORMAT_VERSION, "status") if path.exists() else {}
        return Verdict(**{name: stored[name] for name in asdict(Verdict()) if name in stored})

    def save(self, case: Case, mask: Segmentation, verdict: Verdict) -> Verdict:
        path = self.own_path(case)
        if stamp(path) != self._seen.get(case.id):
            aside = self.own_folder / "conflicts" / f"{case.file_stem}-{time.time_ns()}.seg.nrrd"
            write_segmentation(mask, aside)
            raise SavedAside(
                f"Someone else saved case {case.id} as {self.reader} meanwhile. Theirs is kept, and yours is "
                f"in {aside}. "
                "Open the review again under a name of your own."
            )
        write_segmentation(mask, path)
        self._seen[case.id] = stamp(path)
        if verdict.blind and verdict.status in DECISIONS and not self.blind_path(case).exists():
            write_segmentation(mask, self.blind_path(case))
        if (original := self.ai_mask(case, mask.grid)) is not None:
            verdict = replace(verdict, **_change(original, mask))  # type: ignore[arg-type]
        stored = {"format_version": FORMAT_VERSION, "case": case.id, "reader": self.reader, **asdict(verdict)}
        write_json(self.own_folder / f"{case.file_stem}.json", stored)
        return verdict

    def accepted(self) -> list[Case]:
        """The cases that this reader accepted, with their mask beside the AI's."""
        return [
            replace(
                case,
                # A blind mask is the fair reference, since the reader had not seen the AI's.
                mask=self.blind_path(case) if verdict.blind else self.own_path(case),
                corrected=self.own_path(case) if verdict.blind else None,
                prediction=self.ai_path(case) if self.ai_path(case).exists() else None,
            )
            for case in self.cohort.cases
            if (verdict := self.verdict(case)).status == "accepted"
        ]

    def write_table(self) -> Path:
        """Write all this reader's verdicts, and their accepted cases as a cohort."""
        verdicts = [
            {"case": case.id, "reader": self.reader, **asdict(self.verdict(case))} for case in self.cohort.cases
        ]
        write_table(self.own_folder / "verdicts.csv", verdicts)
        accepted = [
            case_columns(case, self.own_folder) | {"prediction": relative_path(case.prediction, self.own_folder)}
            for case in self.accepted()
        ]
        write_table(self.own_folder / "cases.csv", accepted)
        return self.own_folder / "cases.csv"


def accepted_cohort(source: Path) -> Cohort:
    """The accepted cases of a review's folder, or of one reader's folder in it."""
    whole = (source / "review.json").is_file()
    folder, places = (source, sorted(source.glob("readers/*"))) if whole else (source.parent.parent, [source])
    names = [
        read_versioned(path, FORMAT_VERSION, "reader")["reader"]
        for place in places
        for path in islice(place.glob("[!.]*.json"), 1)
    ]
    reviews = [Review(folder, name) for name in names]
    cases = [case for review in reviews for case in review.accepted()]
    if not cases:
        raise InputError(f"{source} has no accepted case yet. Accept some in the Review tab.")
    for case in cases:
        if len(decided := [one for one in reviews if one.verdict(case).status in DECISIONS]) > 1:
            raise InputError(
                f"{' and '.join(one.reader for one in decided)} each decided on case {case.id}. Choose whose masks "
                f"count by giving that reader's folder, such as {decided[0].own_folder}."
            )
    return Cohort(source, cases, organ=reviews[0].organ)
