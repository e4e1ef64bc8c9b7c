"""A case, and a cohort of them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..anatomy.legend import Legend
from ..anatomy.legend_option import GivenLabels, legend_of_cohort
from ..core.columns import is_missing
from ..core.errors import InputError, private
from ..core.files import safe_name
from ..core.table import parse_number

_PSA_UNIT = re.compile(r"(ng/ml|[uµμ]g/l)$", re.IGNORECASE)


@dataclass(frozen=True)
class Case:
    id: str
    image: Path | None = None
    mask: Path | None = None
    prediction: Path | None = None
    split: str = ""
    patient: str = ""
    series: str | None = None
    others: dict[str, Path] = field(default_factory=dict)
    """Further files by name, such as adc and high_b."""
    findings: Path | None = None
    corrected: Path | None = None
    """What a blind reader made of `mask` after seeing the AI's: the one to learn from, but not to judge by."""
    columns: dict[str, str] = field(default_factory=dict)
    """The table's own further columns, such as age and PSA, under their headings as typed."""
    psa_text: str = ""
    lesions: Path | None = None
    """The true lesions, as a mask or as points."""

    @property
    def psa(self) -> float | None:
        """In ng/ml. It is read when asked for, so that a PSA such as <0.1 stops no task that does not use it."""
        if is_missing(self.psa_text):
            return None
        try:
            return parse_number(_PSA_UNIT.sub("", self.psa_text))
        except ValueError as error:
            raise InputError(f"The PSA of case {self.id} is {self.psa_text!r}, {error}") from None

    @property
    def person(self) -> str:
        return self.patient or self.id

    @property
    def file_stem(self) -> str:
        return safe_name(self.id)


@dataclass(frozen=True)
class Cohort:
    source: Path
    cases: list[Case]
    legend: Legend | None = None
    """What the values in its masks mean, where the user or the data set says so."""
    organ: str = ""
    """Where a review states it."""
    notes: tuple[str, ...] = ()
    """What the user should know about how it was read."""

    @property
    def label_names(self) -> dict[int, str]:
        return dict(self.legend.names) if self.legend else {}

    def with_labels(self, labels: GivenLabels, organ: str | None = None) -> "Cohort":
        return replace(self, legend=legend_of_cohort(labels, organ) or self.legend)

    def named(self, ids: Iterable[str]) -> list[Case]:
        """These cases, or all of them when none is named."""
        wanted = set(ids)
        if unknown := wanted - {case.id for case in self.cases}:
            raise InputError(f"{private(self.source)} has no case {min(unknown)}.")
        return [case for case in self.cases if not wanted or case.id in wanted]

    def rows(self, split: str, masks: bool = True) -> list[Case]:
        """The cases of a split that have an image and a mask. Without splits, every case serves."""
        cases = [case for case in self.cases if case.split in (split, "")]
        if not cases:
            raise InputError(f"{private(self.source)} has no rows with split {split}.")
        if lacking := next((case for case in cases if not case.image or (masks and not case.mask)), None):
            needed = "both an image and a mask" if masks else "an image"
            raise InputError(f"{private(self.source)}: case {lacking.id} needs {needed}.")
        return [replace(case, mask=case.corrected or case.mask) for case in cases] if split == "train" else cases
