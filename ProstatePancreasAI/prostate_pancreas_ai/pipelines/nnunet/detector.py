"""A published nnU-Net that also draws a tumor and scores the scan, as PANORAMA's baseline does."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.special import softmax

from ...anatomy.targets import structure_key
from ...core.progress import Progress
from ...imaging.reading import read_volume
from ...imaging.segments import Mask
from ...imaging.volume import Box, to_axial
from ...models.meanings import channel_groups
from ..base import Request
from ..lesions.relative import strongest_candidate
from ..prediction import Prediction
from .own import in_axial_order, strongest
from .published import PublishedNnunet

_GLAND = ("pancreas", "tumor", "pancreatic_duct")
_AROUND_GLAND_VOXELS = 5


class NnunetDetector(PublishedNnunet):
    def _within(self, request: Request, box: Box) -> Prediction:
        axial = request.scan.grid
        keys = [structure_key(label) for label in self.card.labels]
        near = self._grouped(self._cropped(request, box), [[at] for at in range(len(keys))], request.progress)
        if near is None:
            return self.nothing_found(axial)
        logits, grid = near
        prediction = self._prediction((strongest(logits, channel_groups(self.card.labels, self.target)), grid), axial)
        planes = np.stack([logits.argmax(0), softmax(logits, 0)[keys.index("tumor")]], dtype=np.float32)
        (likeliest, tumor), place = in_axial_order(planes, grid, axial)
        gland = np.isin(likeliest, [keys.index(key) for key in _GLAND])
        found = strongest_candidate(tumor * ndimage.maximum_filter(gland, _AROUND_GLAND_VOXELS), axial.region(place))
        beside = [key for key in map(structure_key, self.settings.beside) if key not in self.structures]
        return replace(
            prediction,
            score=found.score if found else 0.0,
            score_threshold=self.threshold(request),
            lesions=(found,) if found else (),
            beside={key: Mask.of(likeliest == keys.index(key), place) for key in beside},
        )

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        decided = super().decide(prediction, request)
        masks = decided.masks
        if not request.candidate or not prediction.lesions or masks["tumor"].any():
            return decided
        candidate = prediction.lesions[0].mask.on(prediction.region)
        masks = {name: mask & ~candidate for name, mask in masks.items()} | {"tumor": candidate}
        return replace(decided, masks=masks).noting("The tumor is only the likeliest candidate.")

    def reference_figure(self, case: list[Path], progress: Progress) -> float:
        """The score, within the publisher's own crop."""
        request = Request([to_axial(read_volume(case[0], "any"))], progress=progress)
        return self._within(request, self._their_crop(request)).score or 0.0
