"""Any structures, with one 3D network: a view of the whole scan finds them, and closer ones outline them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..anatomy.structures import structure_of
from ..anatomy.targets import Target, target_with
from ..core.errors import InputError, NoConfidentResult
from ..imaging.channels import Channel, channels_of
from ..imaging.resample import Lattice
from ..imaging.segments import Mask, box_shape, enclosing_box, relative_box
from ..imaging.volume import Box, Grid, bounding_box, whole_box
from .base import Pipeline, Request
from .masks import components
from .prediction import Prediction
from .volumes import slab_probabilities

_FAINTEST = 0.1
"""Under this probability nothing has been found, and two pieces are apart."""
_MARGIN_VOXELS = np.array([8, 16, 16])
_ZOOMS = (0.93, 1.0, 1.08)
"""Test-time augmentation. Each also puts the network's lattice elsewhere."""
_UNUSUAL_FACTOR = 3


@dataclass(frozen=True)
class Settings:
    spacing_mm: list[float]
    patch: list[int]
    locate_scale: float
    """The voxels of the first view are this much larger."""
    hu_windows: list[list[float] | None]
    """For each channel. One that is no CT is standardised scan by scan."""
    mirror: bool
    """Left and right may change places."""
    most_pieces: dict[str, int]
    """A structure that is not listed may have any number."""
    usual_ml: dict[str, list[float]]


def _lattice(grid: Grid, centre: np.ndarray, size: np.ndarray, spacing_mm: np.ndarray) -> Lattice:
    """Over the part of a box that lies in the scan. The box is given in the scan's voxels."""
    low = np.maximum(centre - size / 2, -0.5)
    high = np.minimum(centre + size / 2, np.array(grid.shape) - 0.5)
    shape = np.ceil((high - low) * grid.spacing / spacing_mm - 0.01).clip(1)
    return Lattice.around((low + high) / 2, (high - low) / shape, tuple(map(int, shape)))


def strongest_pieces(probability: np.ndarray, most: int | None) -> np.ndarray:
    """The probability, without the weaker pieces beyond that number."""
    if most is None or (box := bounding_box(probability > _FAINTEST)) is None:
        return probability
    inner = probability[box]
    regions = components(inner > _FAINTEST)
    strength = np.bincount(regions[regions > 0], inner[regions > 0] ** 2)
    is_dropped = np.ones(len(strength), bool)
    is_dropped[[0, *np.argsort(-strength)[:most]]] = False
    kept = probability.copy()
    kept[box][is_dropped[regions]] = 0
    return kept


def _over(values: np.ndarray, own: Box, box: Box) -> np.ndarray:
    wider = np.zeros(box_shape(box), values.dtype)
    wider[relative_box(own, box)] = values
    return wider


def _added_to(earlier: Prediction, added: Prediction) -> Prediction:
    """The added structures take their voxels from the earlier ones."""
    box = enclosing_box([earlier.box, added.box])
    is_free = ~_over(added.whole, added.box, box)
    rest = 1 - _over(added.foreground, added.box, box)
    probabilities = {name: _over(own, earlier.box, box) * rest for name, own in earlier.probabilities.items()}
    probabilities |= {name: _over(own, added.box, box) for name, own in added.probabilities.items()}
    masks = {name: _over(own, earlier.box, box) & is_free for name, own in earlier.masks.items()}
    masks |= {name: _over(own, added.box, box) for name, own in added.masks.items()}
    return replace(earlier, box=box, probabilities=probabilities, masks=masks).noting(*added.notes)


class AnyStructures(Pipeline):
    """It reports no confidence, since a few cases cannot fit one. After another model, it adds to that one's masks."""

    @cached_property
    def target(self) -> Target:
        return target_with([self.card.organ, *self.card.labels[1:]])

    @property
    def structures(self) -> dict[str, int]:
        return {label: value for value, label in enumerate(self.card.labels[1:], 1)}

    @property
    def settings(self) -> Settings:
        return self.card.settings(Settings)

    def check_labels(self) -> None:
        if self.card.labels[:1] != ["background"] or len(self.card.labels) < 2:
            raise InputError(f"The labels of {self.card.name} must be background, and then its structures.")

    def _view(
        self, request: Request, channels: Sequence[Channel], lattice: Lattice, mirror: bool = False
    ) -> np.ndarray:
        """As (structures, depth, height, width)."""
        columns = slice(None, None, -1 if mirror else 1)
        pictures = np.stack([channel.sample(lattice) for channel in channels])[..., columns]
        slabs = slab_probabilities(self.model, pictures, self.structures)
        probabilities = np.concatenate(list(slabs), 1)[..., columns]
        if request.region is not None:
            probabilities *= lattice.sample_part(request.region, request.scan.grid)
        return probabilities

    def _without_strays(self, probabilities: np.ndarray) -> list[np.ndarray]:
        most = self.settings.most_pieces
        return [strongest_pieces(own, most.get(name)) for name, own in zip(self.structures, probabilities, strict=True)]

    def _locate(self, request: Request, channels: Sequence[Channel]) -> tuple[np.ndarray, np.ndarray] | None:
        """The centre and size, in the scan's voxels, of all that was found."""
        grid = request.scan.grid
        shape = np.array(grid.shape)
        wide = _lattice(grid, (shape - 1) / 2, shape, self.settings.locate_scale * np.array(self.settings.spacing_mm))
        views = self._without_strays(self._view(request, channels, wide))
        found = bounding_box(np.any([own > max(0.3 * own.max(), _FAINTEST) for own in views], 0))
        return wide.extent(found) if found else None

    def predict(self, request: Request) -> Prediction:
        grid = request.scan.grid
        settings = self.settings
        if len(request.scans) != len(self.card.inputs):
            raise InputError(
                f"{self.card.name} takes {', '.join(self.card.inputs)}. Give each further one with --channel NAME=FILE."
            )
        channels = channels_of(request.scans, settings.hu_windows)
        request.progress(0.0, f"Finding the {self.target.title}")
        if (found := self._locate(request, channels)) is None:
            corner = np.zeros((1, 1, 1), np.float32)
            return Prediction(grid, whole_box(corner.shape), dict.fromkeys(self.structures, corner))
        centre, size = found
        spacing_mm = np.array(settings.spacing_mm)
        voxel = spacing_mm / grid.spacing
        size = np.maximum(size + 2 * _MARGIN_VOXELS * voxel, settings.patch * voxel)

        close = _lattice(grid, centre, size, spacing_mm)
        mean = np.zeros((len(self.structures), *close.shape), np.float32)
        for index, zoom in enumerate(_ZOOMS):
            request.progress(0.3 + 0.7 * index / len(_ZOOMS), f"Outlining the {self.target.title}")
            view = _lattice(grid, centre, size, zoom * spacing_mm)
            to_close = Lattice((view.start - close.start) / close.step, view.step / close.step, view.shape)
            for total, own in zip(
                mean, self._view(request, channels, view, settings.mirror and zoom == 1), strict=True
            ):
                total += to_close.paste(own, whole_box(close.shape)) / len(_ZOOMS)
        kept = self._without_strays(mean)
        filled = bounding_box(np.sum(kept, 0) > _FAINTEST, 2) or whole_box((1, 1, 1))
        box = close.part(filled).reach(grid.shape)
        return Prediction(
            grid, box, {name: close.paste(own, box) for name, own in zip(self.structures, kept, strict=True)}
        )

    def _size_notes(self, masks: dict[str, np.ndarray], grid: Grid) -> list[str]:
        notes = []
        for name, (least, most) in self.settings.usual_ml.items():
            volume_ml = Mask.of(masks[name]).count * grid.voxel_ml
            title = structure_of(name).title
            if not volume_ml:
                notes.append(f"{title} was not found.")
            elif not least / _UNUSUAL_FACTOR <= volume_ml <= most * _UNUSUAL_FACTOR:
                notes.append(
                    f"{title} measures {volume_ml:.1f} ml, and {least:.1f} to {most:.1f} ml in the masks that "
                    f"{self.card.name} learned from. Check it."
                )
        return notes

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        whole = prediction.foreground > self.threshold(request)
        likeliest = np.argmax([own[whole] for own in prediction.probabilities.values()], 0)
        labels = np.zeros(whole.shape, np.uint8)
        labels[whole] = likeliest + 1
        masks = {name: labels == value for value, name in enumerate(prediction.probabilities, 1)}
        decided = replace(prediction, masks=masks).noting(*self._size_notes(masks, prediction.grid))
        if request.earlier is not None:
            return _added_to(request.earlier, decided)
        if not whole.any() and not self.target.may_be_absent:
            raise NoConfidentResult(f"{self.card.name} found no {self.target.title} in this scan.")
        return decided
