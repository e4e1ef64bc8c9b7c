"""From patches to calibrated probabilities, for any model that a card describes."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from ...core.errors import InputError, needs_extra
from ...core.files import PathLike
from ...imaging.resample import resize
from ...models.catalogue import find_model, members
from ...models.device import most_telling, wanted_device
from ...models.hub import BACKBONES
from ...models.runner import load_model
from .features import EXTRACTORS
from .patches import Patch, Settings, enhanced

PIPELINE = "patch-features"
TUNED_WEIGHTS = "backbone.safetensors"


@lru_cache(maxsize=2)
def _backbone(name: str, tuned: Path | None, download: bool, device: str) -> Any:
    folder = BACKBONES[name].folder(download=download)
    with needs_extra("torch", BACKBONES[name].name):
        from ...networks.backbones import Backbone
    return Backbone(folder, tuned)


def feature_table(
    patches: list[Patch], settings: Settings, tuned: Path | None = None, download: bool = False
) -> tuple[np.ndarray, list[str]]:
    """A row for each patch, and the columns' names."""
    prepared = [enhanced(patch, settings.enhance) for patch in patches]
    if settings.features in BACKBONES:
        values = _backbone(settings.features, tuned, download, wanted_device()).features(prepared)
        return values, [f"{settings.features}_{index}" for index in range(values.shape[1])]
    if settings.features not in EXTRACTORS:
        raise InputError(f"This release has no features named {settings.features!r}. Update ProstatePancreasAI.")
    rows = [EXTRACTORS[settings.features](patch) for patch in prepared]
    return np.array([list(row.values()) for row in rows], np.float32), list(rows[0])


class Scorer:
    """One model, or the mean of several."""

    def __init__(self, model: PathLike, download: bool = False) -> None:
        entry = find_model(model)
        self.folder, self.card, self._download = entry.folder, entry.card, download
        if self.card.pipeline != PIPELINE:
            raise InputError(f"{self.card.name} ({self.card.description}) does not score findings. See: ppai models")
        self.settings = self.card.settings(Settings)
        self.members = [Scorer(one.folder, download) for one in members(entry)]

    @property
    def _tuned(self) -> Path | None:
        return path if (path := self.folder / TUNED_WEIGHTS).exists() else None

    @property
    def device(self) -> str:
        if self.members:
            return most_telling([member.device for member in self.members])
        if self.settings.features in BACKBONES:
            return _backbone(self.settings.features, self._tuned, self._download, wanted_device()).placement.description
        return load_model(self.folder).placement.description

    def features(self, patches: list[Patch]) -> tuple[np.ndarray, list[str]]:
        return feature_table(patches, self.settings, self._tuned, self._download)

    def probabilities(self, patches: list[Patch]) -> np.ndarray:
        if self.members:
            return np.mean([member.probabilities(patches) for member in self.members], 0)
        return expit(self._log_odds(patches))

    def pooled_probability(self, patches: list[Patch]) -> float:
        """One probability for several slices of a gland."""
        if self.members:
            return float(np.mean([member.pooled_probability(patches) for member in self.members]))
        return float(expit(self._log_odds(patches).mean()))

    def _log_odds(self, patches: list[Patch]) -> np.ndarray:
        slope, offset = self.settings.calibration
        answer = load_model(self.folder).run(self.features(patches)[0])[-1]
        return slope * answer.reshape(len(patches), -1)[:, -1].astype(float) + offset

    def occlusion(self, patch: Patch, cells: int = 4) -> np.ndarray:
        """How far the probability falls when each part of the patch is replaced by the patch's rim."""

        def hide(cover: np.ndarray, picture: np.ndarray) -> np.ndarray:
            rim = np.median(np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]]))
            return np.where(resize(cover, picture.shape) > 0.5, rim, picture)

        hidden = [patch.changed(partial(hide, cover)) for cover in np.eye(cells**2).reshape(-1, cells, cells)]
        scores = self.probabilities([patch, *hidden])
        return (scores[0] - scores[1:]).clip(0).reshape(cells, cells)
