"""A mask as closed surfaces in STL files, in LPS millimetres."""

from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ...core.files import safe_name, whole_file
from ..segments import Mask, Segmentation
from ..volume import Grid

# Slicer takes the space from these words.
_HEADER = b"ProstatePancreasAI, for research only. SPACE=LPS".ljust(80)
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])
_MARGIN = 3
_LEVELS = (0.01, 0.9)
_VOLUME_TOLERANCE = 1e-3
_FACES_AT_ONCE = 20_000


def _in_parts(vertices: np.ndarray, faces: np.ndarray) -> Iterator[np.ndarray]:
    """The triangles' corners. A whole body has millions, so they come a few at a time."""
    for start in range(0, len(faces), _FACES_AT_ONCE):
        yield vertices[faces[start : start + _FACES_AT_ONCE]].astype(float)


def _signed_volume(vertices: np.ndarray, faces: np.ndarray) -> float:
    parts = _in_parts(vertices, faces)
    return sum(float(np.vdot(part[:, 0], np.cross(part[:, 1], part[:, 2]))) for part in parts) / 6


def surface_of(mask: Mask, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Vertices, and the triangles among them, which face outwards and enclose the volume of the voxels."""
    from scipy import ndimage, optimize
    from skimage.measure import marching_cubes

    voxels = np.pad(mask.voxels, _MARGIN)
    field = ndimage.gaussian_filter(voxels, 0.7, output=np.float32, mode="constant", radius=_MARGIN - 1)
    # Blurring alone would wipe out what is one voxel thin.
    field *= 0.7
    field[voxels] += 0.3

    @lru_cache(maxsize=1)
    def at_level(level: float) -> tuple[np.ndarray, np.ndarray]:
        vertices, faces, _, _ = marching_cubes(field, level, method="lorensen")
        return vertices, faces

    @cache
    def excess(level: float) -> float:
        share = abs(_signed_volume(*at_level(level))) / mask.count - 1 if level < field.max() else -1
        return 0.0 if abs(share) < _VOLUME_TOLERANCE else share

    # At one half, the rounded corners would cost a small lesion a tenth of its volume.
    level = 0.5
    if excess(level):
        level = optimize.brentq(excess, level, _LEVELS[excess(level) > 0], xtol=2e-4)
    vertices, faces = at_level(level)
    positions = grid.region(mask.box).positions(vertices.astype(float) - _MARGIN)
    return positions, faces if _signed_volume(positions, faces) > 0 else faces[:, ::-1]


def write_stl(mask: Mask, grid: Grid, path: Path) -> None:
    vertices, faces = surface_of(mask, grid)
    with whole_file(path) as draft, draft.open("wb") as file:
        file.write(_HEADER + len(faces).to_bytes(4, "little"))
        for triangles in _in_parts(vertices, faces):
            normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
            facets = np.zeros(len(triangles), _FACET)
            facets["corners"] = triangles
            facets["normal"] = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
            file.write(facets.tobytes())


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
