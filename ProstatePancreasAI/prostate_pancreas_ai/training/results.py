"""What `train` returns."""

from dataclasses import dataclass, fields
from typing import Literal, TypedDict

from ..models.card import ModelCard

Verdict = Literal["better", "not clearly better", "no better", "unknown"]


class Gain(TypedDict):
    """The new model's mean Dice minus the old one's, with its 95% interval."""

    value: float
    low: float
    high: float


class Comparison(TypedDict):
    summary: str
    verdict: Verdict
    old_model: str
    old_dice: dict[str, float]
    difference: Gain


@dataclass(frozen=True, eq=False)
class TrainedModel(ModelCard):
    """The new model's card. What is in its `training` and `results` depends on the recipe, but for these."""

    @classmethod
    def of(cls, card: ModelCard) -> "TrainedModel":
        return cls(**{entry.name: getattr(card, entry.name) for entry in fields(card)})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ModelCard) and vars(self) == vars(other)

    @property
    def steps(self) -> int:
        return int(self.training.get("run", self.training)["steps"])

    @property
    def dice(self) -> dict[str, float]:
        """A segmenter's mean on the held-out patients, by structure. Empty if it was not measured."""
        return dict(self.results.get("dice", {}))

    @property
    def comparison(self) -> Comparison | None:
        """With the model that it was fine-tuned from."""
        return self.results.get("comparison")
