"""What a recipe is given, and what it says about its models. This file needs no torch."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..anatomy.legend import Legend
from ..cohort.case import Case, Cohort
from ..cohort.cases import read_cohort
from ..core.errors import InputError
from ..core.files import stamp, whole_file
from ..core.progress import Progress, silent
from ..models.catalogue import Entry
from .scans import Scan, list_scans

FIXED_THRESHOLDS = (
    "Its thresholds are the recipe's own, with no validation patients behind them: they were set while the recipe "
    "was developed, and there is no record of the patients that they were tried on."
)
RESNET_START = "The encoder started from timm/resnet18.a1_in1k (Apache-2.0)."


class NothingToLearn(InputError):
    """The cohort lacks what this recipe learns from. Fine-tuning then leaves that stage of a cascade as it was."""


@dataclass(frozen=True)
class Member:
    """A case, with the cohort that says what its mask's values mean."""

    case: Case
    cohort: Cohort


@dataclass(frozen=True)
class Setup:
    data: Path
    seed: int
    validation_fraction: float
    pretrained: bool
    also: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    cache: Path | None = None
    grid: tuple[int, ...] = ()
    cohort: Cohort | None = None
    """The cases of `data`, where the caller has split them or named their masks' values."""
    base: Entry | None = None
    """The model that is being fine-tuned."""
    networks: int = 1
    also_legends: Mapping[str, Legend] = field(default_factory=dict)
    organ: str = ""
    """The structures to learn, where the user has chosen among those in the masks."""
    progress: Progress = silent
    """For the time before the first step."""

    def further_cohort(self, source: str | Path) -> Cohort:
        """One of `also`."""
        cohort = read_cohort(source)
        return replace(cohort, legend=self.also_legends.get(str(source), cohort.legend))

    def cohorts(self) -> list[Cohort]:
        return [self.cohort or read_cohort(self.data), *map(self.further_cohort, self.also)]

    def allow(self, also: bool = False, without: tuple[str, ...] = (), grid: bool = False) -> None:
        """Refuse the options that a recipe would otherwise ignore."""
        if self.grid and not grid:
            raise InputError("This recipe has no grid to set. Leave out --grid.")
        if self.also and not also:
            raise InputError("This recipe takes no extra data. Leave out --also.")
        if unknown := set(self.without) - set(without):
            raise InputError(f"This recipe has no part named {min(unknown)}; it has: {', '.join(without) or 'none'}.")

    def validation_patients(self, patients: Iterable[str]) -> set[str]:
        everyone = sorted(set(patients))
        count = min(int(np.ceil(self.validation_fraction * len(everyone))), len(everyone) - 1)
        return {everyone[index] for index in np.random.default_rng(self.seed).permutation(len(everyone))[:count]}

    def training_and_validation(self, masks: bool = True) -> tuple[list[Member], list[Member]]:
        """Of `data` and every cohort in `also`. Validation takes the val rows, or else a share of the train rows."""
        cohorts = self.cohorts()
        training = [Member(case, cohort) for cohort in cohorts for case in cohort.rows("train", masks)]
        held_out = {case.person for cohort in cohorts for case in cohort.cases if case.split in ("val", "test")}
        if twice := held_out & {member.case.person for member in training}:
            raise InputError(f"Patient {min(twice)} is trained on in one cohort and held out in another. Choose one.")
        named = [cohort for cohort in cohorts if any(case.split == "val" for case in cohort.cases)]
        if named:
            return training, [Member(case, cohort) for cohort in named for case in cohort.rows("val", masks)]
        drawn = self.validation_patients(member.case.person for member in training)
        validation = [member for member in training if member.case.person in drawn]
        return [member for member in training if member.case.person not in drawn], validation

    def scans(self, organ: str) -> list[Scan]:
        """Every scan of `data` and of the cohorts and tables in `also`, whatever its split."""
        return [
            scan for source in (self.cohort or self.data, *map(Path, self.also)) for scan in list_scans(source, organ)
        ]

    def remembered(self, case: Case, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """Slow preparation of a case, kept until the run has finished."""
        if self.cache is None:
            return compute()
        key = hashlib.sha256(repr((case.id, case.series, stamp(case.image))).encode()).hexdigest()
        path = self.cache / f"{key[:16]}.npy"
        if not path.exists():
            values = compute()
            with whole_file(path) as draft:
                np.save(draft, values)
        return np.load(path)


def column_of(member: Member, name: str) -> str:
    """One of the table's own further columns. Empty where it has none of that name."""
    return next((text for heading, text in member.case.columns.items() if heading.strip().lower() == name), "")


def people(members: Iterable[Member]) -> list[str]:
    return sorted({member.case.person for member in members})


@dataclass(frozen=True)
class About:
    """The prose of a recipe's cards. It must be true of any cohort; what is true of one lies with its credit."""

    limits: tuple[str, ...] = ()
    data: str = "{data}."
    """`{data}` becomes the count of patients and the credit of each collection."""
    pretrained: str = ""
    """The credit of the weights that training starts from, unless told not to."""
    thresholds: str = FIXED_THRESHOLDS
    """How they are chosen. A plan's `tune` overrides this with an entry "thresholds" in the card's `training`."""
    scans: Callable[[Setup, str], list[Scan]] = Setup.scans
    """For a recipe whose `also` holds other things than cohorts and tables."""

    def used_scans(self, setup: Setup, organ: str, validation: Collection[str]) -> list[Scan]:
        return [scan for scan in self.scans(setup, organ) if scan.split in ("train", "") or scan.patient in validation]
