"""A synthetic axial T2 of a male pelvis, drawn from ellipsoids. It shows the workflow, never accuracy."""

import numpy as np
from scipy import ndimage

from ..anatomy.targets import PROSTATE
from ..imaging.segments import Segmentation
from ..imaging.volume import Volume

_SHAPE = (22, 224, 224)
_SPACING = (3.3, 0.7, 0.7)


def prostate_phantom(seed: int = 0) -> tuple[Volume, Segmentation]:
    """The scan, and the zones that were drawn into it."""
    random = np.random.default_rng(seed)

    def texture(*sigma_mm: float) -> np.ndarray:
        noise = ndimage.gaussian_filter(random.standard_normal(_SHAPE, np.float32), np.divide(sigma_mm, _SPACING))
        return noise / noise.std()

    z, y, x = (
        (index - size / 2) * step
        for index, size, step in zip(np.indices(_SHAPE, np.float32), _SHAPE, _SPACING, strict=True)
    )
    y = y + 0.8 * texture(6, 7, 7)
    x = x + 0.8 * texture(6, 7, 7)

    def ellipsoid(centre: tuple[float, float, float], radii: tuple[float, float, float]) -> np.ndarray:
        """Distance from the centre, where 1 is the surface. Off the midline it makes a mirrored pair."""
        return np.sqrt(
            sum(((axis - at) / radius) ** 2 for axis, at, radius in zip((z, y, np.abs(x)), centre, radii, strict=True))
        )

    size = random.uniform(0.9, 1.2)
    gland = ellipsoid((-3, 0, 0), (21 * size, 18 * size, 23 * size))
    central = ellipsoid((0, -4 * size, 0), (18 * size, 14 * size, 17 * size))
    rectum = ellipsoid((0, 18 * size + 15, 0), (200, 13, 14))
    bladder = ellipsoid((21 * size + 15, -16, 0), (22, 27, 32))
    fine = texture(1, 0.9, 0.9)
    fibres = texture(4, 4, 0.8)
    nodules = texture(2, 1.7, 1.7)
    muscle = 110 + 18 * fibres
    tissues = [
        (ellipsoid((0, 8, 49), (200, 44, 13)) < 1, muscle),
        (ellipsoid((0, 72, 48), (200, 20, 42)) < 1, muscle),
        (ellipsoid((-12, -58, 42), (40, 22, 30)) < 1, muscle),
        (np.abs(ellipsoid((-32, 12, 0), (34, 42, 28)) - 1) < 0.12, muscle),
        (ellipsoid((8, -4, 80), (30, 26, 22)) < 1, 60),
        (ellipsoid((8, -4, 80), (27, 23, 19)) < 1, 480 + 40 * fine),
        (ellipsoid((-10, -42, 14), (22, 9, 15)) < 1, 70),
        (ellipsoid((-10, -42, 14), (19, 6.5, 12)) < 1, 450 + 40 * fine),
        (bladder < 1, 170 + 20 * fine),
        (bladder < 0.85, 900),
        (rectum < 1, 150 + 20 * fine),
        (rectum < 0.75, 330 + 60 * nodules),
        (rectum < 0.45, 40),
        (gland < 1.04, 260 + 60 * fine),
        (gland < 1, 500 + 65 * fine + 50 * nodules),
        ((central < 1.06) & (gland < 1), 230 + 40 * fine),
        ((central < 1) & (gland < 1), 310 + 55 * nodules + 55 * fine),
        (ellipsoid((-3, -16 * size, 0), (18, 4, 9)) < 1, 140 + 20 * fine),
    ]
    image = 680 + 35 * fine - 300 * (texture(5, 1.2, 1.2) > 1.7)
    for where, signal in tissues:
        image = np.where(where, signal, image)
    image = ndimage.gaussian_filter(image, (0.3, 0.7, 0.7)) * np.exp(0.06 * texture(30, 30, 30))
    affine = np.diag([*_SPACING[::-1], 1.0])
    scan = Volume(np.abs(image + random.normal(0, 14, _SHAPE)).astype(np.int16), affine)
    labels = (gland < 1) * (1 + (central < 1.03))
    return scan, Segmentation.from_label_map(labels, scan.grid, PROSTATE.parts)
