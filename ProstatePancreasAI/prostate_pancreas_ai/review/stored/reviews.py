"""Reading a review. Each person writes only in a folder of their own, so any number can share it.

review.json                          the cohort, the organ, the model and the protocol
ai/CASE.seg.nrrd                     the AI's original, which no reader changes
readers/NAME/CASE.seg.nrrd, .json    a reader's version and their verdict
readers/NAME/blind/CASE.seg.nrrd     what they drew before they saw the AI's mask
readers/NAME/shown/CASE              there once they have been shown the AI's mask
readers/NAME/looked/CASE             the seconds spent on it, when they last left it undecided
adjudicators/NAME/CASE.seg.nrrd      with its .json: the reference, where readers differed
learning/                            the models that the review has learned, listed in rounds.json
consensus/                           what was worked out from the readers' masks; it may be deleted
"""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...anatomy.legend import Legend, legend_of
from ...anatomy.targets import target_of
from ...cohort.case import Case, Cohort
from ...core.errors import InputError, private
from ...core.files import PathLike, read_versioned, safe_name, stamp
from ...core.marks import FileMark
from ...imaging.reading import read_volume
from .protocol import Protocol
from .rounds import LEARNING, Rounds
from .verdicts import DRAWN_COLUMN, FORMAT_VERSION, Saved, ScanMark, Verdict, read_saved

SETTINGS_NAME = "review.json"
READERS = "readers"
ADJUDICATORS = "adjudicators"


class Settings(NamedTuple):
    cohort: Path
    organ: str
    model: str
    protocol: Protocol
    legend: Legend | None
    """Of the masks that the cohort came with, where it was given at the start."""


def read_settings(folder: Path) -> Settings:
    path = folder / SETTINGS_NAME
    if not path.exists():
        raise InputError(f"{private(folder)} holds no review. Give the folder that the readers work in.")
    stored = read_versioned(path, FORMAT_VERSION, "cohort", "organ", "model")
    if not isinstance(stored["organ"], str) or not stored["organ"]:
        raise InputError(f"{private(path)} names no organ. Restore that file.")
    try:
        protocol = Protocol.from_json(stored.get("protocol", {}))
        legend = legend_of(stored["labels"].items(), "The review's list of labels") if "labels" in stored else None
    except (AttributeError, TypeError):
        raise InputError(f"The protocol in {private(path)} is damaged. Restore that file.") from None
    return Settings((folder / stored["cohort"]).resolve(), stored["organ"], stored["model"], protocol, legend)


def review_holding(source: Path) -> Path | None:
    """The review that `source` is, or whose one reader's folder it is."""
    places = (source, source.parent.parent) if source.parent.name == READERS else (source,)
    return next((place for place in places if (place / SETTINGS_NAME).is_file()), None)


def verdict_files(place: Path) -> list[Path]:
    return sorted(place.glob("[!.]*.json"))


def places_in(source: Path, role: str = READERS) -> dict[str, Path]:
    """The folder of each person who has saved something, by their name. A reader's folder holds that reader alone."""
    alone = [source] if role == READERS else []
    places = sorted(source.glob(f"{role}/*")) if (source / SETTINGS_NAME).is_file() else alone
    return {
        read_versioned(path, FORMAT_VERSION, "reader")["reader"]: place
        for place in places
        for path in verdict_files(place)[:1]
    }


class ReaderView:
    """One person's part of a review. It writes nothing."""

    def __init__(self, folder: PathLike, reader: str, cohort: Cohort, role: str = READERS) -> None:
        self.folder = Path(folder).absolute()
        self.reader = " ".join(reader.split())
        recorded, self.organ, self._first_model, self.protocol, legend = read_settings(self.folder)
        self.target = target_of(self.organ)
        self.cohort = cohort.with_labels(legend)
        if recorded.exists() and self.cohort.source.resolve() != recorded:
            raise InputError(
                f"{private(self.folder)} is a review of {private(recorded)}. "
                "Choose another review folder for this cohort."
            )
        self.ai_folder = self.folder / "ai"
        self.own_folder = self.folder / role / safe_name(self.reader.casefold())
        self._marks: dict[Path, FileMark] = {}
        self._rounds: tuple[list[int] | None, Rounds] = (None, Rounds())

    @property
    def rounds(self) -> Rounds:
        """As they are now, since another reader may have started one."""
        if (now := stamp(Rounds.path(self.folder))) != self._rounds[0]:
            self._rounds = now, Rounds.read(self.folder)
        return self._rounds[1]

    @property
    def model(self) -> str:
        """The one that drafts the unread cases. Empty for the target's default."""
        drafting = self.rounds.drafting
        return str(self.folder / LEARNING / drafting.model) if drafting else self._first_model

    def ai_path(self, case: Case) -> Path:
        return case.prediction or self.ai_folder / f"{case.file_stem}.seg.nrrd"

    def own_path(self, case: Case) -> Path:
        return self.own_folder / f"{case.file_stem}.seg.nrrd"

    def blind_path(self, case: Case) -> Path:
        return self.own_folder / "blind" / f"{case.file_stem}.seg.nrrd"

    def verdict_path(self, case: Case) -> Path:
        return self.own_folder / f"{case.file_stem}.json"

    def saved(self, case: Case) -> Saved:
        path = self.verdict_path(case)
        return read_saved(path) if path.exists() else Saved(Verdict(blind=self.blind_path(case).exists()))

    def verdict(self, case: Case) -> Verdict:
        return self.saved(case).verdict

    def has_content(self, path: Path | None, mark: FileMark) -> bool:
        """A scan that is out of reach, as on an unplugged disk, is not taken for a changed one."""
        if path is None or not path.exists():
            return True
        self._marks[path] = FileMark.of(path, mark, self._marks.get(path))
        return self._marks[path].content == mark.content

    def scan_mark(self, case: Case) -> ScanMark:
        return ScanMark.of(case, read_volume(case.image or "", self.target.modality, case.series))

    def scan_was_replaced(self, case: Case, saved: Saved | None = None) -> bool:
        """Since this person drew on it."""
        drawn_on = (saved or self.saved(case)).scan
        if drawn_on is None or (drawn_on.series == case.series and self.has_content(case.image, drawn_on.file)):
            return False
        try:
            return not drawn_on.is_same_scan(self.scan_mark(case))
        except InputError:
            return True

    def check_scan(self, case: Case) -> None:
        if self.scan_was_replaced(case):
            raise InputError(
                f"The scan of case {case.id} has been replaced since {self.reader} accepted it. "
                "Put the earlier scan back, or open that case again in the Review tab."
            )

    def as_reference(self, case: Case, verdict: Verdict) -> Case:
        """The case with this person's mask beside the AI's."""
        return replace(
            case,
            # A blind mask is the fair reference, since the reader had not seen the AI's.
            mask=self.blind_path(case) if verdict.blind else self.own_path(case),
            corrected=self.own_path(case) if verdict.blind else None,
            prediction=self.ai_path(case) if self.ai_path(case).exists() else None,
            columns=case.columns | {DRAWN_COLUMN: verdict.drawn},
        )

    def accepted(self) -> list[Case]:
        verdicts = ((case, self.verdict(case)) for case in self.cohort.cases)
        return [self.as_reference(case, verdict) for case, verdict in verdicts if verdict.status == "accepted"]
