"""MEITA: convolution blocks, a transformer over their tokens, attention pooling and a dense head."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .slice_unet import ResNetEncoder

FEATURES = 128
HIDDEN = 32


def transformer(width: int, heads: int, layers: int, ratio: int, dropout: float) -> nn.Sequential:
    """Pre-norm layers with GELU."""
    return nn.Sequential(
        *(
            nn.TransformerEncoderLayer(width, heads, ratio * width, dropout, "gelu", batch_first=True, norm_first=True)
            for _ in range(layers)
        )
    )


class Meita(nn.Module):
    """Maps (windows, channels, size, size) to two logits and an attention map of size / 8."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, mean: Tensor, deviation: Tensor, size: int, layers: int, pretrained: bool) -> None:
        super().__init__()
        self.register_buffer("mean", mean.view(1, -1, 1, 1))
        self.register_buffer("deviation", deviation.view(1, -1, 1, 1))
        # The pretrained blocks expect a picture, so they start on density and learn to mix in the rest.
        self.mix = nn.Conv2d(len(mean), 3, 1, bias=False)
        with torch.no_grad():
            self.mix.weight.normal_(0, 0.05)[:, 0] = 1
        self.encoder = ResNetEncoder()
        if pretrained:
            self.encoder.load_pretrained()
        del self.encoder.layer3
        self.side = size // 8
        self.positions = nn.Parameter(0.1 * torch.randn(self.side**2, FEATURES))
        self.transformer = transformer(FEATURES, 4, layers, 2, 0.0)
        self.norm = nn.LayerNorm(FEATURES)
        self.attend = nn.Linear(FEATURES, 1)
        self.dropout = nn.Dropout(0.2)
        self.dense = nn.Linear(FEATURES, HIDDEN)
        self.head = nn.Linear(HIDDEN, 2)

    def tokens(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The feature maps as (windows, tokens, features), and each token's weight."""
        half = self.encoder.stem(self.mix((windows - self.mean) / self.deviation))
        maps = self.encoder.layer2(self.encoder.layer1(functional.max_pool2d(half, 3, 2, 1)))
        tokens = self.norm(self.transformer(maps.flatten(2).transpose(1, 2) + self.positions))
        return tokens, self.attend(tokens).softmax(1)

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        tokens, weights = self.tokens(windows)
        hidden = self.dense(self.dropout((tokens * weights).sum(1))).relu()
        return self.head(hidden).float(), weights.reshape(-1, self.side, self.side)
