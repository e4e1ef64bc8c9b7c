"""What a backbone's frozen blocks make of each picture, kept so that no fold or step computes it again."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ....networks.backbones import Backbone
from ....networks.devices import fast_precision
from ....pipelines.findings.patches import Patch, Settings
from ....pipelines.findings.views import shown, views
from .learning import augmentation_seeds, augmented
from .samples import Sample

Picture = tuple[Patch, int | None]
"""A patch with the seed of its augmentation, or with None for the views that a user's patch gets."""
_MOST_BYTES = 3 * 2**30


def for_training(sample: Sample, copies: int) -> list[Picture]:
    """All slices of a copy share one augmentation."""
    return [(patch, seed) for seed in (None, *augmentation_seeds(sample, copies)) for patch in sample.patches]


class TokenStore:
    def __init__(self, backbone: Backbone, settings: Settings, deepest: int) -> None:
        self.backbone = backbone
        self.settings = settings
        self._deepest = deepest
        self._kept: dict[tuple[Picture, int], Tensor] = {}
        self._bytes = 0

    def __deepcopy__(self, memo: dict[int, object]) -> "TokenStore":
        """Copies of a network share their store."""
        return self

    def placed(self, pictures: Sequence[Picture], depth: int) -> list[Tensor]:
        """`tokens`, on whichever device works."""
        return self.backbone.placement.run(lambda device: self.tokens(pictures, depth, device))

    def _views(self, picture: Picture) -> list[Patch]:
        patch, seed = picture
        if seed is None:
            return views(patch, self.settings)
        return [shown(augmented(patch, seed, vertical_flips=True), self.settings)]

    def _computed(self, pictures: Sequence[Picture], depth: int, device: str) -> list[Tensor]:
        backbone = self.backbone.to(device)
        if depth < self._deepest:
            earlier = self.tokens(pictures, self._deepest, device)
            runs = [backbone.advanced(torch.cat(earlier).to(device).float(), self._deepest, depth)]
            counts = [len(views) for views in earlier]
        else:
            seen = [self._views(picture) for picture in pictures]
            every = [view for own in seen for view in own]
            runs = [backbone.tokens(run, depth) for run in backbone.in_runs(every, device)]
            counts = [*map(len, seen)]
        return [tokens.to("cpu", torch.bfloat16) for tokens in torch.cat(runs).split(counts)]

    def tokens(self, pictures: Sequence[Picture], depth: int, device: str) -> list[Tensor]:
        """For each picture, (views, tokens, width) as they enter the last `depth` blocks. At 0, the features."""
        found = {picture: self._kept[picture, depth] for picture in pictures if (picture, depth) in self._kept}
        if new := [picture for picture in dict.fromkeys(pictures) if picture not in found]:
            with torch.no_grad(), fast_precision(device):
                found.update(zip(new, self._computed(new, depth, device), strict=True))
        for picture in new:
            # Past the last block, only what the head needs is kept, so the frozen features always fit.
            found[picture] = found[picture] if depth else self.backbone.summary(found[picture].to(device)).cpu()
            if not depth or self._bytes < _MOST_BYTES:
                self._kept[picture, depth] = found[picture]
                self._bytes += found[picture].nbytes
        return [found[picture] for picture in pictures]
