"""Which MRI sequence a prostate scan is, judged by the voxels alone.

The limits were set on 44 training T2 scans of five sources, and on the diffusion of six studies of one vendor. The
rule for T1 has met only one proton-density series and a simulated T1.

Only NumPy is used: importing SciPy would add a fifth to a whole prostate run.
"""

from dataclasses import dataclass

import numpy as np

from ..segments import Mask
from ..volume import Volume

_AROUND_MM = 25
_SLICES = 5
_SMALLEST_AREA_MM2 = 200


def blurred(stack: np.ndarray, sigma_mm: float, pixel_mm: np.ndarray) -> np.ndarray:
    """Each slice on its own."""

    def weights(size: int, step_mm: float) -> np.ndarray:
        apart_mm = step_mm * np.subtract.outer(np.arange(size), np.arange(size))
        bell = np.exp(-0.5 * np.minimum((apart_mm / sigma_mm) ** 2, 50)).astype(np.float32)
        return bell / bell.sum(1, keepdims=True)

    return weights(stack.shape[1], pixel_mm[0]) @ stack @ weights(stack.shape[2], pixel_mm[1]).T


@dataclass(frozen=True)
class Appearance:
    """Brightness is relative to the gland's median. The surroundings lie beside and behind it, clear of the bladder."""

    fat: float
    """The bright end of the surroundings. Diffusion images suppress fat."""
    muscle: float
    """Their dark end. On T1 the gland is hardly brighter than muscle."""
    blank: float
    """Their share without signal. Scanners blank an ADC there."""
    detail: float
    """Variation finer than about a millimetre, against coarser variation. Diffusion is blurred on any grid."""
    texture: float
    """Variation inside the gland. T1 shows no zones."""

    @property
    def is_diffusion(self) -> bool:
        return self.fat < 1.3 and (self.fat * self.detail < 0.85 or self.blank > 0.3)

    @property
    def is_t1(self) -> bool:
        return self.texture < 0.065 and self.muscle > 0.4

    @property
    def is_clearly_t2(self) -> bool:
        return self.fat * self.detail > 1.3 and self.fat > 1.4 and self.texture > 0.1 and self.blank < 0.1


def appearance(scan: Volume, gland: Mask) -> Appearance | None:
    """On the gland's widest slices. None if the scan shows too little around it. `scan` is in axial order."""
    grid = scan.grid
    pixel_mm = scan.grid.spacing[1:]
    box = (gland.box[0], *grid.box_within(grid.region(gland.box).corners(), _AROUND_MM)[1:])
    areas = gland.voxels.sum((1, 2))
    widest = np.argsort(-areas, kind="stable")[:_SLICES]
    widest = widest[areas[widest] >= areas.max() / 2]
    inside = gland.over(box)[widest]
    values = scan.array[box][widest].astype(np.float32) - np.float32(np.percentile(scan.array[:, ::4, ::4], 1))
    # Padding is no part of the surroundings.
    rows, columns = (np.ptp(values, axis=(0, other)) > 0 for other in (2, 1))
    values = values[:, rows][:, :, columns]
    inside = inside[:, rows][:, :, columns]
    if not inside.any():
        return None
    nearness = blurred(inside.astype(np.float32), 3, pixel_mm)
    core = nearness > 0.9
    around = nearness < 0.15
    front, back = np.flatnonzero(inside.any((0, 2)))[[0, -1]]
    around[:, : front + (back - front) // 3] = False
    level = float(np.median(values[inside]))
    if min(core.sum(), around.sum()) * pixel_mm.prod() < _SMALLEST_AREA_MM2 or level <= 0:
        return None
    fine, coarse = (blurred(values, sigma_mm, pixel_mm) for sigma_mm in (1.2, 4))
    muscle, fat = np.percentile(values[around], [15, 90]) / level
    return Appearance(
        fat=float(fat),
        muscle=float(muscle),
        blank=float((values[around] < 0.03 * level).mean()),
        detail=float((values - fine).std() / max((fine - coarse).std(), 1e-6 * level)),
        texture=float((fine - coarse)[core].std() / level),
    )
