"""Reading a review. Each reader writes only in a folder of their own, so any number can share it.

review.json                          the cohort, the organ and the model
ai/CASE.seg.nrrd                     the AI's original, which no reader changes
readers/NAME/CASE.seg.nrrd, .json    a reader's version and their verdict
readers/NAME/blind/CASE.seg.nrrd     what they drew before they saw the AI's mask
readers/NAME/shown/CASE              there once they have been shown the AI's mask
"""

from dataclasses import asdict, dataclass, fields, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError, private
from ..core.files import PathLike, content_hash, read_versioned, safe_name
from ..core.marks import FileMark
from ..core.structures import ORGANS
from ..imaging.fingerprint import fingerprint
from ..imaging.reading import read_volume
from ..imaging.volume import AxialView, Volume
from .cases import Case, Cohort, read_cohort

FORMAT_VERSION = 1
SETTINGS_NAME = "review.json"
DECISIONS = ("accepted", "rejected")
DRAWN_COLUMN = "reference_drawn"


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

    @property
    def drawn(self) -> str:
        """How the reader's mask came to be, for a report's methods."""
        if self.blind:
            return "blind"
        return "unaided" if self.added_ml is None else "from the AI's mask"


@dataclass(frozen=True)
class ScanMark:
    """The scan that a reader drew on. Its file answers quickly; its voxels answer for a file that was saved again."""

    file: FileMark
    series: str | None
    voxels: str
    affine: list[list[float]]

    @classmethod
    def of(cls, case: Case, scan: Volume) -> "ScanMark":
        affine = AxialView(scan.grid).grid.affine.tolist()
        return cls(FileMark.of(case.image or Path()), case.series, fingerprint(scan), affine)

    def is_same_scan(self, other: "ScanMark") -> bool:
        return self.voxels == other.voxels and np.allclose(self.affine, other.affine, atol=0.05)


@dataclass(frozen=True)
class Saved:
    """A case's .json."""

    verdict: Verdict
    scan: ScanMark | None = None
    """Releases up to 0.2.0 kept none."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Saved":
        verdict = Verdict(**{one.name: stored[one.name] for one in fields(Verdict) if one.name in stored})
        scan = stored.get("scan")
        return cls(verdict, ScanMark(**scan | {"file": FileMark.stored(scan["file"])}) if scan else None)

    def to_json(self) -> dict[str, Any]:
        return asdict(self.verdict) | {"scan": asdict(self.scan) if self.scan else None}


class ReaderView:
    """One reader's part of a review. It writes nothing."""

    def __init__(self, folder: PathLike, reader: str, cohort: PathLike | None = None) -> None:
        self.folder, self.reader = Path(folder).absolute(), " ".join(reader.split())
        settings = self.folder / SETTINGS_NAME
        stored = read_versioned(settings, FORMAT_VERSION, "cohort", "organ", "model")
        recorded = (self.folder / stored["cohort"]).resolve()
        # The cohort may be mounted elsewhere on this reader's machine.
        self.cohort = read_cohort(cohort or recorded)
        if recorded.exists() and self.cohort.source.resolve() != recorded:
            raise InputError(
                f"{private(self.folder)} is a review of {private(recorded)}. "
                "Choose another review folder for this cohort."
            )
        self.organ, self.model = stored["organ"], stored["model"]
        if self.organ not in ORGANS:
            raise InputError(f"{private(settings)} names the organ {self.organ!r}. It must be {' or '.join(ORGANS)}.")
        self.ai_folder = self.folder / "ai"
        self.own_folder = self.folder / "readers" / safe_name(self.reader.casefold())
        self._marks: dict[Path, FileMark] = {}

    def ai_path(self, case: Case) -> Path:
        return case.prediction or self.ai_folder / f"{case.file_stem}.seg.nrrd"

    def own_path(self, case: Case) -> Path:
        return self.own_folder / f"{case.file_stem}.seg.nrrd"

    def blind_path(self, case: Case) -> Path:
        return self.own_folder / "blind" / f"{case.file_stem}.seg.nrrd"

    def verdict_path(self, case: Case) -> Path:
        return self.own_folder / f"{case.file_stem}.json"

    def saved(self, case: Case) -> Saved:
        """A save announces itself under `next`, and counts from the moment that its mask is in place."""
        path, mask = self.verdict_path(case), self.own_path(case)
        if not path.exists():
            return Saved(Verdict(blind=self.blind_path(case).exists()))
        stored = read_versioned(path, FORMAT_VERSION, "status")
        try:
            announced = stored.get("next")
            has_landed = announced and mask.exists() and content_hash(mask) == announced["mask"]
            return Saved.from_json(stored["next"] if has_landed else stored)
        except (KeyError, TypeError):
            raise InputError(f"{private(path)} is damaged. Restore it, or delete it.") from None

    def verdict(self, case: Case) -> Verdict:
        return self.saved(case).verdict

    def scan_has_content(self, case: Case, mark: FileMark) -> bool:
        """A scan that is out of reach, as on an unplugged disk, is not taken for a changed one."""
        if case.image is None or not case.image.exists():
            return True
        self._marks[case.image] = FileMark.of(case.image, mark, self._marks.get(case.image))
        return self._marks[case.image].content == mark.content

    def scan_mark(self, case: Case) -> ScanMark:
        return ScanMark.of(case, read_volume(case.image or "", ORGANS[self.organ].modality, case.series))

    def scan_was_replaced(self, case: Case) -> bool:
        """Since this reader drew on it."""
        drawn_on = self.saved(case).scan
        if drawn_on is None or (drawn_on.series == case.series and self.scan_has_content(case, drawn_on.file)):
            return False
        try:
            return not drawn_on.is_same_scan(self.scan_mark(case))
        except InputError:
            return True

    def accepted(self) -> list[Case]:
        """The cases that this reader accepted, with their mask beside the AI's."""
        return [
            replace(
                case,
                # A blind mask is the fair reference, since the reader had not seen the AI's.
                mask=self.blind_path(case) if verdict.blind else self.own_path(case),
                corrected=self.own_path(case) if verdict.blind else None,
                prediction=self.ai_path(case) if self.ai_path(case).exists() else None,
                columns=case.columns | {DRAWN_COLUMN: verdict.drawn},
            )
            for case in self.cohort.cases
            if (verdict := self.verdict(case)).status == "accepted"
        ]


def accepted_cohort(source: Path) -> Cohort:
    """The accepted cases of a review's folder, or of one reader's folder in it."""
    whole = (source / SETTINGS_NAME).is_file()
    folder, places = (source, sorted(source.glob("readers/*"))) if whole else (source.parent.parent, [source])
    readers = [
        ReaderView(folder, read_versioned(path, FORMAT_VERSION, "reader")["reader"])
        for place in places
        for path in islice(place.glob("[!.]*.json"), 1)
    ]
    accepted = [(reader, case) for reader in readers for case in reader.accepted()]
    if not accepted:
        raise InputError(f"{private(source)} has no accepted case yet. Accept some in the Review tab.")
    for reader, case in accepted:
        if len(decided := [one for one in readers if one.verdict(case).status in DECISIONS]) > 1:
            raise InputError(
                f"{' and '.join(one.reader for one in decided)} each decided on case {case.id}. Choose whose masks "
                f"count by giving that reader's folder, such as {private(decided[0].own_folder)}."
            )
        if reader.scan_was_replaced(case):
            raise InputError(
                f"The scan of case {case.id} has been replaced since {reader.reader} accepted it. "
                "Put the earlier scan back, or open that case again in the Review tab."
            )
    return Cohort(source, [case for _, case in accepted], organ=readers[0].organ)
