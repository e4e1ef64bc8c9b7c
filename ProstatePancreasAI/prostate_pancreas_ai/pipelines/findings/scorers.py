"""From patches to calibrated probabilities, for any model that a card describes."""

from collections.abc import Sequence
from copy import copy
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from ...core.errors import InputError, needs_extra
from ...core.files import PathLike
from ...core.progress import Progress
from ...imaging.resample import resize
from ...migrations.findings import EARLIER_EXTRACTORS
from ...models.device import most_telling, wanted_device
from ...models.hub import BACKBONES
from ...models.runner import Model
from ..base import Pipeline
from ..registry import open_for
from .features import EXTRACTORS
from .patches import Patch, Settings, enhanced
from .views import views

PIPELINE = "patch-features"
TUNED_WEIGHTS = "backbone.safetensors"


@lru_cache(maxsize=2)
def _backbone(name: str, pixels: int, tuned: Path | None, device: str) -> Any:
    folder = BACKBONES[name].folder()
    with needs_extra("torch", BACKBONES[name].name):
        from ...networks.backbones import Backbone
    return Backbone(folder, pixels, tuned)


def feature_table(patches: list[Patch], settings: Settings, tuned: Path | None = None) -> tuple[np.ndarray, list[str]]:
    """A row for each patch, and the columns' names."""
    if settings.features in BACKBONES:
        seen = [view for patch in patches for view in views(patch, settings)]
        values = _backbone(settings.features, settings.pixels, tuned, wanted_device()).features(seen)
        values = values.reshape(len(patches), -1, values.shape[1]).mean(1)
        return values, [f"{settings.features}_{index}" for index in range(values.shape[1])]
    extract = (EXTRACTORS | EARLIER_EXTRACTORS).get(settings.features)
    if extract is None:
        raise InputError(f"This release has no features named {settings.features!r}. Update ProstatePancreasAI.")
    rows = [extract(enhanced(patch, settings.enhance)) for patch in patches]
    return np.array([list(row.values()) for row in rows], np.float32), list(rows[0])


class PatchScorer(Pipeline):
    """One model, or the mean of several. They are averaged patch by patch, so that a map can explain the mean."""

    members: Sequence["PatchScorer"] = ()

    @property
    def settings(self) -> Settings:
        return self.card.settings(Settings)

    def averaging(self, members: Sequence[Pipeline]) -> "PatchScorer":
        joined = copy(self)
        joined.members = [member for member in members if isinstance(member, PatchScorer)]
        if len(joined.members) < len(members):
            raise InputError(f"The ensemble {self.card.name} lists a model that does not score findings.")
        return joined

    @property
    def leaves(self) -> list[Any]:
        return [leaf for member in self.members for leaf in member.leaves] or [self]

    @property
    def extra(self) -> str:
        return "torch" if any(leaf.settings.features in BACKBONES for leaf in self.leaves) else ""

    def open_model(self, download: bool, progress: Progress) -> Model:
        if backbone := BACKBONES.get(self.settings.features):
            backbone.folder(download=download, progress=progress)
        return super().open_model(download, progress)

    @property
    def identities(self) -> list[dict[str, str]]:
        return [self.card.identity]

    @property
    def _tuned(self) -> Path | None:
        return self.folder / TUNED_WEIGHTS if self.folder and (self.folder / TUNED_WEIGHTS).exists() else None

    @property
    def device(self) -> str:
        if self.members:
            return most_telling([member.device for member in self.members])
        if self.settings.features in BACKBONES:
            backbone = _backbone(self.settings.features, self.settings.pixels, self._tuned, wanted_device())
            return backbone.placement.description
        return super().device

    def features(self, patches: list[Patch]) -> tuple[np.ndarray, list[str]]:
        return feature_table(patches, self.settings, self._tuned)

    def probabilities(self, patches: list[Patch]) -> np.ndarray:
        if self.members:
            return np.mean([member.probabilities(patches) for member in self.members], 0)
        return expit(self._log_odds(patches))

    def pooled_probability(self, patches: list[Patch]) -> float:
        """One probability for several slices of a gland."""
        if self.members:
            return float(np.mean([member.pooled_probability(patches) for member in self.members]))
        return float(expit(self.settings.pooled(self._log_odds(patches))))

    def _log_odds(self, patches: list[Patch]) -> np.ndarray:
        slope, offset = self.settings.calibration
        answer = self.model.run(self.features(patches)[0])[-1]
        return slope * answer.reshape(len(patches), -1)[:, -1].astype(float) + offset

    def occlusion(self, patch: Patch, cells: int = 4) -> np.ndarray:
        """How far the probability falls when each part of the patch is replaced by the patch's rim."""

        def hide(cover: np.ndarray, picture: np.ndarray) -> np.ndarray:
            rim = np.median(np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]]))
            return np.where(resize(cover, picture.shape) > 0.5, rim, picture)

        hidden = [patch.changed(partial(hide, cover)) for cover in np.eye(cells**2).reshape(-1, cells, cells)]
        scores = self.probabilities([patch, *hidden])
        return (scores[0] - scores[1:]).clip(0).reshape(cells, cells)


def open_scorer(model: PathLike) -> PatchScorer:
    pipeline = open_for("classification", model, "prostate")
    if not isinstance(pipeline, PatchScorer):
        card = pipeline.card
        raise InputError(f"{card.name} ({card.description}) does not score findings. See: ppai models")
    return pipeline
