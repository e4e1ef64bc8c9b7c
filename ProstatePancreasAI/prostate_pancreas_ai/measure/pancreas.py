"""The pancreas's head, body and tail: by the vein and the aorta as AJCC has them, or along its centre line."""

from dataclasses import dataclass

import numpy as np

from ..imaging.segments import Mask, Segmentation
from ..imaging.volume import AxialView, Grid
from .sizes import share_at

PARTS = ("head", "body", "tail")
_STEP_MM = 2.5
# Whole glands of 103 training patients measure 95 to 268 mm.
_SHORTEST_MM = 90
_SPECK_SHARE = 0.05
# A path crosses a gap in the mask only where there is no way around it.
_GAP_COST = 30.0
# The head with the neck, as a share of the centre line: the usual, and the limits for one that a vein marks.
_HEAD_SHARE = 0.4
_HEAD_SHARES = (0.15, 0.6)
_CONFLUENCE_SHARE = 0.45
# Where the tail is missing, the head takes more than any of those shares.
_LONGEST_HEAD_MM = 80
# The uncinate process reaches left of the vein, but lies further back than this along the centre line.
_NECK_MM = 10
_NEAR_GLAND_MM = 25
_VEIN_RADIUS_MM = 6
_SLAB_MM = 4


@dataclass(frozen=True)
class Border:
    along_mm: float
    """On the centre line, from the head."""
    left_mm: float | None = None
    """The sagittal plane of a vessel's edge. Without one, the border runs across the centre line."""


@dataclass(frozen=True, eq=False)
class Parts:
    masks: dict[str, Mask]
    basis: str
    """What set the borders, for the user."""
    length_mm: float | None = None

    def of(self, lesion: Mask, grid: Grid) -> str | None:
        """The part that holds most of the lesion; for one that replaced its tissue, the part nearest to most of it."""
        from scipy.spatial import KDTree

        if not lesion.count:
            return None
        shared = {name: np.count_nonzero(mask.over(lesion.box) & lesion.voxels) for name, mask in self.masks.items()}
        if any(shared.values()):
            return max(shared, key=lambda name: shared[name])
        own = _positions(lesion, grid)[:: max(1, lesion.count // 1000)]
        distances = np.array([KDTree(_positions(mask, grid)).query(own)[0] for mask in self.masks.values()])
        is_beside = distances.min() <= 2 * grid.spacing.max()
        return list(self.masks)[np.bincount(distances.argmin(0)).argmax()] if is_beside else None


def _positions(mask: Mask, grid: Grid) -> np.ndarray:
    return grid.region(mask.box).positions(np.argwhere(mask.voxels))


def _coarse(whole: Mask, grid: Grid) -> tuple[np.ndarray, Grid]:
    """On cubes along the patient's axes, without specks."""
    from scipy import ndimage

    corners = AxialView(grid.region(whole.box)).grid.corners()
    affine = np.diag([_STEP_MM, _STEP_MM, _STEP_MM, 1])
    affine[:3, 3] = corners.min(0).round(3) - _STEP_MM / 2
    cubes = Grid(tuple((np.ptp(corners, axis=0)[::-1].round(3) / _STEP_MM).astype(int) + 3), affine)
    inside = share_at(whole, grid, cubes.positions(np.moveaxis(np.indices(cubes.shape), 0, -1))) >= 0.4
    pieces, _ = ndimage.label(inside, np.ones((3, 3, 3)))
    return inside & (np.bincount(pieces.ravel()) >= _SPECK_SHARE * inside.sum())[pieces], cubes


def centre_line(whole: Mask, grid: Grid) -> np.ndarray | None:
    """LPS positions, 1 mm apart, from the end in the head to the tip of the tail."""
    from scipy import ndimage
    from skimage.graph import MCP_Geometric

    inside, cubes = _coarse(whole, grid)
    if not inside.any():
        return None
    voxels = np.argwhere(inside)
    paths = MCP_Geometric(np.where(inside, 1.0, _GAP_COST))

    def farthest_from(start: np.ndarray) -> np.ndarray:
        costs, _ = paths.find_costs([start], voxels)
        return voxels[costs[inside].argmax()]

    # The head lies furthest to the patient's right, though a tail may curl back or a head hook to the left.
    tail = farthest_from(voxels[voxels[:, 2].argmin()])
    head = farthest_from(tail)
    depth = ndimage.distance_transform_edt(inside)
    middle = MCP_Geometric(np.where(inside, 1 / np.maximum(depth, 1) ** 2, _GAP_COST))
    middle.find_costs([head], [tail])
    path = cubes.positions(np.array(middle.traceback(tail)))
    line = ndimage.gaussian_filter1d(np.pad(path, ((8, 8), (0, 0)), "reflect", reflect_type="odd"), 2, axis=0)[8:-8]
    along = np.concatenate([[0], np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()])
    return np.column_stack([np.interp(np.arange(along[-1] + 0.5), along, axis) for axis in line.T])


def _crossing(line: np.ndarray, left_mm: float) -> Border | None:
    """Where the line first passes a sagittal plane leftwards. Its start may hook about, in the uncinate process."""
    passes = np.flatnonzero((line[:-1, 0] <= left_mm) & (line[1:, 0] > left_mm))
    passes = passes[passes > _HEAD_SHARES[0] * len(line)]
    return Border(float(passes[0]), left_mm) if len(passes) else None


def _left_edge(positions: np.ndarray, grid: Grid) -> float:
    return float(np.percentile(positions[:, 0], 99) + np.abs(grid.affine[0, :3]).max() / 2)


def _confluence(vein: np.ndarray, along: np.ndarray, length_mm: float) -> np.ndarray:
    """The portal and the splenic vein descend to where they meet. Behind the body, the splenic vein may sag lower."""
    at_head = vein[along <= max(_LONGEST_HEAD_MM, _CONFLUENCE_SHARE * length_mm)]
    if not len(at_head):
        return at_head
    lowest = at_head[at_head[:, 2].argmin()]
    is_beside = np.linalg.norm(vein - lowest, axis=1) <= 2 * _VEIN_RADIUS_MM
    bottom = vein[is_beside & (vein[:, 2] <= lowest[2] + _SLAB_MM)]
    return bottom[bottom[:, 0] <= bottom[:, 0].mean() + _VEIN_RADIUS_MM]


def _at_vein(line: np.ndarray, segmentation: Segmentation) -> tuple[Border, str] | None:
    """The left edge of the superior mesenteric vein, or else of its top, where it passes the gland; and its name."""
    from scipy.spatial import KDTree

    mesenteric = segmentation.mask("superior_mesenteric_vein")
    mask = mesenteric if mesenteric.count else segmentation.mask("portal_vein_and_splenic_vein", "portal_vein")
    vein = _positions(mask, segmentation.grid)
    distances, along = KDTree(line).query(vein)
    is_near = distances < _NEAR_GLAND_MM
    passing = vein[is_near] if mesenteric.count else _confluence(vein[is_near], along[is_near], len(line))
    border = _crossing(line, _left_edge(passing, segmentation.grid)) if len(passing) else None
    if border is None or border.along_mm > max(_LONGEST_HEAD_MM, _HEAD_SHARES[1] * len(line)):
        return None
    return border, "superior mesenteric vein" if mesenteric.count else "portal confluence"


def _aorta_behind(line: np.ndarray, segmentation: Segmentation) -> np.ndarray | None:
    """The aorta's positions at the level where the gland passes it. Higher and lower it may bend aside."""
    aorta = _positions(segmentation.mask("aorta"), segmentation.grid)
    beside = aorta[(aorta[:, 2] >= line[:, 2].min() - _SLAB_MM) & (aorta[:, 2] <= line[:, 2].max() + _SLAB_MM)]
    if not len(beside):
        return None
    passing = _crossing(line, float(beside[:, 0].mean()))
    level_mm = line[int(passing.along_mm), 2] if passing else np.median(line[:, 2])
    distances = np.abs(beside[:, 2] - level_mm)
    return beside[distances <= distances.min() + _SLAB_MM]


def _head_by_share(line: np.ndarray, aorta: np.ndarray | None) -> Border:
    """The vein that is not drawn lies no further left than the aorta's middle."""
    by_share = Border(_HEAD_SHARE * (len(line) - 1))
    at_aorta = None if aorta is None else _crossing(line, float(aorta[:, 0].mean()))
    return at_aorta if at_aorta and at_aorta.along_mm < by_share.along_mm else by_share


def _beyond(border: Border, whole: Mask, positions: np.ndarray, along: np.ndarray) -> np.ndarray:
    """For each of the gland's voxels, whether it lies on the tail's side."""
    from scipy import ndimage

    if border.left_mm is None:
        return along >= border.along_mm
    # The plane also cuts off the uncinate process, or a tail that curls back. Such pieces go by the centre line.
    is_left = positions[:, 0] > border.left_mm
    beyond = np.zeros(len(positions), bool)
    for side in (is_left, ~is_left):
        voxels = np.zeros_like(whole.voxels)
        voxels[whole.voxels] = side
        pieces = ndimage.label(voxels)[0][voxels] - 1
        mean_along = np.bincount(pieces, along[side]) / np.bincount(pieces)
        beyond[side] = mean_along[pieces] > border.along_mm
    return beyond


def find_parts(whole: Mask, segmentation: Segmentation, is_cut_off: bool) -> Parts | None:
    """None where a border would be a share of a gland that is not all there."""
    from scipy.spatial import KDTree

    drawn = {name: segmentation.mask(f"pancreas_{name}") for name in PARTS}
    if any(mask.count for mask in drawn.values()):
        return Parts({name: mask for name, mask in drawn.items() if mask.count}, "drawn")
    grid = segmentation.grid
    line = centre_line(whole, grid)
    if line is None or len(line) < 2:
        return None
    length_mm = len(line) - 1.0
    is_complete = not is_cut_off and length_mm >= _SHORTEST_MM
    vein = _at_vein(line, segmentation)
    aorta = _aorta_behind(line, segmentation)
    at_aorta = None if aorta is None else _crossing(line, _left_edge(aorta, grid))
    if not (is_complete or (vein and at_aorta)):
        return None
    head_end, basis = vein or (_head_by_share(line, aorta), "shares of the centre line")
    body_end = at_aorta or Border((head_end.along_mm + length_mm) / 2)
    if at_aorta:
        basis = f"{basis} and aorta" if vein else "a share for the head, and aorta"

    positions = _positions(whole, grid)
    _, along = KDTree(line).query(positions)
    past_head = _beyond(head_end, whole, positions, along) & (along > head_end.along_mm - _NECK_MM)
    past_body = past_head & _beyond(body_end, whole, positions, along)
    numbers = np.zeros(whole.voxels.shape, np.uint8)
    numbers[whole.voxels] = 1 + past_head + past_body
    masks = {name: Mask.of(numbers == number, whole.box) for number, name in enumerate(PARTS, 1)}
    return Parts({name: mask for name, mask in masks.items() if mask.count}, basis, length_mm if is_complete else None)


def size_class(longest_mm: float) -> str:
    """Of the eighth edition of TNM, by the greatest dimension in whole millimetres. T4 depends on the arteries."""
    limits = {"T1a": 5, "T1b": 9, "T1c": 20, "T2": 40}
    return next((name for name, limit in limits.items() if round(longest_mm) <= limit), "T3")
