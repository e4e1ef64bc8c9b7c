"""HBR-Net-18's second stage: a learned upsampling of small patches, then a ResNet-18."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from .slice_unet import convolution, resnet_stage

PUBLISHED_WIDTH = 64


class HbrNet(nn.Module):
    """Maps (patches, slices, channels, 11, 11) to one logit each."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, mean: Tensor, deviation: Tensor, slices: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", mean.view(-1, 1, 1))
        self.register_buffer("deviation", deviation.view(-1, 1, 1))
        # 11 pixels become 32.
        self.upsample = nn.Sequential(
            convolution(slices * len(mean), 32), nn.ConvTranspose2d(32, width, 4, 3, 1), nn.ReLU()
        )
        self.stem = nn.Sequential(
            nn.Conv2d(width, width, 3, 2, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        )
        widths = [width * factor for factor in (1, 1, 2, 4, 8)]
        self.stages = nn.Sequential(*(resnet_stage(*pair) for pair in pairwise(widths)))
        for name, weight in self.stages.named_parameters():
            if name.endswith("bn2.weight"):
                nn.init.zeros_(weight)
        self.head = nn.Linear(widths[-1], 1)

    def forward(self, patches: Tensor) -> Tensor:
        stacked = ((patches - self.mean) / self.deviation).flatten(1, 2).contiguous(memory_format=torch.channels_last)
        return self.head(self.stages(self.stem(self.upsample(stacked))).mean((2, 3)))[:, 0].float()


def focal_loss(logits: Tensor, labels: Tensor, gamma: float = 2.0) -> Tensor:
    error = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    return ((1 - torch.exp(-error)) ** gamma * error).mean()
