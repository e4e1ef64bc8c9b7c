"""An nnU-Net with other layers or preprocessing than the usual, run by nnU-Net's own predictor."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import needs_extra
from ...core.progress import Progress
from ...imaging.segments import Mask
from ...imaging.volume import AxialView
from ...models.meanings import meanings
from ..base import Request
from ..others import OthersPipeline, load_once
from ..prediction import Prediction
from .own import network_grid, notes_on_axes, scans_on


class TorchNnunet(OthersPipeline):
    """nnU-Net's own predictor decides, so its probabilities are 0 or 1 here."""

    has_threshold = False

    @property
    def extra(self) -> str:
        return "nnunet"

    def open_model(self, download: bool, progress: Progress) -> Any:
        with needs_extra(self.extra, self.card.name):
            from ...networks.nnunet import NnunetModel

            paths = [Path(path) for path in self.card.preprocessing["checkpoints"]]
            return load_once(self.card, paths, lambda: NnunetModel(self.card))

    def predict(self, request: Request) -> Prediction:
        card = self.card
        to_ras = card.preprocessing["to_ras"]
        grid = network_grid(request, to_ras)
        channels = np.stack([scan.array for scan in scans_on(grid, request)], dtype=np.float32)
        request.progress(0.0, f"Running {card.name}")
        answer = AxialView(grid).apply(self.model.labels(channels, grid.spacing.tolist()))
        meant = np.array(meanings(card.labels, self.target))
        masks = {name: Mask.of((meant == name)[answer]) for name in self.structures}
        if not any(mask.count for mask in masks.values()):
            return self.nothing_found(request.scan.grid)
        return Prediction.certain(request.scan.grid, masks).noting(*self.notes, *notes_on_axes(request, to_ras))

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        return replace(prediction, masks={name: votes > 0.5 for name, votes in prediction.probabilities.items()})
