"""What no label map holds, added by rule: the body wall, small vessels, ducts, and bowel that lies against the gland.

Points are millimetres along (superior, posterior, left).
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.interpolate import make_interp_spline
from skimage.morphology import convex_hull_image

from .....imaging.volume import bounding_box
from .tissues import GLAND, SPACING_MM, Tissue, any_of, positions_mm

_SOFT = (Tissue.FAT, Tissue.SMALL_BOWEL, Tissue.COLON)
"""A vessel pushes these aside."""
_GROWING = (Tissue.DUODENUM, Tissue.SMALL_BOWEL, Tissue.STOMACH, Tissue.COLON, Tissue.LIVER, Tissue.SPLEEN)


def with_body_wall(tissues: np.ndarray) -> np.ndarray:
    """Muscle, fat and skin around all that is labelled, and muscle along the lungs and the spine."""
    tissues = np.pad(tissues, ((0, 0), (12, 12), (12, 12)))
    near = ndimage.maximum_filter1d(tissues[:, ::2, ::2] > 0, 21, axis=0)
    hull = np.stack([convex_hull_image(plane) for plane in near])
    steps = SPACING_MM * [1, 2, 2]
    outside_mm = ndimage.distance_transform_edt(~hull, steps) - ndimage.distance_transform_edt(hull, steps)
    outside_mm = ndimage.zoom(ndimage.gaussian_filter(outside_mm, 2), np.divide(tissues.shape, hull.shape), order=1)
    layers = np.array([Tissue.FAT, Tissue.MUSCLE, Tissue.OUTER_FAT, Tissue.MUSCLE, Tissue.AIR], np.uint8)
    wall = layers[np.digitize(outside_mm, [-5, 6, 20, 22])]
    lining = ndimage.binary_dilation(any_of(tissues, (Tissue.AIR, Tissue.BONE)), iterations=2)
    wall[lining] = Tissue.MUSCLE
    return np.where(tissues == Tissue.FAT, wall, tissues)


def _curve(waypoints: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Points about a millimetre apart."""
    along = np.concatenate([[0], (np.linalg.norm(np.diff(waypoints, axis=0), axis=1) + 0.1).cumsum()])
    return make_interp_spline(along, waypoints, k=min(2, len(along) - 1))(np.arange(0, along[-1], 1.0))


class _Details:
    def __init__(self, random: Generator, tissues: np.ndarray) -> None:
        self.random, self.tissues = random, tissues
        self.gland = positions_mm(any_of(tissues, GLAND))
        self._aorta = positions_mm(tissues == Tissue.AORTA)
        neck_side = self.aorta(self.gland[:, 0].mean())[2] - 10
        across = self.gland[np.argsort(np.abs(self.gland[:, 2] - neck_side))[: len(self.gland) // 10]]
        # The uncinate process lies in the same plane, lower and further back.
        forwards = across[:, 0] - across[:, 1]
        self.neck = across[forwards >= np.median(forwards)].mean(0)
        body = self.gland[self.gland[:, 2] >= min(self.neck[2] + 8, np.percentile(self.gland[:, 2], 80))]
        by_distance = body[np.argsort(np.linalg.norm(body - self.neck, axis=1))]
        self.body_line = np.array([part.mean(0) for part in np.array_split(by_distance, 6)])

        self._box = bounding_box(any_of(tissues, GLAND), 24) or ()
        solid = any_of(tissues[self._box][::2, ::2, ::2], (*GLAND, Tissue.DUODENUM, Tissue.AORTA))
        clearance_mm = ndimage.distance_transform_edt(~solid, 2 * SPACING_MM)
        self._nearest_free = ndimage.distance_transform_edt(clearance_mm < 4.1, 2 * SPACING_MM, False, True)

    def aorta(self, height: float) -> np.ndarray:
        distance = np.abs(self._aorta[:, 0] - height)
        return np.array([height, *self._aorta[distance <= distance.min() + 3, 1:].mean(0)])

    def centre_of(self, tissue: Tissue, default: np.ndarray) -> np.ndarray:
        points = 2 * positions_mm(self.tissues[::2, ::2, ::2] == tissue)
        points = points[np.abs(points[:, 0] - default[0]) < 25]
        return np.array([default[0], *points[:, 1:].mean(0)]) if len(points) else default

    def jittered(self, waypoints: Sequence[np.ndarray] | np.ndarray, deviation_mm: float = 2.5) -> np.ndarray:
        return waypoints + self.random.normal(0, deviation_mm, np.shape(waypoints))

    def around_gland(self, line: np.ndarray) -> np.ndarray:
        """The line, pushed out of the gland so that it runs along its surface."""
        corner = np.array([part.start for part in self._box])
        for _ in range(2):
            cells = np.rint((line / SPACING_MM - corner) / 2).astype(int)
            cells = cells.clip(0, np.array(self._nearest_free.shape[1:]) - 1)
            pushed = line + (self._nearest_free[:, *cells.T].T - cells) * 2 * SPACING_MM
            line = ndimage.gaussian_filter1d(pushed, 4, axis=0, mode="nearest")
        return line

    def tube(self, line: np.ndarray, radius_mm: float, tissue: Tissue, over: Sequence[Tissue] = _SOFT) -> None:
        reach = np.ceil(radius_mm / SPACING_MM).astype(int)
        cube = np.argwhere(np.ones(2 * reach + 1, bool)) - reach
        line = line[:: max(int(radius_mm / 2.5), 1), None]
        voxels = np.rint(line / SPACING_MM).astype(int) + cube
        voxels = voxels[(((voxels * SPACING_MM - line) ** 2).sum(-1) <= radius_mm**2)]
        inside = tuple(voxels[((voxels >= 0) & (voxels < self.tissues.shape)).all(1)].T)
        self.tissues[inside] = np.where(any_of(self.tissues[inside], over), tissue, self.tissues[inside])

    def vessel(self, waypoints: Sequence[np.ndarray], radii_mm: tuple[float, float], tissue: Tissue) -> np.ndarray:
        line = self.around_gland(_curve(self.jittered(waypoints)))
        self.tube(line, self.random.uniform(*radii_mm), tissue)
        return line

    def wandering(self, start: np.ndarray, step_mm: float) -> np.ndarray:
        steps = self.random.normal(0, step_mm, 3) + self.random.normal(0, 0.7 * step_mm, (4, 3))
        return _curve(start + steps.cumsum(0) - steps[0])

    def add_portal_system(self) -> None:
        vein, height = Tissue.PORTAL_VEIN_AND_SPLENIC_VEIN, self.neck[0]
        confluence = self.neck + np.array([-2, 13, 0])
        if self.random.random() < 0.7:
            self.tissues[self.tissues == vein] = Tissue.FAT
            hilum = [confluence + step for step in ([16, 5, -14], [32, 10, -34])]
            portal = self.around_gland(_curve(self.jittered([confluence, *hilum])))
            self.tube(portal, self.random.uniform(5, 7.5), vein, (*_SOFT, Tissue.LIVER))
            behind = self.body_line + np.array([self.random.uniform(-2, 6), 11, -4])
            spleen = self.centre_of(Tissue.SPLEEN, behind[-1] + np.array([8, 10, 20]))
            self.vessel([confluence, *behind, (behind[-1] + spleen) / 2], (3, 5.2), vein)
        lower = self.aorta(height - 90) + np.array([0, -48, -14])
        mesenteric = self.around_gland(_curve(self.jittered([confluence, confluence + np.array([-28, -6, 3]), lower])))
        radius_mm = self.random.uniform(4.2, 6.5)
        self.tube(mesenteric[:30], radius_mm, vein)
        self.tube(mesenteric[30:], 0.85 * radius_mm, Tissue.MESENTERIC_VEIN)
        for _ in range(5):
            branch = self.wandering(self.random.choice(mesenteric[20:]), 10)
            self.tube(branch, self.random.uniform(1.3, 3), Tissue.MESENTERIC_VEIN)

    def add_arteries(self) -> None:
        height = self.neck[0] + self.random.normal(0, 4)
        bends = ((0, -8, 0), (-8, -23, 1), (-35, -30, 2), (-90, -42, 2))
        mesenteric = [self.aorta(height + up) + np.array([0, back, left]) for up, back, left in bends]
        self.vessel(mesenteric, (2.7, 4.2), Tissue.ARTERY)
        origin = self.aorta(height + 17)
        fork = origin + np.array([2, -27, 0])
        self.tube(_curve([origin, fork]), self.random.uniform(2.7, 4), Tissue.ARTERY)
        self.vessel([fork, fork + np.array([0, -8, -22]), fork + np.array([18, -2, -42])], (1.8, 2.8), Tissue.ARTERY)
        tortuous = self.jittered(self.body_line[1:] + np.array([11, 4, 3]), self.random.uniform(1, 7))
        self.vessel([fork, *tortuous, tortuous[-1] + np.array([8, 12, 22])], (2, 3.3), Tissue.ARTERY)

    def add_retroperitoneum(self) -> None:
        aorta = self.aorta(self.neck[0] - self.random.uniform(10, 28))
        cava = self.centre_of(Tissue.INFERIOR_VENA_CAVA, aorta + np.array([0, 0, -28]))
        left = self.centre_of(Tissue.KIDNEY_LEFT, aorta + np.array([0, 35, 65]))
        right = self.centre_of(Tissue.KIDNEY_RIGHT, aorta + np.array([-8, 35, -75]))
        crossing = [aorta + np.array([0, -14, 0]), aorta + np.array([0, -6, 24])]
        self.vessel([cava, *crossing, left], (3, 5.2), Tissue.SYSTEMIC_VEIN)
        self.vessel([cava, right], (3, 4.5), Tissue.SYSTEMIC_VEIN)
        for kidney, side in ((left, 1), (right, -1)):
            self.vessel([aorta, aorta + np.array([0, 11, 26 * side]), kidney], (1.8, 2.8), Tissue.ARTERY)
            bends = ((-25, 12, 12), (10, 5, 15), (35, -5, 13), (55, -15, 4))
            crus = [self.aorta(self.neck[0] + up) + np.array([0, back, side * out]) for up, back, out in bends]
            self.tube(_curve(crus), self.random.uniform(3, 6.5), Tissue.MUSCLE, [Tissue.FAT])

    def add_ducts(self) -> None:
        head = self.gland[self.gland[:, 2] <= max(self.neck[2], np.percentile(self.gland[:, 2], 20))]
        papilla = head[head[:, 0] <= np.percentile(head[:, 0], 35)].mean(0) + np.array([0, 4, -6])
        duct = _curve([papilla, head.mean(0), self.neck, *self.body_line])
        self.tube(duct, self.random.choice([0.9, 1.2, 1.6, 3]), Tissue.PANCREATIC_DUCT, [Tissue.PANCREAS])
        bile = _curve(self.jittered([papilla, head.mean(0) + np.array([8, 8, -6]), self.neck + np.array([32, 4, -32])]))
        radius_mm = self.random.choice([1.6, 2.2, 3, 4.5])
        self.tube(bile, radius_mm, Tissue.PANCREATIC_DUCT, [Tissue.PANCREAS])
        self.tube(bile, radius_mm, Tissue.BILE_DUCT, [Tissue.FAT])

    def add_mesentery(self) -> None:
        for _ in range(self.random.integers(0, 9)):
            start = self.random.choice(self.body_line) + self.random.normal([-28, -18, 8], 14)
            self.tube(self.wandering(start, 13), self.random.uniform(7, 12), Tissue.SMALL_BOWEL, [Tissue.FAT])
        for _ in range(self.random.integers(50, 130)):
            start = self.random.choice(self.gland) + self.random.normal([-10, -12, 0], 32)
            tissue = Tissue.ARTERY if self.random.random() < 0.3 else Tissue.MESENTERIC_VEIN
            self.tube(self.wandering(start, 8), self.random.uniform(0.7, 1.9), tissue, [Tissue.FAT])
        for _ in range(self.random.integers(0, 10)):
            start = self.neck + self.random.normal([5, 12, 0], 20)
            self.tube(self.wandering(start, 2), self.random.uniform(2, 4.5), Tissue.LYMPH_NODE, [Tissue.FAT])


def _grow(tissues: np.ndarray, growing: Sequence[Tissue], axes: Sequence[int]) -> None:
    """By one voxel, into fat."""
    grown = tissues * any_of(tissues, growing)
    for axis in axes:
        target, source = np.moveaxis(tissues, axis, 0), np.moveaxis(grown, axis, 0)
        np.copyto(target[1:], source[:-1], where=target[1:] == Tissue.FAT)
        np.copyto(target[:-1], source[1:], where=target[:-1] == Tissue.FAT)


def with_details(random: Generator, tissues: np.ndarray) -> np.ndarray:
    tissues = tissues.copy()
    if random.random() < 0.35:
        # Most glands that have a map have a tumor too, and many of those have withered.
        _grow(tissues, [Tissue.PANCREAS], (0, 1, 2))
    details = _Details(random, tissues)
    details.add_portal_system()
    details.add_arteries()
    details.add_retroperitoneum()
    details.add_ducts()
    # Outlines stop short of each other where the organs really touch, and lean patients have no fat between them.
    for round_number in range(random.choice([0, 1, 1, 2, 3, 4])):
        _grow(tissues, _GROWING, (1, 2) if round_number % 2 else (0, 1, 2))
    _grow(tissues, [Tissue.DUODENUM], (1, 2))
    details.add_mesentery()
    return tissues
