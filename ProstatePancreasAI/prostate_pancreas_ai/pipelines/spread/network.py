"""Ask the Spread network about one structure: cut out its surroundings, scale them, and bring the answer back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...imaging.resample import Lattice
from ...imaging.segments import Mask, box_shape, enclosing_box, laid_over, relative_box
from ...imaging.slices import VIEWS, Slice, scanned_view
from ...imaging.volume import Box, Volume, bounding_box, to_axial
from ...models.runner import Model
from ..volumes import probability_of
from .scaling import DOT_PIXELS, pixel_mm_for, standardised

_MARGIN = np.array([4, 12, 12])
_FINEST_SHARE, _THINNEST_SLICE_PIXELS = 0.7, 1.3
_LEAST_SHAPE = np.array([24, 48, 48])
_MOST_SLICES = 56
_MOST_TRIES = 4
_DOT = np.hypot(*np.mgrid[-2:3, -2:3])[None] <= DOT_PIXELS - 0.2


@dataclass(frozen=True, eq=False)
class Mark:
    """A click, a scribble, or what a lasso encloses."""

    mask: Mask
    includes: bool
    is_thin: bool = True

    @property
    def identity(self) -> tuple[str, bool]:
        return f"{self.mask.box}{self.mask.fingerprint}", self.includes

    def on(self, box: Box, lattice: Lattice) -> np.ndarray:
        """As the network is shown it, on a lattice over `box`."""
        corner = [part.start for part in relative_box(self.mask.box, box)]
        rim = int(2 * lattice.step.max()) + 1
        cover = Lattice(lattice.start - corner + rim, lattice.step, lattice.shape)
        weights = np.pad(self.mask.voxels, rim)
        for axis in range(3):
            weights = cover.along(weights, axis)
        marked = weights > 0.6 * weights.max()
        if self.is_thin and (near := bounding_box(marked, 2)):
            marked[near] = ndimage.binary_dilation(marked[near], _DOT)
        return marked


@dataclass(frozen=True, eq=False)
class Answer:
    """On the network's own lattice, which lies over `box` of the scan."""

    box: Box
    lattice: Lattice
    probability: np.ndarray
    draft: np.ndarray

    def over(self, box: Box, values: np.ndarray | None = None) -> np.ndarray:
        """The probability, or other values on the lattice, at the scan's voxels."""
        pasted = self.lattice.paste(self.probability if values is None else values, relative_box(self.box, self.box))
        return laid_over(pasted, self.box, box)


def _scanned_first(scan: Volume) -> Volume:
    axial = to_axial(scan)
    first = VIEWS.index(scanned_view(axial.grid))
    order = [first, *(axis for axis in range(3) if axis != first)]
    columns = [2 - axis for axis in reversed(order)]
    return Volume(axial.array.transpose(order), axial.affine[:, [*columns, 3]])


class Spreader:
    """Masks and slices are on `grid`, which has the scanned slices along its first axis."""

    def __init__(self, scan: Volume, model: Model) -> None:
        self._scan = _scanned_first(scan)
        self._model = model
        self.grid = self._scan.grid

    def _around(self, extent: Box) -> tuple[Box, Lattice]:
        spacing = self.grid.spacing
        size = np.array(box_shape(extent))
        pixel_mm = max(pixel_mm_for(size * spacing), _FINEST_SHARE * spacing[1:].min())
        slices = max(np.ceil(size[0] / _MOST_SLICES), round(_THINNEST_SLICE_PIXELS * pixel_mm / spacing[0]), 1)
        step = np.array([slices, *(pixel_mm / spacing[1:])])
        wanted = np.maximum(np.ceil((size / step + 2 * _MARGIN) / 8) * 8, _LEAST_SHAPE)
        before = np.floor((wanted * step - size) / 2)
        low = np.maximum([part.start for part in extent] - before, 0).astype(int)
        high = np.minimum([part.start for part in extent] - before + np.floor(wanted * step), self.grid.shape)
        shape = np.ceil((high - low) / step).astype(int)
        lattice = Lattice.around((high - low - 1) / 2, step, tuple(shape.tolist()))
        return tuple(map(slice, low.tolist(), high.astype(int).tolist())), lattice

    def _fixed_channel(self, box: Box, lattice: Lattice, mask: np.ndarray, fixed: Collection[Slice]) -> np.ndarray:
        channel = np.zeros(lattice.shape, np.float32)
        for one in sorted(fixed):
            axis = one.axis(self.grid)
            at = one.index - box[axis].start
            if 0 <= at < mask.shape[axis]:
                plane = mask.take([at], axis)
                for other in {0, 1, 2} - {axis}:
                    plane = lattice.along(plane, other)
                nearest = np.clip(round((at - lattice.start[axis]) / lattice.step[axis]), 0, lattice.shape[axis] - 1)
                np.moveaxis(channel, axis, 0)[nearest] = np.where(plane.squeeze(axis) > 0.5, 1, -1)
        return channel

    def _once(self, extent: Box, draft: Mask, mask: Mask, fixed: Collection[Slice], marks: Sequence[Mark]) -> Answer:
        box, lattice = self._around(extent)
        drafted = lattice.sample(draft.over(box)) > 0.5
        known = self._fixed_channel(box, lattice, mask.over(box), fixed)
        marked = np.zeros(lattice.shape, np.float32)
        for mark in marks:
            marked[mark.on(box, lattice)] = 1 if mark.includes else -1
        believed = (drafted & (known >= 0)) | (known > 0) | (marked > 0)
        image = standardised(lattice.sample(self._scan.array[box]), believed)
        # Beyond the scan's ends its last slice goes on, and nothing else does.
        missing = max(-len(image) % 8, _LEAST_SHAPE[0] - len(image))
        ends = [(missing // 2, missing - missing // 2), (0, 0), (0, 0)]
        channels = [np.pad(image, ends, "edge"), *(np.pad(channel, ends) for channel in (drafted, known, marked))]
        probability = probability_of("structure", self._model, np.stack(channels, dtype=np.float32))
        return Answer(box, lattice, probability[missing // 2 :][: len(image)], drafted)

    def _goes_on(self, answer: Answer) -> bool:
        """The structure reaches a side of the cut, and the scan does not end there."""
        for axis, part in enumerate(answer.box):
            is_new = np.moveaxis((answer.probability > 0.5) & ~answer.draft, axis, 0)
            if (part.start > 0 and is_new[0].sum() > 8) or (part.stop < self.grid.shape[axis] and is_new[-1].sum() > 8):
                return True
        return False

    def ask(self, draft: Mask, mask: Mask, fixed: Collection[Slice], marks: Sequence[Mark] = ()) -> Answer:
        """`mask` is the structure as it stands, which on the fixed slices is the truth."""
        extent = enclosing_box([mask.box, *(mark.mask.box for mark in marks)])
        for _ in range(_MOST_TRIES):
            answer = self._once(extent, draft, mask, fixed, marks)
            if not self._goes_on(answer):
                break
            extent = enclosing_box([extent, Mask.of(answer.over(answer.box) > 0.5, answer.box).box])
        return answer
