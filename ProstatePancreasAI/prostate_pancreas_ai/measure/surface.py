"""Area-weighted distances between two surfaces, by the definitions of Nikolov et al. (arXiv:1809.04430)."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product

import numpy as np
from scipy.spatial import KDTree
from surface_distance.lookup_tables import ENCODE_NEIGHBOURHOOD_3D_KERNEL, create_table_neighbour_code_to_surface_area

from ..imaging.segments import Mask
from ..imaging.volume import Grid

_ROUNDING_MM = 1e-9
_PLACE_VALUES = np.array([1 << 42, 1 << 21, 1])
_area_table = lru_cache(maxsize=16)(create_table_neighbour_code_to_surface_area)


def _corner_codes(mask: np.ndarray) -> np.ndarray:
    """For each voxel corner, one bit for each of the eight voxels that meet there."""
    padded = np.pad(mask, 1).view(np.uint8)
    codes = np.zeros([size + 1 for size in mask.shape], np.uint8)
    for offset in product((0, 1), repeat=3):
        shifted = padded[tuple(slice(at, at + size) for at, size in zip(offset, codes.shape, strict=True))]
        codes += shifted * np.uint8(ENCODE_NEIGHBOURHOOD_3D_KERNEL[offset])
    return codes


def _numbered(corners: np.ndarray) -> np.ndarray:
    """One number for each row of indices, in the rows' own order."""
    return corners @ _PLACE_VALUES


class Surface:
    """A mask's surface elements. It keeps the distances that it has given, since readers' outlines meet often."""

    def __init__(self, mask: Mask, grid: Grid) -> None:
        self.grid = grid.region(mask.box)
        codes = _corner_codes(mask.voxels)
        places = np.flatnonzero((codes != 0) & (codes != 255))
        self.corners = np.column_stack(np.unravel_index(places, codes.shape))
        self.positions = self.grid.positions(self.corners - 0.5)
        self.areas_mm2 = _area_table(tuple(grid.spacing))[codes.ravel()[places]]
        self._asked = _numbered(self.corners)
        self._answers = np.zeros(len(places))

    @cached_property
    def _tree(self) -> KDTree:
        """Searching among points, rather than with a distance map, is quicker and also right on sheared grids."""
        return KDTree(self.positions, balanced_tree=False, compact_nodes=False)

    def distances_from(self, other: "Surface") -> np.ndarray:
        """Of each element of another surface on the same lattice."""
        shift = self.grid.indices(other.grid.affine[:3, 3]).round().astype(np.int64)
        wanted = _numbered(other.corners + shift)
        places = np.searchsorted(self._asked, wanted)
        distances = self._answers.take(places, mode="clip")
        is_new = self._asked.take(places, mode="clip") != wanted
        if is_new.any():
            distances[is_new] = self._tree.query(other.positions[is_new])[0]
            self._asked = np.insert(self._asked, places[is_new], wanted[is_new])
            self._answers = np.insert(self._answers, places[is_new], distances[is_new])
        return distances


@dataclass(frozen=True, eq=False)
class SurfaceDistances:
    """For the reference and then the prediction: each surface element's distance to the other surface, and its area."""

    distances_mm: tuple[np.ndarray, ...]
    areas_mm2: tuple[np.ndarray, ...]
    worst_position: np.ndarray

    @classmethod
    def between(cls, reference: Surface, prediction: Surface) -> "SurfaceDistances":
        """Neither may be empty."""
        distances = prediction.distances_from(reference), reference.distances_from(prediction)
        worst = np.concatenate(distances).argmax()
        position = np.concatenate([reference.positions, prediction.positions])[worst]
        return cls(distances, (reference.areas_mm2, prediction.areas_mm2), position)

    @cached_property
    def _shares_within(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each surface: its distances in rising order, and the share of its area within each."""
        found = []
        for distances, areas in zip(self.distances_mm, self.areas_mm2, strict=True):
            order = np.argsort(distances)
            found.append((distances[order], np.cumsum(areas[order]) / areas.sum()))
        return found

    def hausdorff_mm(self, percentile: float) -> float:
        """The larger of the two directed percentiles."""
        worst = 0.0
        for distances, shares in self._shares_within:
            at = np.searchsorted(shares, percentile / 100) if percentile < 100 else -1
            worst = max(worst, distances[min(at, len(distances) - 1)])
        return float(worst)

    def mean_mm(self) -> float:
        return float(np.average(np.concatenate(self.distances_mm), weights=np.concatenate(self.areas_mm2)))

    def surface_dice(self, tolerance_mm: float) -> float:
        close = np.concatenate(self.distances_mm) <= tolerance_mm + _ROUNDING_MM
        return float(np.average(close, weights=np.concatenate(self.areas_mm2)))
