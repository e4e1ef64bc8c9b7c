"""Area-weighted distances between two surfaces, by the definitions of Nikolov et al. (arXiv:1809.04430)."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from scipy.spatial import KDTree
from surface_distance.lookup_tables import ENCODE_NEIGHBOURHOOD_3D_KERNEL, create_table_neighbour_code_to_surface_area

from ..imaging.volume import Grid

_ROUNDING_MM = 1e-9
_area_table = lru_cache(maxsize=16)(create_table_neighbour_code_to_surface_area)


def _corner_codes(mask: np.ndarray) -> np.ndarray:
    """For each voxel corner, one bit for each of the eight voxels that meet there."""
    padded = np.pad(mask, 1).view(np.uint8)
    codes = np.zeros([size + 1 for size in mask.shape], np.uint8)
    for offset in product((0, 1), repeat=3):
        shifted = padded[tuple(slice(at, at + size) for at, size in zip(offset, codes.shape, strict=True))]
        codes += shifted * np.uint8(ENCODE_NEIGHBOURHOOD_3D_KERNEL[offset])
    return codes


@dataclass(frozen=True, eq=False)
class SurfaceDistances:
    """For the reference and then the prediction: each surface element's distance to the other surface, and its area."""

    distances_mm: tuple[np.ndarray, ...]
    areas_mm2: tuple[np.ndarray, ...]
    worst_position: np.ndarray

    @classmethod
    def between(cls, reference: np.ndarray, prediction: np.ndarray, grid: Grid) -> "SurfaceDistances":
        """Neither mask may be empty."""
        codes = [_corner_codes(reference), _corner_codes(prediction)]
        surfaces = [(code != 0) & (code != 255) for code in codes]
        # Searching among points, rather than with a distance map, is quicker and also right on sheared grids.
        points = [grid.positions(np.argwhere(surface) - 0.5) for surface in surfaces]
        distances = []
        for own, other in ((0, 1), (1, 0)):
            apart = ~surfaces[other][surfaces[own]]
            distance = np.zeros(len(apart))
            distance[apart] = KDTree(points[other], balanced_tree=False, compact_nodes=False).query(points[own][apart])[
                0
            ]
            distances.append(distance)
        table = _area_table(tuple(grid.spacing))
        areas = tuple(table[code[surface]] for code, surface in zip(codes, surfaces, strict=True))
        return cls(tuple(distances), areas, np.concatenate(points)[np.concatenate(distances).argmax()])

    def hausdorff_mm(self, percentile: float) -> float:
        """The larger of the two directed percentiles."""
        worst = 0.0
        for distances, areas in zip(self.distances_mm, self.areas_mm2, strict=True):
            order = np.argsort(distances)
            at = np.searchsorted(np.cumsum(areas[order]) / areas.sum(), percentile / 100) if percentile < 100 else -1
            worst = max(worst, distances[order[min(at, len(order) - 1)]])
        return float(worst)

    def mean_mm(self) -> float:
        return float(np.average(np.concatenate(self.distances_mm), weights=np.concatenate(self.areas_mm2)))

    def surface_dice(self, tolerance_mm: float) -> float:
        close = np.concatenate(self.distances_mm) <= tolerance_mm + _ROUNDING_MM
        return float(np.average(close, weights=np.concatenate(self.areas_mm2)))
