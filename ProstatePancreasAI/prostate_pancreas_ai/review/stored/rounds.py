"""What a review has learned so far, in learning/rounds.json: each round's model, and the one that drafts now."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from ...core.errors import InputError, private
from ...core.files import read_versioned, write_json

FORMAT_VERSION = 1
LEARNING = "learning"
LIGHTLY_CORRECTED = 0.9
BARELY_CORRECTED = 0.97
"""From this Dice with a model's draft, a mask cannot judge that model; from the first, if it began as that draft."""


@dataclass(frozen=True)
class Round:
    model: str
    """Its folder, beside rounds.json."""
    masks: str
    """A hash of the accepted masks that it had."""
    cases: int
    verdict: str
    """As `train` gives it, or "first" where there was no model to compare with."""
    summary: str
    behaviour: str
    """What the records of its drafts know it by."""
    is_used: bool


@dataclass(frozen=True)
class Rounds:
    done: list[Round] = field(default_factory=list)
    blind: list[str] = field(default_factory=list)
    """The cases that are to be drawn without a draft, so that they can judge the models."""

    @staticmethod
    def path(review: Path) -> Path:
        return review / LEARNING / "rounds.json"

    @classmethod
    def read(cls, review: Path) -> "Rounds":
        path = cls.path(review)
        if not path.exists():
            return cls()
        stored = read_versioned(path, FORMAT_VERSION)
        try:
            return cls([Round(**entry) for entry in stored["done"]], list(stored["blind"]))
        except (KeyError, TypeError):
            raise InputError(f"{private(path)} is damaged. Restore it, or delete it.") from None

    def write(self, review: Path) -> None:
        write_json(self.path(review), {"format_version": FORMAT_VERSION, **asdict(self)})

    @property
    def drafting(self) -> Round | None:
        return next((entry for entry in reversed(self.done) if entry.is_used), None)
