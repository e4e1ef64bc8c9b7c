"""Lesions: findings, candidates and tumors alike. One way to extract them, and one to match them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..imaging.segments import Mask, box_shape, enclosing_box, relative_box
from ..imaging.volume import Box, Grid
from .sizes import longest_axial_diameter_mm

MIN_IOU = 0.10


@dataclass(frozen=True, eq=False)
class Lesion:
    mask: Mask
    grid: Grid
    score: float | None = None
    name: str = ""
    peak: np.ndarray | None = None
    """The LPS position of the highest score, where it came from a map."""
    presence: float = 1.0
    """A finder's probability that there is a lesion here at all."""

    @classmethod
    def scored(cls, mask: Mask, grid: Grid, scores: np.ndarray, name: str = "") -> "Lesion":
        """`scores` covers the grid. The lesion gets the highest within its mask."""
        inside = np.where(mask.voxels, scores[mask.box], -np.inf)
        highest = np.unravel_index(inside.argmax(), inside.shape)
        return cls(mask, grid, float(inside[highest]), name, grid.region(mask.box).positions(np.array(highest)))

    @property
    def volume_ml(self) -> float:
        return self.mask.count * self.grid.voxel_ml

    @property
    def longest_axial_mm(self) -> float:
        return longest_axial_diameter_mm(self.mask, self.grid)

    @property
    def position(self) -> np.ndarray:
        """In LPS, and always inside the lesion: its peak, or else its deepest point."""
        if self.peak is not None:
            return self.peak
        from scipy import ndimage  # slow to import

        depth = ndimage.distance_transform_edt(np.pad(self.mask.voxels, 1), self.grid.spacing)[1:-1, 1:-1, 1:-1]
        deepest = np.argwhere(depth == depth.max())
        return self.grid.region(self.mask.box).positions(deepest[len(deepest) // 2])


def find_lesions(
    mask: Mask | np.ndarray, grid: Grid, scores: np.ndarray | None = None, min_ml: float = 0, corners: bool = True
) -> list[Lesion]:
    """The connected pieces of a mask, highest score first, and then largest first.

    Voxels that share only an edge or a corner are connected, unless `corners` is False.
    """
    from scipy import ndimage

    mask = mask if isinstance(mask, Mask) else Mask.of(mask)
    if not mask.voxels.size:
        return []
    pieces, _ = ndimage.label(mask.voxels, np.ones((3, 3, 3)) if corners else None)
    lesions = []
    for number, inner in enumerate(ndimage.find_objects(pieces), 1):
        box = tuple(slice(a.start + b.start, a.stop + b.start) for a, b in zip(inner, mask.box, strict=True))
        piece = Mask(box, pieces[inner] == number)
        if piece.count * grid.voxel_ml >= min_ml:
            lesions.append(Lesion(piece, grid) if scores is None else Lesion.scored(piece, grid, scores))
    return sorted(lesions, key=lambda lesion: (-(lesion.score or 0), -lesion.mask.count))


@dataclass(frozen=True)
class LesionMatch:
    hits: int
    misses: int
    false_positives: int
    hit_confidences: list[float]
    false_confidences: list[float]


def _numbered(lesions: Sequence[Lesion], box: Box) -> np.ndarray:
    numbers = np.zeros(box_shape(box), np.min_scalar_type(len(lesions)))
    for number, lesion in enumerate(lesions, 1):
        numbers[relative_box(lesion.mask.box, box)][lesion.mask.voxels] = number
    return numbers


def _matching(reference: Sequence[Lesion], candidates: Sequence[Lesion]) -> tuple[list[tuple[int, int]], np.ndarray]:
    """The pairs, and every candidate that overlaps a reference lesion enough."""
    from scipy.sparse import coo_array, eye_array, hstack
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    box = enclosing_box(lesion.mask.box for lesion in (*reference, *candidates))
    wanted = _numbered(reference, box)
    offered = _numbered(candidates, box)
    both = (wanted > 0) & (offered > 0)
    touching = np.stack([wanted[both], offered[both]]).astype(np.int32) - 1
    (rows, columns), shared = np.unique(touching, axis=1, return_counts=True)
    wanted_sizes, offered_sizes = (np.array([lesion.mask.count for lesion in side]) for side in (reference, candidates))
    iou = shared / (wanted_sizes[rows] + offered_sizes[columns] - shared)
    close = iou >= MIN_IOU
    pairs = []
    if close.any():
        # Sparse, so that a speckled mask stays cheap. A lesion may stay unmatched for a weight of 1, and a hit
        # adds 1 and its overlap, so the number of hits counts for more than their overlap.
        hits = coo_array((2 + iou[close], (rows[close], columns[close])), (len(reference), len(candidates)))
        _, partners = min_weight_full_bipartite_matching(hstack([hits, eye_array(len(reference))], "csr"), True)
        pairs = [(row, int(partner)) for row, partner in enumerate(partners) if partner < len(candidates)]
    return pairs, columns[close]


def pair_lesions(reference: Sequence[Lesion], candidates: Sequence[Lesion]) -> list[tuple[int, int]]:
    """The indices of the lesions that `match_lesions` counts as hits."""
    return _matching(reference, candidates)[0]


def match_lesions(reference: Sequence[Lesion], candidates: Sequence[Lesion]) -> LesionMatch:
    """One to one, by the rule of the PI-CAI challenge. All are on one lattice. A candidate without a score has 1."""
    pairs, on_a_lesion = _matching(reference, candidates)
    matched = [candidate for _, candidate in pairs]
    scores = np.array([1.0 if lesion.score is None else lesion.score for lesion in candidates])
    # A second candidate on a lesion is neither a hit nor a false positive.
    false = np.delete(scores, on_a_lesion)
    return LesionMatch(
        len(matched), len(reference) - len(matched), len(false), scores[matched].tolist(), false.tolist()
    )


def average_precision(cases: Sequence[LesionMatch]) -> float | None:
    """Over all the cases' lesions. One that was missed is never recalled."""
    lesions = sum(case.hits + case.misses for case in cases)
    hits = np.sort([score for case in cases for score in case.hit_confidences])
    false = np.sort([score for case in cases for score in case.false_confidences])
    true_above = len(hits) - np.searchsorted(hits, hits)
    false_above = len(false) - np.searchsorted(false, hits)
    return float(np.sum(true_above / (true_above + false_above)) / lesions) if lesions else None
