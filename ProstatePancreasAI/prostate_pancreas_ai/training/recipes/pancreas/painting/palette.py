"""One SIMULATED patient and contrast phase: how each tissue looks, from its surface to its depth."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from .tissues import Tissue

DEPTHS = 4
"""Voxels from a tissue's surface. The last stands for all that is deeper."""

_PHASE_SHARES = {"portal": 0.58, "arterial": 0.22, "late": 0.08, "unenhanced": 0.12}
_HU_RANGES = {
    # In the order of the phases above.
    Tissue.AORTA: ((125, 230), (210, 400), (85, 135), (35, 52)),
    Tissue.PORTAL_VEIN_AND_SPLENIC_VEIN: ((130, 230), (75, 190), (90, 140), (35, 50)),
    Tissue.INFERIOR_VENA_CAVA: ((85, 175), (45, 125), (80, 125), (33, 50)),
    Tissue.PANCREAS: ((62, 130), (75, 155), (55, 92), (30, 52)),
    Tissue.LIVER: ((75, 145), (52, 100), (68, 110), (40, 66)),
    Tissue.SPLEEN: ((90, 155), (85, 170), (70, 110), (40, 55)),
    Tissue.KIDNEY_LEFT: ((135, 240), (140, 260), (105, 180), (28, 42)),
    Tissue.SMALL_BOWEL: ((60, 125), (55, 125), (52, 92), (25, 45)),
}
_IN_FAT = (Tissue.DUODENUM, Tissue.STOMACH, Tissue.SMALL_BOWEL, Tissue.LIVER, Tissue.INFERIOR_VENA_CAVA)


@dataclass(frozen=True)
class Palette:
    """Each is (tissue, depth)."""

    hu: np.ndarray
    grain_hu: np.ndarray
    """Fine texture, such as lobules."""
    mottle_hu: np.ndarray
    lumen: np.ndarray
    """How much of a hollow organ is not wall or folds, as a level of unit noise."""
    content_hu: np.ndarray
    gas: np.ndarray
    """How much of the lumen is gas, likewise."""


def _paint_solids(random: Generator, palette: Palette, is_enhanced: bool) -> None:
    hu = palette.hu
    hu[[Tissue.FAT, Tissue.OUTER_FAT]] = random.uniform(-118, -80)
    if random.random() < 0.25:  # lean, or with ascites
        hu[Tissue.FAT] = random.uniform(-80, 5)
    palette.mottle_hu[Tissue.FAT] = random.uniform(2, 13)
    palette.grain_hu[Tissue.FAT] = random.uniform(2, 10)
    hu[Tissue.AIR] = -900
    hu[Tissue.MUSCLE] = random.uniform(35, 68)
    palette.mottle_hu[Tissue.MUSCLE] = random.uniform(4, 22)
    hu[Tissue.BONE] = random.uniform(100, 270) + np.array([random.uniform(100, 400), 70, 0, 0])
    palette.mottle_hu[Tissue.BONE] = 35
    hu[Tissue.SPINAL_CORD] = random.uniform(15, 45)
    hu[[Tissue.GALLBLADDER, Tissue.BILE_DUCT]] = random.uniform(0, 30)
    hu[Tissue.GALLBLADDER, 0] += random.uniform(5, 30)
    hu[Tissue.ARTERY] = hu[Tissue.AORTA] * random.uniform(0.85, 1)
    hu[Tissue.HEART] = hu[Tissue.AORTA] * np.array([0.5, 0.5, 0.6, 0.9])
    hu[Tissue.MESENTERIC_VEIN] = hu[Tissue.PORTAL_VEIN_AND_SPLENIC_VEIN] * random.uniform(0.8, 1)
    hu[Tissue.SYSTEMIC_VEIN] = random.uniform(0.95, 1.35) * hu[Tissue.INFERIOR_VENA_CAVA]
    for tissue in (Tissue.ADRENAL_GLAND, Tissue.LYMPH_NODE, Tissue.ESOPHAGUS):
        hu[tissue] = hu[Tissue.SMALL_BOWEL] * random.uniform(0.6, 1)
    palette.mottle_hu[Tissue.LIVER] = random.uniform(2, 8)
    if is_enhanced:
        hu[Tissue.KIDNEY_LEFT, -1] *= random.uniform(0.55, 1)
        palette.mottle_hu[Tissue.KIDNEY_LEFT, -2:] = random.uniform(5, 35)
        palette.mottle_hu[Tissue.INFERIOR_VENA_CAVA] = random.uniform(2, 16)
        palette.mottle_hu[Tissue.SPLEEN] = random.uniform(0, 4) ** 2
        # The liver's vessels are painted as a lumen.
        palette.lumen[Tissue.LIVER, -1] = -random.uniform(1.6, 2.4)
        palette.content_hu[Tissue.LIVER] = hu[Tissue.PORTAL_VEIN_AND_SPLENIC_VEIN]
    hu[Tissue.KIDNEY_RIGHT] = hu[Tissue.KIDNEY_LEFT]
    palette.mottle_hu[Tissue.KIDNEY_RIGHT] = palette.mottle_hu[Tissue.KIDNEY_LEFT]


def _paint_gut(random: Generator, palette: Palette) -> None:
    wall_hu = palette.hu[Tissue.SMALL_BOWEL, 0]
    has_drunk_contrast = random.random() < 0.4
    usual_lumens = {Tissue.STOMACH: 1.6, Tissue.DUODENUM: 0.0, Tissue.SMALL_BOWEL: -0.1, Tissue.COLON: 1.5}
    usual_gas = {Tissue.STOMACH: -0.7, Tissue.DUODENUM: -1.3, Tissue.SMALL_BOWEL: -1.3, Tissue.COLON: -0.1}
    for tissue, usual_lumen in usual_lumens.items():
        palette.hu[tissue] = wall_hu * random.uniform(0.75, 1.1)
        palette.grain_hu[tissue] = random.uniform(3, 14)
        palette.mottle_hu[tissue] = random.uniform(3, 14)
        has_thick_wall = random.random() < (0.7 if tissue == Tissue.STOMACH else 0.25)
        by_depth = [-9, -3, -0.8, 0.4] if has_thick_wall else [-3, -0.3, 0.4, 0.4]
        palette.lumen[tissue] = random.normal(usual_lumen, 0.8) + np.array(by_depth)
        is_opaque = has_drunk_contrast and random.random() < 0.6
        palette.content_hu[tissue] = random.uniform(90, 380) if is_opaque else random.uniform(-5, 45)
        palette.gas[tissue] = random.normal(usual_gas[tissue], 0.6)
    palette.hu[Tissue.COLON] *= 0.6
    palette.grain_hu[Tissue.COLON, 1:] = random.uniform(10, 70)


def _paint_gland(random: Generator, palette: Palette, tumor_chance: float) -> None:
    healthy_hu = palette.hu[Tissue.PANCREAS, 0]
    fat_share = random.uniform(0.1, 0.6) if random.random() < 0.28 else random.uniform(0, 0.08)
    by_depth = np.array([random.uniform(0, 0.15), 0.02, 0, 0]) + fat_share
    palette.hu[Tissue.PANCREAS] = healthy_hu + by_depth * (-100 - healthy_hu)
    palette.grain_hu[Tissue.PANCREAS] = (random.uniform(2, 11) + 70 * min(fat_share, 0.4)) * np.array([1.8, 1.2, 1, 1])
    palette.mottle_hu[Tissue.PANCREAS] = random.uniform(2, 7) + 20 * fat_share
    for values in (palette.hu, palette.grain_hu, palette.mottle_hu):
        values[[Tissue.TUMOR, Tissue.PANCREATIC_DUCT]] = values[Tissue.PANCREAS]
    if random.random() < 0.6:
        palette.hu[Tissue.PANCREATIC_DUCT] = random.uniform(5, 50)
    if random.random() < tumor_chance:
        core_hu = random.uniform(5, max(0.8 * healthy_hu, 25))
        palette.hu[Tissue.TUMOR] = healthy_hu + (core_hu - healthy_hu) * np.array([0.5, 0.8, 0.95, 1])
        palette.grain_hu[Tissue.TUMOR] = random.uniform(2, 7)


def random_palette(random: Generator, tumor_chance: float) -> Palette:
    """A map's tumor shows with this chance, and is otherwise painted as healthy gland."""
    shape = (len(Tissue), DEPTHS)
    palette = Palette(*(np.full(shape, value, np.float32) for value in (0, 2, 2, -9, 0, -9)))
    phase = random.choice(len(_PHASE_SHARES), p=list(_PHASE_SHARES.values()))
    dose = random.random()
    for tissue, ranges in _HU_RANGES.items():
        low, high = ranges[phase]
        palette.hu[tissue] = low + (high - low) * (dose + random.random()) / 2 + random.normal(0, 0.08 * (high - low))
    _paint_solids(random, palette, is_enhanced=list(_PHASE_SHARES)[phase] != "unenhanced")
    _paint_gut(random, palette)
    _paint_gland(random, palette, tumor_chance)
    for tissue in _IN_FAT:
        # A plane of fat that is thinner than a voxel shows as a dark rim.
        fat_share = max(random.normal(0.03, 0.12), 0)
        palette.hu[tissue, 0] += fat_share * (palette.hu[Tissue.FAT, 0] - palette.hu[tissue, 0])
    return palette
