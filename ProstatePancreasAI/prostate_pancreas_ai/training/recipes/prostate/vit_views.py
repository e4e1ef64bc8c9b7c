"""What the 3D ViT learns from: the whole volume with its paper's augmentation, or windows around the gland."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ....imaging.intensity import standardise
from ....imaging.resample import Lattice, resize
from ....imaging.volume import Volume, bounding_box, whole_box
from ....pipelines.prostate_vit import WIDE_WINDOW_MM, Settings, network_input, on_first_grid, window_mm
from ... import augment

_PIXEL_MM = 1.0
_WIDE_SHARE = 0.25


def _papers_contrast(random: Generator, image: Tensor) -> Tensor:
    """For values of about 0 to 1."""
    if random.random() < 0.2:
        image = image ** augment.log_uniform(random, 0.5, 2)
    if random.random() < 0.2:
        image = torch.sigmoid(random.uniform(5, 10) * (image - 0.4))
    return image


class WholeViews:
    """Calling it gives the channels, and the gland as the last."""

    def __init__(self, scans: Sequence[Volume], gland: np.ndarray, settings: Settings) -> None:
        channels, box = network_input(scans, settings)
        self._example = torch.from_numpy(np.concatenate([channels, resize(gland[box], channels.shape[1:])[None]]))

    def __call__(self, random: Generator, augmented: bool) -> Tensor:
        if not augmented:
            return self._example
        depth, *shape = self._example.shape[1:]
        offsets = augment.warp(random, (shape[0], shape[1]), 15, 2.0, mirror=True) * random.uniform(0.8, 1.1)
        offsets[0] += random.uniform(-0.08, 0.08) * offsets[1]
        centre = (np.array(shape) - 1) / 2 + random.normal(0, 0.03 * shape[0], 2)
        slices = np.clip(np.arange(depth) + round(random.normal(0, 0.05 * depth)), 0, depth - 1)
        moved = augment.sample(self._example[:, slices].flatten(0, 1), offsets + torch.tensor(centre).view(2, 1, 1))
        image, gland = moved.view(self._example.shape).split(len(self._example) - 1)
        image = _papers_contrast(random, image)
        return torch.cat([(image - image.mean()) * random.uniform(0.8, 1.2) + image.mean(), gland > 0.5])


def _other_scanner(random: Generator, image: Tensor, offsets_mm: Tensor) -> Tensor:
    shape = tuple(image.shape[1:])
    image = image / image[::3, ::3, ::3].quantile(0.97).clamp_min(1e-6)
    if random.random() < 0.6:
        image = augment.bend_contrast(random, image, 0.3)
    field = random.uniform(0, 0.25) * augment.smooth_noise(random, 1, 3, shape)
    if random.random() < 0.2:
        # An endorectal coil's signal rises towards the back.
        field = field + random.uniform(0, 1.2) * torch.tanh(offsets_mm[0] / 30)
    image = augment.change_sharpness(random, _papers_contrast(random, image) * field.exp(), 0.9)
    return augment.add_noise(random, image, 0.06).abs()


class WindowViews:
    """The same for windows: most are fitted to the gland as loosely as an outline would fit them, and some are wide."""

    def __init__(self, scans: Sequence[Volume], gland: np.ndarray, settings: Settings) -> None:
        grid = scans[0].grid
        self._shape = settings.grid
        shape = (grid.shape[0], *(max(round(size), 1) for size in (grid.spacing * grid.shape / _PIXEL_MM)[1:]))
        sequences = [sequence.clip(0) for sequence in on_first_grid(scans)]
        self._layers = torch.from_numpy(np.stack([resize(layer, shape) for layer in (*sequences, gland)], 1))
        self._spacing = grid.spacing * grid.shape / shape
        box = bounding_box(self._layers[:, -1].numpy() > 0.5) or whole_box(shape)
        self._centre, self._size = Lattice(np.zeros(3), np.ones(3), shape).extent(box)

    def _place(self, random: Generator, augmented: bool) -> tuple[np.ndarray, np.ndarray]:
        """The centre in voxels, and the size in millimetres."""
        is_wide = random.random() < _WIDE_SHARE
        size = WIDE_WINDOW_MM if is_wide else window_mm(self._size * self._spacing)
        if not augmented:
            return (np.array(self._layers[:, 0].shape) - 1) / 2 if is_wide else self._centre, size
        shift_mm = random.normal(0, size * (0.11 if is_wide else 0.06))
        return self._centre + shift_mm / self._spacing, size * np.exp(random.normal(0, 0.13, 2)[[0, 1, 1]])

    def __call__(self, random: Generator, augmented: bool) -> Tensor:
        centre, size_mm = self._place(random, augmented)
        depth, rows, columns = self._shape
        step_mm = size_mm / self._shape
        shape = (rows, columns)
        offsets = augment.warp(random, shape, 20, 2.0, True, 1.25) if augmented else augment.from_centre(shape)
        offsets_mm = offsets * torch.tensor(step_mm[1:], dtype=torch.float32).view(2, 1, 1)
        positions = offsets_mm / torch.tensor(self._spacing[1:]).view(2, 1, 1) + torch.tensor(centre[1:]).view(2, 1, 1)
        in_plane = augment.sample(self._layers.flatten(0, 1), positions).view(len(self._layers), -1)
        levels = Lattice.around(centre[:1], step_mm[:1] / self._spacing[0], (depth,)).along(in_plane.numpy(), 0)
        *channels, gland = torch.from_numpy(levels).reshape(depth, -1, rows, columns).unbind(1)
        if augmented:
            channels = [_other_scanner(random, channel, offsets_mm) * (channel > 0) for channel in channels]
        return torch.stack([*(torch.from_numpy(standardise(channel.numpy())) for channel in channels), gland])
