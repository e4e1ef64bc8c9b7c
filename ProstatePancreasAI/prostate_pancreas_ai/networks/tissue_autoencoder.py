"""A physics-informed autoencoder: a dense encoder with bounded outputs, and the signal equation as its decoder."""

import torch
from torch import Tensor, nn

from ..models.tissue_ranges import HIGH, LOW, PUBLISHED_PROTOCOL

_WIDTH = 128


class TissueAutoencoder(nn.Module):
    """Maps signals to the nine parameters."""

    low: Tensor
    span: Tensor
    protocol: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name, values in {"low": LOW, "span": HIGH - LOW, "protocol": PUBLISHED_PROTOCOL}.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))
        sizes = (len(PUBLISHED_PROTOCOL), _WIDTH, _WIDTH, _WIDTH)
        hidden = [layer for size in sizes[:-1] for layer in (nn.Linear(size, _WIDTH), nn.LeakyReLU())]
        self.encoder = nn.Sequential(*hidden, nn.Linear(_WIDTH, 9))

    def forward(self, signals: Tensor) -> Tensor:
        # Half precision is coarser than the noise that this has to see through.
        with torch.autocast(signals.device.type, enabled=False):
            raw = self.encoder(4 * signals - 1.5)
        return torch.cat([raw[:, :3].softmax(1), self.low + self.span * raw[:, 3:].sigmoid()], 1)

    def decode(self, parameters: Tensor) -> Tensor:
        fractions, diffusivity, t2 = parameters[:, None].split(3, 2)
        return (fractions * torch.exp(-self.protocol[:, :1] / 1000 * diffusivity - self.protocol[:, 1:] / t2)).sum(2)
