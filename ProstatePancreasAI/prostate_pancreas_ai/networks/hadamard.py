"""The probabilistic Hadamard U-Net. All that it can output is a smooth field, so it cannot invent or erase anatomy."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from .small_unet import SmallUnet

FIELD_PIXELS = 64
_LATENT = 2


def hadamard_matrix(size: int) -> Tensor:
    """Sylvester's construction, scaled so that the matrix is its own inverse."""
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix / math.sqrt(size)


def walsh_hadamard(images: Tensor, matrix: Tensor) -> Tensor:
    return matrix @ images @ matrix


class HadamardBlock(nn.Module):
    """Transform, learned scaling, learned soft threshold, and back."""

    matrix: Tensor

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.register_buffer("matrix", hadamard_matrix(size))
        sequency = (self.matrix.diff() != 0).sum(1)
        # Each channel starts as a low-pass filter of its own reach.
        reaches = torch.logspace(math.log10(2.5), math.log10(40), width).view(-1, 1, 1)
        self.scale = nn.Parameter(torch.exp(-(sequency[:, None] ** 2 + sequency**2) / reaches**2))
        self.threshold = nn.Parameter(torch.full((size, size), 0.01))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        scaled = walsh_hadamard(images, self.matrix) * self.scale
        limit = self.threshold.abs()
        kept = functional.relu(scaled - limit) - functional.relu(-scaled - limit)
        return walsh_hadamard(kept, self.matrix), kept


def _latent_encoder(channels: int) -> nn.Sequential:
    layers = [nn.Conv2d(channels, 16, 4, 4), nn.SiLU(), nn.Conv2d(16, 16, 4, 4), nn.SiLU(), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(16 * (FIELD_PIXELS // 16) ** 2, 2 * _LATENT))


class HadamardUNet(nn.Module):
    """Maps (slices, channels, size, size) to a coarse log field and its deviation.

    The field is linear in the latent of a conditional VAE, so its mean and deviation need no sampling.
    It is made of `waves` cosines along each axis. The published network has one channel, and no `pointwise` layers.
    `context` is the widths of a plain U-Net in front, which the published network lacks too. It tells tissues apart.
    """

    smoother: Tensor

    def __init__(
        self,
        size: int,
        waves: int = 12,
        channels: int = 2,
        pointwise: bool = True,
        width: int = 6,
        context: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.down = nn.Conv2d(channels, width, 4, 2, 1)
        self.context = SmallUnet(width, context, width) if context else None
        self.blocks = nn.ModuleList(HadamardBlock(size // 2, width) for _ in range(3))
        self.before = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, 16, 1), nn.SiLU(), nn.Conv2d(16, width, 1)) for _ in range(3 * pointwise)
        )
        self.after = nn.ModuleList(nn.Conv2d(width, width, 7, padding=3) for _ in range(3))
        self.up = nn.ConvTranspose2d(2 * width, 1 + _LATENT, 2, 2)
        self.prior = _latent_encoder(channels)
        self.posterior = _latent_encoder(1)

        def cosines(count: int) -> Tensor:
            return torch.cos(math.pi * (torch.arange(count)[:, None] + 0.5) / count * torch.arange(waves))

        self.register_buffer("smoother", cosines(FIELD_PIXELS) @ torch.linalg.pinv(cosines(size)))

    def parts(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The field with its change for each latent dimension, the prior's mean and log variance, and the sparsity."""
        first = features = self.down(inputs)
        if self.context:
            features = features + self.context(features)
        sparsity = []
        for index, (block, after) in enumerate(zip(self.blocks, self.after, strict=True)):
            filtered, kept = block(features + self.before[index](features) if self.before else features)
            features = features + after(filtered)
            sparsity.append(kept.abs().mean())
        fields = self.smoother @ self.up(torch.cat([features, first], 1)) @ self.smoother.T
        prior = self.prior(functional.avg_pool2d(inputs, self.smoother.shape[1] // FIELD_PIXELS))
        return fields.float(), prior.float().reshape(-1, 2, _LATENT), torch.stack(sparsity).mean()

    @staticmethod
    def field_at(fields: Tensor, latent: Tensor) -> Tensor:
        return fields[:, 0] + (fields[:, 1:] * latent[..., None, None]).sum(1)

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        fields, prior, sparsity = self.parts(inputs)
        if self.training:
            return fields, prior, sparsity
        return self.field_at(fields, prior[:, 0]), (fields[:, 1:].square() * prior[:, 1, :, None, None].exp()).sum(
            1
        ).sqrt()
