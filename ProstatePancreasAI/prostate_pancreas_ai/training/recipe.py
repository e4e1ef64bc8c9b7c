"""What every recipe is given and gives back."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ..cohort.cases import Case, Cohort, read_cohort
from ..cohort.slices import CtSlice, read_slices
from ..core.errors import InputError
from ..core.files import stamp, whole_file
from ..core.progress import Progress
from ..models.card import ModelCard
from .loop import Lesson


@dataclass(frozen=True)
class Options:
    data: Path
    seed: int
    validation_fraction: float
    pretrained: bool
    also: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    cache: Path | None = None
    grid: tuple[int, ...] = ()
    cohort: Cohort | None = None
    """The cases of `data`, where the caller has split them itself."""

    def cases(self) -> Cohort:
        return self.cohort or read_cohort(self.data)

    def slices(self, crops: bool) -> list[CtSlice]:
        return read_slices(self.cohort or self.data, "train", crops)

    def remembered(self, case: Case, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """Slow preparation of a case, kept until the run has finished."""
        if self.cache is None:
            return compute()
        path = (
            self.cache
            / f"{hashlib.sha256(repr((case.id, case.series, stamp(case.image))).encode()).hexdigest()[:16]}.npy"
        )
        if not path.exists():
            values = compute()
            with whole_file(path) as draft:
                np.save(draft, values)
        return np.load(path)

    def allow(self, also: bool = False, without: tuple[str, ...] = (), grid: bool = False) -> None:
        """Refuse the options that a recipe would otherwise ignore."""
        if self.grid and not grid:
            raise InputError("This recipe has no grid to set. Leave out --grid.")
        if self.also and not also:
            raise InputError("This recipe takes no extra data. Leave out --also.")
        if unknown := set(self.without) - set(without):
            raise InputError(f"This recipe has no part named {min(unknown)}; it has: {', '.join(without) or 'none'}.")


@dataclass(frozen=True)
class Plan:
    lesson: Lesson
    card: ModelCard
    patients: list[str]
    """Everyone whose images reach the network."""
    free_axes: dict[int, str]
    """The axes of the network's input that may have any size."""
    finish: Callable[[nn.Module, ModelCard], ModelCard] | None = None
    """Fits whatever comes after the loop, on training and validation patients."""
    details: dict[str, Any] = field(default_factory=dict)
    cross_validate: Callable[[int, Path, str, Progress], dict[str, Any]] | None = None
    """Given the steps, a folder for checkpoints, the run and a progress, it returns the card's results."""
    steps: int = 0
    """The default, where it depends on the cohort."""
    quantise: bool = True
    """Store large weights in 8 bits. Small networks that regress values do without."""


def validation_patients(patients: Iterable[str], options: Options) -> set[str]:
    everyone = sorted(set(patients))
    count = min(int(np.ceil(options.validation_fraction * len(everyone))), len(everyone) - 1)
    return {everyone[index] for index in np.random.default_rng(options.seed).permutation(len(everyone))[:count]}


class TorchModel:
    """Lets validation run the very pipeline that users get, on a network in training."""

    def __init__(self, network: nn.Module, card: ModelCard) -> None:
        self.network, self.card = network, card

    def run(self, inputs: np.ndarray) -> list[np.ndarray]:
        with torch.no_grad():
            answer = self.network(torch.from_numpy(inputs.copy()).to(next(self.network.parameters()).device))
        return [part.cpu().numpy() for part in (answer if isinstance(answer, tuple) else (answer,))]
