"""Hand a scan to nnU-Net as its own reader would, and name what comes back."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..core.progress import Progress
from ..imaging.resample import resample
from ..imaging.segments import Mask
from ..imaging.volume import AxialView, turned_grid
from ..models.meanings import meanings
from .base import Request
from .others import OthersPipeline
from .prediction import Prediction


class Nnunet(OthersPipeline):
    """nnU-Net's own predictor decides, so its probabilities are 0 or 1 here."""

    has_threshold = False

    @property
    def extra(self) -> str:
        return "nnunet"

    def open_model(self, download: bool, progress: Progress) -> Any:
        def build() -> Any:
            from ..networks.nnunet import NnunetModel

            return NnunetModel(self.card)

        return self.load_once(self.folder, build)

    def predict(self, request: Request) -> Prediction:
        card = self.card
        axial = request.scan.grid
        to_ras = card.preprocessing["to_ras"]
        stored = request.stored or axial
        grid = turned_grid(axial, "SAR") if to_ras else stored
        channels = [
            resample(scan.with_array(scan.array.astype(np.float32, copy=False)), grid, nearest=scan is request.scan)
            for scan in request.scans
        ]
        request.progress(0.0, f"Running {card.name}")
        answer = AxialView(grid).apply(self.model.labels(np.stack(channels), grid.spacing.tolist()))
        meant = np.array(meanings(card.labels, self.target))
        masks = {name: Mask.of((meant == name)[answer]) for name in self.structures}
        if not any(mask.count for mask in masks.values()):
            return self.nothing_found(axial)
        prediction = Prediction.certain(axial, masks).noting(*self.notes)
        if to_ras or np.allclose(stored.affine, axial.affine):
            return prediction
        return prediction.noting(
            "This nnU-Net takes scans as their axes are stored. Check that its training scans were stored alike."
        )

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        return replace(prediction, masks={name: votes > 0.5 for name, votes in prediction.probabilities.items()})
