"""What follows from one mask alone, kept for a mask that is compared with many others."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from ..imaging.segments import Mask
from ..imaging.volume import Grid
from .sizes import longest_axial_diameter_mm

if TYPE_CHECKING:
    from .surface import Surface

_MOST_VOXELS = 100_000_000
"""Of the masks' boxes together. Beyond it, nothing more is kept."""
Found = TypeVar("Found")


class Shapes:
    """Knows a mask by its voxels and its place in the patient, which no comparison's cropping changes."""

    def __init__(self) -> None:
        self._found: dict[tuple[Any, ...], Any] = {}
        self._voxels = 0

    def _once(self, find: Callable[[Mask, Grid], Found], mask: Mask, grid: Grid) -> Found:
        key = find, mask.fingerprint, *grid.region(mask.box).affine.round(9).flat
        if key in self._found:
            return self._found[key]  # type: ignore[no-any-return]
        found = find(mask, grid)
        self._voxels += mask.voxels.size
        if self._voxels <= _MOST_VOXELS:
            self._found[key] = found
        return found

    def surface(self, mask: Mask, grid: Grid) -> "Surface":
        from .surface import Surface  # SciPy is slow to import

        return self._once(Surface, mask, grid)

    def diameter_mm(self, mask: Mask, grid: Grid) -> float:
        return self._once(longest_axial_diameter_mm, mask, grid)
