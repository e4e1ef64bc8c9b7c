"""What a reader study fixes before anyone reads: its own fields, and which patients are read blind."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ...core.errors import InputError
from ...core.table import parse_number

MAX_FIELDS = 20
Answers = dict[str, str | float]


@dataclass(frozen=True)
class Field:
    name: str
    kind: str
    """choice, number or text."""
    choices: Sequence[str] = ()
    """In the order of their scale."""

    @classmethod
    def typed(cls, text: str) -> "Field":
        """From "Quality=poor,fair,good", "Diameter=number" or "Remarks=text"."""
        name, _, about = (part.strip() for part in text.partition("="))
        if name and about.casefold() in ("number", "text"):
            return cls(name, about.casefold())
        choices = list(dict.fromkeys(filter(None, map(str.strip, re.split("[,|]", about)))))
        if not name or len(choices) < 2:
            raise InputError(
                f"The field {text!r} must read NAME=number, NAME=text, or a choice as in Quality=poor,good."
            )
        return cls(name, "choice", choices)

    def answer(self, text: str) -> str | float:
        try:
            return parse_number(text) if self.kind == "number" else text
        except ValueError as error:
            raise InputError(f"{self.name} is {text!r}, {error}") from None


def _lot(seed: int, patient: str) -> float:
    """From 0 to 1. A hash, so that it is the same on every machine and in any order of the cohort."""
    return int.from_bytes(hashlib.sha256(f"{seed}\n{patient}".encode()).digest()[:6]) / 2**48


@dataclass(frozen=True)
class Protocol:
    fields: Sequence[Field] = ()
    lesions: bool = False
    """Whether the AI also outlines prostate lesions."""
    lesion_model: str = ""
    blind_share: float | None = None
    """None leaves it to each reader."""
    seed: int = 0
    blind: dict[str, bool] = field(default_factory=dict)
    """By patient, for those that the cohort held at the start."""
    fixed_model: bool = False

    def __post_init__(self) -> None:
        if self.blind_share is not None and not 0 <= self.blind_share <= 1:
            raise InputError(f"The share of blind cases is {self.blind_share:g}. Give one from 0 to 1, such as 0.5.")
        names = [entry.name.casefold() for entry in self.fields]
        if len(set(names)) < len(names) or len(names) > MAX_FIELDS:
            raise InputError(f"Give each field a name of its own, and define at most {MAX_FIELDS}.")

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Protocol":
        fields: dict[str, Any] = {"fields": [Field(**entry) for entry in stored.get("fields", [])]}
        return cls(**stored | fields)

    def to_json(self) -> dict[str, Any]:
        """Without `fixed_model` unless it is set, so that readers with an earlier release can still take part."""
        return {name: value for name, value in asdict(self).items() if name != "fixed_model" or value}

    @property
    def keeps_model(self) -> bool:
        """A reader study compares its readers with one model."""
        return self.fixed_model or self.blind_share is not None or bool(self.fields)

    @property
    def is_randomised(self) -> bool:
        return self.blind_share is not None and 0 < self.blind_share < 1

    def assigning(self, patients: Iterable[str]) -> "Protocol":
        """Exactly the share is blind: those with the lowest lots."""
        if self.blind_share is None:
            return self
        ordered = sorted(set(patients), key=lambda patient: _lot(self.seed, patient))
        count = round(self.blind_share * len(ordered))
        return replace(self, blind={patient: place < count for place, patient in enumerate(ordered)})

    def is_blind(self, patient: str, wished: bool = False) -> bool:
        """A patient who joins later is assigned by their own lot, so that nobody else's arm changes."""
        if self.blind_share is None:
            return wished
        return self.blind.get(patient, _lot(self.seed, patient) < self.blind_share)
