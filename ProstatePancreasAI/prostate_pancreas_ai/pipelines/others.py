"""What the pipelines for other projects' models share: labels matched by meaning, and weights loaded once."""

from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from ..anatomy.targets import Target
from ..core.errors import InputError, NoConfidentResult
from ..core.files import stamp
from ..core.wording import listed
from ..imaging.volume import Grid
from ..models.card import ModelCard
from ..models.device import wanted_device
from ..models.meanings import left_out
from .base import Pipeline
from .prediction import Prediction

_KEPT = 2
_loaded: dict[tuple[str, ...], Any] = {}


def load_once(card: ModelCard, paths: Sequence[Path], build: Callable[[], Any]) -> Any:
    """A batch loads a model once, and again only if its files or the device change."""
    key = (repr(card), str([(path, stamp(path)) for path in paths]), wanted_device())
    if key not in _loaded:
        if len(_loaded) >= _KEPT:
            del _loaded[next(iter(_loaded))]
        _loaded[key] = build()
    return _loaded[key]


def against_background(prediction: Prediction) -> np.ndarray:
    """The likeliest structure's odds against it, so that a threshold of 0.5 is the network's own choice."""
    best = reduce(np.maximum, prediction.probabilities.values())
    return best / np.maximum(best + (1 - prediction.foreground), 1e-12)


def divided(mask: np.ndarray, prediction: Prediction) -> dict[str, np.ndarray]:
    """Each voxel goes to its likeliest structure."""
    best = reduce(np.maximum, prediction.probabilities.values())
    masks = {}
    free = mask.copy()
    for name, part in reversed(list(prediction.probabilities.items())):
        masks[name] = free & (part == best)
        free &= ~masks[name]
    return masks


class OthersPipeline(Pipeline):
    is_ours = False

    def aim_at(self, target: Target) -> None:
        self.target = target

    def check_labels(self) -> None:
        target = self.target
        if not any(key in self.structures for key in (target.whole, *target.healthy_parts)):
            raise InputError(
                f"No label of {self.card.name} means the {target.first_title} or a part of it: "
                f"{listed(map(str, self.card.labels))}. Ask for one of those, or name them as in "
                f"{', '.join(target.members)}."
            )

    @property
    def notes(self) -> list[str]:
        """What to say about the model with each of its results."""
        labels = left_out(self.card.labels, self.target)
        if not labels:
            return []
        return [
            f"Of what {self.card.name} draws, these are no part of the {self.target.title} that we know by name, and "
            f"were left out: {listed(labels)}."
        ]

    def nothing_found(self, grid: Grid) -> Prediction:
        """For lesions that is an answer. For an organ, the model has failed."""
        message = f"{self.card.name} found no {self.target.title} in this scan."
        if not self.target.may_be_absent:
            raise NoConfidentResult(message)
        corner = (slice(0, 1),) * 3
        probabilities = {name: np.zeros((1, 1, 1), np.float32) for name in self.structures}
        masks = {name: np.zeros((1, 1, 1), bool) for name in self.structures}
        return Prediction(grid, corner, probabilities, masks, notes=(*self.notes, message))
