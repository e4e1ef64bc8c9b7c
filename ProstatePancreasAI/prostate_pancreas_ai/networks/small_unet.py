"""A small U-Net for slices."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from .slice_unet import convolution

_RARE = -4.0


def _block(channels_in: int, channels_out: int) -> nn.Sequential:
    return nn.Sequential(convolution(channels_in, channels_out), convolution(channels_out, channels_out))


class SmallUnet(nn.Module):
    def __init__(self, channels: int, widths: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(_block, (channels, *widths), widths))
        self.up = nn.ModuleList(
            convolution(widths[level] + widths[level + 1], widths[level]) for level in reversed(range(len(widths) - 1))
        )
        self.head = nn.Conv2d(widths[0], outputs, 1)

    def forward(self, slices: Tensor) -> Tensor:
        features = slices.contiguous(memory_format=torch.channels_last)
        skipped = list[Tensor]()
        for block in self.down:
            features = block(functional.max_pool2d(features, 2) if skipped else features)
            skipped.append(features)
        for block, skip in zip(self.up, skipped[-2::-1], strict=True):
            features = block(torch.cat([functional.interpolate(features, scale_factor=2.0), skip], 1))
        return self.head(features).float()


class LesionUnet(SmallUnet):
    """Gives each pixel its log odds of lying in a lesion."""

    def __init__(self, channels: int, widths: Sequence[int]) -> None:
        super().__init__(channels, widths, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, _RARE)
