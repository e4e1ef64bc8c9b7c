"""A pipeline takes scans and a region, and gives a Prediction. Users, validation and `evaluate` all call `run`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..anatomy.targets import Target
from ..core.errors import InputError, NoConfidentResult
from ..core.progress import Progress, silent
from ..imaging.segments import Mask
from ..imaging.volume import Grid, Volume
from ..measure.lesions import Lesion
from ..models.card import ModelCard
from ..models.device import most_telling
from ..models.meanings import declared_target, output_values
from ..models.runner import Model, load_network
from .masks import expected_dice, strongest_component
from .prediction import Prediction


@dataclass(frozen=True, eq=False)
class Request:
    scans: Sequence[Volume]
    """The card's inputs. The first is in axial order."""
    region: Volume | None = None
    """A mask over a box of the first scan: where a segmenter may search, or the organ that a classifier scores."""
    earlier: Prediction | None = None
    """From the stage before, or the user's own mask."""
    threshold: float | None = None
    """In place of the card's."""
    marked: Sequence[Lesion] | None = None
    """The findings that a reader wants scored."""
    vouched: bool = False
    """The user says that the organ is in the region, so doubt alone is no reason to decline."""
    anyway: bool = False
    """Give the best draft, marked as doubtful, where the scan would be declined."""
    candidate: bool = False
    """The user knows that there is a tumor, and wants the likeliest one drawn."""
    point: np.ndarray | None = None
    """An LPS position inside that tumor."""
    whole_outlines: bool = False
    """Outline each lesion to its edge, however much that marks."""
    explain: bool = False
    """Also give a map of each preprocessing step."""
    stored: Grid | None = None
    """The first scan's grid as it lay in its file."""
    progress: Progress = silent

    @property
    def scan(self) -> Volume:
        return self.scans[0]

    @property
    def organ(self) -> Volume:
        """The region, for a pipeline that cannot do without."""
        assert self.region is not None
        return self.region


class Pipeline:
    """A subclass writes `predict`, and overrides whatever else differs. Weights load on first use."""

    has_threshold = True
    follows = False
    """It cannot run without `Request.earlier`."""
    on_request = False
    """As a stage of a cascade, it runs only for `Request.candidate`."""
    is_ours = True
    cost = 1.0
    """Its time against a cascade's other stages, for the progress bar."""

    def __init__(self, card: ModelCard, folder: Path | None = None, model: Model | None = None) -> None:
        self.card = card
        self.folder = folder
        self._model = model

    @cached_property
    def target(self) -> Target:
        return declared_target(self.card)

    def aim_at(self, target: Target) -> None:
        """Draw this in place of the card's own target. A pipeline that is built around one organ keeps to that."""

    def predict(self, request: Request) -> Prediction:
        """The probabilities. An ensemble averages these before anything is decided."""
        raise NotImplementedError

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        """The masks and lesions that follow from the probabilities. Raises NoConfidentResult for implausible ones."""
        foreground = prediction.foreground
        whole = strongest_component(foreground, self.threshold(request))
        if not whole.any():
            raise NoConfidentResult(f"{self.card.name} found no {self.target.title} in this scan.")
        likeliest = np.argmax(list(prediction.probabilities.values()), 0)
        masks = {name: whole & (likeliest == index) for index, name in enumerate(prediction.probabilities)}
        return replace(prediction, masks=masks, confidence=expected_dice(foreground, whole))

    def run(self, request: Request) -> Prediction:
        return self.decide(self.predict(request), request)

    def threshold(self, request: Request) -> float:
        return self.card.threshold if request.threshold is None else request.threshold

    def check_labels(self) -> None:
        """Refuse a segmenter's card whose labels this pipeline cannot draw."""
        needed = {"tumor"} if self.card.task == "refinement" else set(self.target.healthy_parts)
        if self.card.labels[:1] != ["background"] or not needed <= set(self.card.labels):
            raise InputError(
                f"The labels of {self.card.name} must start with background and include {', '.join(sorted(needed))}."
            )

    def outline_again(self, request: Request, neighbours: Mapping[str, Mask]) -> dict[str, Mask]:
        """Those of the neighbours, as our model drew them, that this one draws in its place."""
        return {}

    def averaging(self, members: Sequence["Pipeline"]) -> "Pipeline | None":
        """An ensemble of a kind of its own, where the mean of whole Predictions will not do."""
        return None

    def open_model(self, download: bool, progress: Progress) -> Model:
        assert self.folder is not None
        return load_network(self.folder, self.card)

    @property
    def extra(self) -> str:
        """The optional set of packages that it needs, if any."""
        return ""

    @property
    def model(self) -> Any:
        if self._model is None:
            self._model = self.open_model(False, silent)
        return self._model

    @property
    def leaves(self) -> list["Pipeline"]:
        """The pipelines that each run one network: this one, or those that it is made of."""
        return [self]

    @property
    def main(self) -> "Pipeline":
        """The stage that the user's threshold and further scans are for."""
        return self

    def load(self, download: bool = False, progress: Progress = silent) -> None:
        """Load all weights now. With `download`, fetch those that are missing."""
        for leaf in self.leaves:
            leaf._model = leaf._model or leaf.open_model(download, progress)

    @property
    def structures(self) -> dict[str, int]:
        """What it draws, with each structure's value in a label map."""
        return output_values([label for leaf in self.leaves for label in leaf.card.labels], self.target)

    @property
    def identities(self) -> list[dict[str, str]]:
        """The name, checksum and measured performance of each model, which travel with every result."""
        return [self.model.card.identity]

    @property
    def device(self) -> str:
        return most_telling([leaf.model.placement.description for leaf in self.leaves])


class Mapper(Pipeline):
    """It gives maps or scores, and draws no masks."""

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        return prediction
