"""A 3D U-Net that a CPU can train: it works at half the input's resolution, and answers for eight voxels at once."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional


def _layer(inputs: int, outputs: int, kernel: tuple[int, int, int] = (3, 3, 3), stride: int = 1) -> nn.Sequential:
    padding = tuple((size - 1) // 2 for size in kernel)
    return nn.Sequential(nn.Conv3d(inputs, outputs, kernel, stride, padding, bias=False), nn.BatchNorm3d(outputs))


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = _layer(width, width)
        self.second = _layer(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return (features + self.second(self.first(features).relu_())).relu_()


class Up(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.narrow = _layer(inputs, outputs, (1, 1, 1))
        self.mix = _layer(outputs, outputs)

    def forward(self, deep: Tensor, skipped: Tensor) -> Tensor:
        joined = skipped + functional.interpolate(self.narrow(deep), scale_factor=2.0)
        return (joined + self.mix(joined.relu())).relu_()


class UNet3d(nn.Module):
    """Each side of the input is a multiple of 8.

    The logits come packed, as (batch, 2, 2, 2, classes, depth / 2, height / 2, width / 2). Unpacking them all is
    slow, and both the loss and the pipelines need only some.
    """

    def __init__(self, channels: int, classes: int, widths: Sequence[int] = (32, 64, 128)) -> None:
        super().__init__()
        fine, middle, deep = widths
        self.classes = classes
        self.stem = nn.Sequential(
            _layer(channels, fine, (4, 4, 4), 2), nn.ReLU(True), _layer(fine, fine, (1, 3, 3)), nn.ReLU(True)
        )
        self.middle = nn.Sequential(_layer(fine, middle, stride=2), nn.ReLU(True), Residual(middle))
        self.deep = nn.Sequential(_layer(middle, deep, stride=2), nn.ReLU(True), Residual(deep), Residual(deep))
        self.up_middle = Up(deep, middle)
        self.up_fine = Up(middle, fine)
        self.head = nn.Conv3d(fine, 8 * classes, 1)

    def forward(self, image: Tensor) -> Tensor:
        fine = self.stem(image)
        middle = self.middle(fine)
        features = self.up_fine(self.up_middle(self.deep(middle), middle), fine)
        batch, _, depth, height, width = features.shape
        return self.head(features).view(batch, 2, 2, 2, self.classes, depth, height, width)
