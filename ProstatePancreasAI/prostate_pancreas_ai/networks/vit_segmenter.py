"""The 3D ViT segmenter of the segmentation-guided ViT paper."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from .meita import transformer

PATCH = (8, 16, 16)
_WIDTH = 192


def _up(channels_in: int, channels_out: int, factor: tuple[int, int, int]) -> nn.Sequential:
    return nn.Sequential(
        nn.ConvTranspose3d(channels_in, channels_out, factor, factor), nn.GroupNorm(4, channels_out), nn.GELU()
    )


def _convolution(channels_in: int, channels_out: int, stride: tuple[int, int, int] = (1, 1, 1)) -> nn.Sequential:
    return nn.Sequential(nn.Conv3d(channels_in, channels_out, 3, stride, 1), nn.GroupNorm(4, channels_out), nn.GELU())


class _PlainDecoder(nn.Sequential):
    """The paper's: it sees the tokens alone."""

    def __init__(self) -> None:
        super().__init__(
            _up(_WIDTH, 48, (2, 2, 2)),
            nn.Conv3d(48, 32, 3, padding=1),
            nn.GELU(),
            _up(32, 16, (2, 2, 2)),
            nn.Conv3d(16, 16, 3, padding=1),
            nn.GELU(),
            nn.ConvTranspose3d(16, 1, (2, 2, 2), (2, 2, 2)),
        )

    def forward(self, cells: Tensor, volumes: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(cells)


class _SkipDecoder(nn.Module):
    """Each stage also sees the picture at its own scale, since one token cannot say where an edge runs."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                _convolution(channels, 16, (1, 2, 2)),
                nn.Sequential(_convolution(16, 32, (2, 2, 2)), _convolution(32, 32)),
                nn.Sequential(_convolution(32, 48, (2, 2, 2)), _convolution(48, 48)),
            ]
        )
        self.up = nn.ModuleList(_up(wide, narrow, (2, 2, 2)) for wide, narrow in ((_WIDTH, 48), (48, 32), (32, 16)))
        self.merge = nn.ModuleList(_convolution(width, width) for width in (48, 32, 16))
        self.head = nn.Conv3d(16, 1, 1)

    def forward(self, cells: Tensor, volumes: Tensor) -> Tensor:
        skips = [volumes]
        for stage in self.down:
            skips.append(stage(skips[-1]))
        for up, merge in zip(self.up, self.merge, strict=True):
            cells = merge(up(cells) + skips.pop())
        return self.head(cells)


class VitSegmenter(nn.Module):
    """Maps (volumes, channels, *grid) to the gland's logits, (volumes, *grid)."""

    def __init__(self, channels: int, grid: list[int], skips: bool) -> None:
        super().__init__()
        self.cells = [size // patch for size, patch in zip(grid, PATCH, strict=True)]
        self.embed = nn.Conv3d(channels, _WIDTH, PATCH, PATCH)
        self.positions = nn.Parameter(0.2 * torch.randn(math.prod(self.cells), _WIDTH))
        self.transformer = nn.Sequential(transformer(_WIDTH, 6, 12, 4, 0.0), nn.LayerNorm(_WIDTH))
        self.decoder = _SkipDecoder(channels) if skips else _PlainDecoder()

    def forward(self, volumes: Tensor) -> Tensor:
        tokens = self.transformer(self.embed(2 * volumes - 0.5).flatten(2).transpose(1, 2) + self.positions)
        logits = self.decoder(tokens.transpose(1, 2).reshape(-1, _WIDTH, *self.cells), volumes)
        return functional.interpolate(logits[:, 0].float().contiguous(), scale_factor=2, mode="bilinear") - 3
