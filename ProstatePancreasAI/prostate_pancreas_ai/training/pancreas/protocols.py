"""SIMULATED glands and scan protocols: fat in the pancreas, other contrast phases, other scanners."""

import torch
from numpy.random import Generator
from torch import Tensor

from .. import augment
from .stacks import View

_FAT_HU = -100.0


def refill_fat(hu: Tensor, blur_pixels: float) -> Tensor:
    """Pictures clipped at 0 HU have lost their fat. What is black becomes fat again, with soft edges."""
    black = (hu < 6).float()
    depth = ((augment.blur(black, blur_pixels) - 0.3) / 0.65).clamp(0, 1)
    return hu.clamp_min(0) + _FAT_HU * depth * black


def _grain(random: Generator, view: View, size_mm: float) -> Tensor:
    noise = torch.from_numpy(random.standard_normal(tuple(view.hu.shape), "float32"))
    grain = augment.blur(noise, max(size_mm / view.pixel_mm, 0.4))
    return grain / grain.std()


def make_fatty(random: Generator, view: View) -> None:
    """Fat between the lobules, more of it in some parts of the gland and towards its edge."""
    shape = tuple(view.hu.shape[1:])
    gland = augment.blur(view.organ - view.tumor, max(1.2 / view.pixel_mm, 0.4))
    rim = 1 - augment.blur(view.organ, 3.0 / view.pixel_mm)
    lobules = _grain(random, view, random.uniform(0.7, 1.8)) * random.uniform(0.08, 0.3)
    share = random.uniform(0, 0.55) + lobules + 0.1 * augment.smooth_noise(random, 1, 4, shape) + 0.3 * rim
    fatty = torch.lerp(view.hu, torch.tensor(_FAT_HU), share.clamp(0, 1) * gland)
    view.hu = torch.minimum(view.hu, fatty)


def change_phase(random: Generator, view: View, least_uptake: float, most_uptake: float = 1.8) -> None:
    """Muscle, at about 50 HU, hardly enhances; what is brighter holds contrast agent, or is bone."""
    knee, uptake = random.uniform(25, 55), augment.log_uniform(random, least_uptake, most_uptake)
    changed = torch.where(view.hu > knee, knee + (view.hu - knee) * uptake, view.hu)
    if random.random() < 0.6:
        bone = (2.5 * augment.blur((view.hu > 245).float(), 1.0) - 0.5).clamp(0, 1)
        changed = torch.lerp(changed, view.hu, bone)
    view.hu = changed


def change_scanner(random: Generator, view: View, strength: float = 1) -> None:
    shape = tuple(view.hu.shape[1:])
    hu = view.hu
    if random.random() < 0.3 * strength:
        hu = 200 * augment.bend_contrast(random, hu.clamp_min(0) / 200, 0.25) + hu.clamp_max(0)
    drift = torch.exp(0.1 * strength * augment.smooth_noise(random, 1, 4, shape))
    hu = hu * drift * augment.log_uniform(random, 0.8, 1.25) ** strength + random.normal(0, 7)
    hu = augment.change_sharpness(random, hu, max(1.5 / view.pixel_mm, 0.5))
    view.hu = augment.add_noise(random, hu, min(26 / view.pixel_mm, 22))
