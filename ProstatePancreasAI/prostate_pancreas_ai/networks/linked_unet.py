"""A slice U-Net that takes lone slices and runs of neighbouring slices in one batch."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .slice_unet import ResNetEncoder, UpStage


class NeighbourMixer(nn.Module):
    """Adds how the slices below and above differ from this one, so that a lone slice passes unchanged."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.across = nn.Conv2d(2 * channels, channels, 1, bias=False)
        nn.init.zeros_(self.across.weight)

    def forward(self, features: Tensor, linked: Tensor) -> Tensor:
        rise = (features - torch.cat([features[:1], features[:-1]])) * linked.to(features.dtype)
        next_rise = torch.cat([rise[1:], rise[:1]])
        return features + self.across(torch.cat([rise, next_rise], 1))


class LinkedUNet(nn.Module):
    """Maps (slices, 2, height, width) to logits (slices, 2, height, width). Height and width are multiples of 16.

    The first channel is the picture. The second is 1 where the slice lies directly above the one before it, else 0.
    """

    def __init__(self) -> None:
        super().__init__()
        self.encoder = ResNetEncoder()
        # The first filters are edge detectors already, and training them would take a fifth of the time.
        self.encoder.conv1.requires_grad_(False)
        self.encoder.bn1.requires_grad_(False)
        self.mixers = nn.ModuleList(NeighbourMixer(channels) for channels in (128, 256, 96))
        self.up = nn.ModuleList([UpStage(256, 128, 96), UpStage(96, 64, 48), UpStage(48, 64, 16)])
        self.head = nn.Conv2d(16, 2, 1)

    def forward(self, slices: Tensor) -> Tensor:
        linked = slices[:, 1:, :1, :1]
        half = self.encoder.stem(slices[:, :1].expand(-1, 3, -1, -1))
        quarter = self.encoder.layer1(functional.max_pool2d(half, 3, 2, 1))
        eighth = self.mixers[0](self.encoder.layer2(quarter), linked)
        sixteenth = self.mixers[1](self.encoder.layer3(eighth), linked)
        features = self.mixers[2](self.up[0](sixteenth, eighth), linked)
        features = self.up[2](self.up[1](features, quarter), half)
        return functional.interpolate(self.head(features).float().contiguous(), scale_factor=2, mode="bilinear")
