"""Which patients a model is scored on, and what they may truthfully be called."""

from dataclasses import dataclass
from pathlib import Path

from ...cohort.case import Case, Cohort
from ...cohort.cases import read_cohort
from ...core.errors import InputError, private
from ...models.seen import SeenScans
from ..scans import Scan

EVERY_SPLIT = "all"


@dataclass(frozen=True)
class Selection:
    data: Path | Cohort
    patients: frozenset[str] = frozenset()
    splits: frozenset[str] = frozenset()
    kind: str = ""
    """"test", "unseen" or "training"; empty where it is not known whether the model saw them."""

    @property
    def table(self) -> Path:
        return self.data.source if isinstance(self.data, Cohort) else self.data

    def who(self, count: int) -> str:
        """Such as "7 test patients"."""
        return " ".join(filter(None, (str(count), self.kind, "patient" if count == 1 else "patients")))

    def cohort(self) -> Cohort:
        return self.data if isinstance(self.data, Cohort) else read_cohort(self.data)

    def cases(self) -> list[Case]:
        cases = [case for case in self.cohort().cases if case.person in self.patients]
        if lacking := next((case for case in cases if not case.image or not case.mask), None):
            raise InputError(f"{private(self.table)}: case {lacking.id} needs both an image and a mask.")
        return cases


@dataclass(frozen=True)
class Groups:
    unseen: Selection | None
    seen: Selection | None


def has_test_rows(scans: list[Scan]) -> bool:
    return any(scan.split == "test" for scan in scans)


def _in_split(scans: list[Scan], split: str | None) -> list[Scan]:
    if split is None:
        split = "test" if any(scan.split for scan in scans) else EVERY_SPLIT
    return [scan for scan in scans if split in (EVERY_SPLIT, scan.split)]


def select(data: Path | Cohort, scans: list[Scan], split: str | None, seen: SeenScans) -> Groups:
    """A patient counts as seen if any of their scans was, so a second scan of a training patient is no test."""
    chosen = _in_split(scans, split)
    if not chosen:
        present = sorted({scan.split for scan in scans} - {""})
        raise InputError(
            f"{private(Selection(data).table)} has no rows with split {split or 'test'}. "
            f"Choose others with --split {' or '.join([*present, EVERY_SPLIT])}."
        )
    known = {scan.patient for scan in chosen if seen.include(scan.fingerprint, scan.patient)}

    def group(were_seen: bool) -> Selection | None:
        own = [scan for scan in chosen if (scan.patient in known) == were_seen]
        splits = frozenset(scan.split for scan in own)
        kind = "training" if were_seen else "test" if splits == {"test"} else "unseen" if seen.complete else ""
        return Selection(data, frozenset(scan.patient for scan in own), splits, kind) if own else None

    return Groups(group(were_seen=False), group(were_seen=True))
