"""A mask as closed surfaces in STL files, in LPS millimetres."""

from functools import cache
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ...core.files import safe_name, write_bytes
from ..segments import Mask, Segmentation
from ..volume import Grid

# Slicer takes the space from these words.
_HEADER = b"ProstatePancreasAI, for research only. SPACE=LPS".ljust(80)
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])
_MARGIN = 3
_LEVELS = (0.01, 0.9)


def _signed_mm3(triangles: np.ndarray) -> float:
    return float(np.sum(triangles[:, 0] * np.cross(triangles[:, 1], triangles[:, 2])) / 6)


def surface_of(mask: Mask, grid: Grid) -> np.ndarray:
    """Triangles that face outwards, and enclose the volume of the voxels."""
    from scipy import ndimage, optimize
    from skimage.measure import marching_cubes

    voxels = np.pad(mask.voxels, _MARGIN).astype(np.float32)
    # Blurring alone would wipe out what is one voxel thin.
    field = 0.3 * voxels + 0.7 * ndimage.gaussian_filter(voxels, 0.7, mode="constant", radius=_MARGIN - 1)

    @cache
    def at_level(level: float) -> np.ndarray:
        vertices, faces, _, _ = marching_cubes(field, level, method="lorensen")
        return vertices.astype(float)[faces]

    def excess(level: float) -> float:
        return abs(_signed_mm3(at_level(level))) / mask.count - 1 if level < field.max() else -1

    # At one half, the rounded corners would cost a small lesion a tenth of its volume.
    level = optimize.brentq(excess, *_LEVELS, xtol=2e-4)
    triangles = grid.region(mask.box).positions(at_level(level) - _MARGIN)
    return triangles if _signed_mm3(triangles) > 0 else triangles[:, ::-1]


def write_stl(mask: Mask, grid: Grid, path: Path) -> None:
    triangles = surface_of(mask, grid)
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    facets = np.zeros(len(triangles), _FACET)
    facets["corners"] = triangles
    facets["normal"] = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    write_bytes(path, _HEADER + len(facets).to_bytes(4, "little") + facets.tobytes())


def stl_files(segmentation: Segmentation, path: Path) -> dict[Path, Mask]:
    """An STL file has no names. So `path` gets all the segments as one, and each of several a file beside it."""
    filled = segmentation.filled
    if not filled:
        raise InputError("Every segment is empty, so there is no surface to write. Save it as .seg.nrrd instead.")
    files = {path: segmentation.mask()}
    names = [safe_name("_".join(segment.label.lower().split())) for segment in filled]
    for at, (name, segment) in enumerate(zip(names, filled, strict=True) if filled[1:] else ()):
        unique = f"{name}.{at + 1}" if names.count(name) > 1 else name
        files[path.with_name(f"{path.stem}-{unique}{path.suffix}")] = segment.mask
    return files
