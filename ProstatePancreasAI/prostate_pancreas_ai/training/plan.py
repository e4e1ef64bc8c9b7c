"""What a recipe hands to the training loop."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ..core.progress import Progress
from ..models.card import ModelCard
from ..models.catalogue import Entry
from .loop import TrainingSpec
from .scans import Scan


@dataclass(frozen=True)
class Plan:
    spec: TrainingSpec | None
    """None for a card that only joins its parts."""
    card: ModelCard
    patients: list[str]
    """Everyone whose images reach the network."""
    free_axes: dict[int, str] = field(default_factory=dict)
    """The axes of the network's input that may have any size."""
    validation: Collection[str] = ()
    """The patients who are kept from the network, to choose thresholds on."""
    parts: Mapping[str, "Plan"] = field(default_factory=dict)
    """Further networks, each trained into the subfolder of its name, which the card names."""
    after_parts: Callable[[Path], "Plan"] | None = None
    """For a network that learns from what its parts give. Given their finished folder, it returns the whole plan."""
    finish: Callable[[nn.Module, ModelCard], ModelCard] | None = None
    """Between the loop and the export, for what changes the network's weights or needs them in torch."""
    tune: Callable[[Path, Progress], ModelCard] | None = None
    """Given the finished folder with all its parts, it fits thresholds or confidence, and returns the new card."""
    details: dict[str, Any] = field(default_factory=dict)
    """For the card's `training`. A run resumes only with the same."""
    cross_validate: Callable[[int, Path, str, Progress], dict[str, Any]] | None = None
    """Given the steps, a folder for checkpoints, the run and a progress, it returns the card's results."""
    steps: int = 0
    """The default, for a part, or where it depends on the cohort."""
    quantise: bool = True
    """Store large weights in 8 bits. Small networks that regress values do without."""
    start: Entry | None = None
    """The model whose weights the plan has put into its network itself. The plan's card then stands as it is."""
    scans: list[Scan] | None = None
    """Those that it uses, if it has read them already."""


class TorchModel:
    """Lets validation run the very pipeline that users get, on a network in training."""

    def __init__(self, network: nn.Module, card: ModelCard) -> None:
        self.network = network
        self.card = card

    def run(self, inputs: np.ndarray) -> list[np.ndarray]:
        with torch.no_grad():
            answer = self.network(torch.from_numpy(inputs.copy()).to(next(self.network.parameters()).device))
        return [part.cpu().numpy() for part in (answer if isinstance(answer, tuple) else (answer,))]
