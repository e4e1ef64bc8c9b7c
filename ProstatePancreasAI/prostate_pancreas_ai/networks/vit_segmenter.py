"""The 3D ViT segmenter of the segmentation-guided ViT paper."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from .meita import transformer

PATCH, _WIDTH = (8, 16, 16), 192


def _up(channels_in: int, channels_out: int, factor: tuple[int, int, int]) -> nn.Sequential:
    return nn.Sequential(
        nn.ConvTranspose3d(channels_in, channels_out, factor, factor), nn.GroupNorm(4, channels_out), nn.GELU()
    )


class VitSegmenter(nn.Module):
    """Maps (volumes, channels, *grid) to the gland's logits, (volumes, *grid)."""

    def __init__(self, channels: int, grid: list[int]) -> None:
        super().__init__()
        self.cells = [size // patch for size, patch in zip(grid, PATCH, strict=True)]
        self.embed = nn.Conv3d(channels, _WIDTH, PATCH, PATCH)
        self.positions = nn.Parameter(0.2 * torch.randn(math.prod(self.cells), _WIDTH))
        self.transformer = nn.Sequential(transformer(_WIDTH, 6, 12, 4, 0.0), nn.LayerNorm(_WIDTH))
        self.decoder = nn.Sequential(
            _up(_WIDTH, 48, (2, 2, 2)),
            nn.Conv3d(48, 32, 3, padding=1),
            nn.GELU(),
            _up(32, 16, (2, 2, 2)),
            nn.Conv3d(16, 16, 3, padding=1),
            nn.GELU(),
            nn.ConvTranspose3d(16, 1, (2, 2, 2), (2, 2, 2)),
        )

    def forward(self, volumes: Tensor) -> Tensor:
        tokens = self.transformer(self.embed(2 * volumes - 0.5).flatten(2).transpose(1, 2) + self.positions)
        logits = self.decoder(tokens.transpose(1, 2).reshape(-1, _WIDTH, *self.cells))[:, 0].float().contiguous()
        return functional.interpolate(logits, scale_factor=2, mode="bilinear") - 3
