"""SIMULATED worse scans of a patient who was left out, so that thresholds are not fitted on easy scans alone."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage

from ...imaging.resample import resize
from .protocols import change_phase, make_fatty
from .stacks import CtStack, View


def _view(stack: CtStack) -> View:
    hu, organ, tumor = (
        torch.from_numpy(one.astype(np.float32)) for one in (stack.hu, stack.labels > 0, stack.labels == 2)
    )
    return View(hu, organ, tumor, stack.pixel_mm, stack.slice_mm)


def thickened(stack: CtStack, slice_mm: float) -> CtStack:
    shape = (max(min(round(len(stack.hu) * stack.slice_mm / slice_mm), len(stack.hu)), 1), *stack.hu.shape[1:])
    labels = (resize(stack.labels > 0, shape) > 0.5).astype(np.uint8) + (resize(stack.labels == 2, shape) > 0.5)
    return replace(stack, hu=resize(stack.hu, shape), labels=labels, slice_mm=stack.slice_mm * len(stack.hu) / shape[0])


def noisy(random: Generator, stack: CtStack, deviation_hu: float) -> CtStack:
    noise = ndimage.gaussian_filter(random.standard_normal(stack.hu.shape, np.float32), (0, 0.6, 0.6))
    return replace(stack, hu=stack.hu + noise * (deviation_hu / noise.std()))


def fatty(random: Generator, stack: CtStack) -> CtStack:
    view = _view(stack)
    make_fatty(random, view)
    return replace(stack, hu=view.hu.numpy())


def unenhanced(random: Generator, stack: CtStack) -> CtStack:
    view = _view(stack)
    change_phase(random, view, least_uptake=0.08, most_uptake=0.15)
    return replace(stack, hu=view.hu.numpy())


def crowded(stack: CtStack) -> CtStack:
    """As with ascites, or in a patient without fat: the planes between the organs fill with fluid."""
    return replace(stack, hu=np.where((stack.hu > -150) & (stack.hu < 20), 20 + (stack.hu - 20) / 5, stack.hu))


def worse_scans(random: Generator, stack: CtStack) -> Iterator[CtStack]:
    """From mildly to badly degraded."""
    thick = thickened(stack, 5)
    yield noisy(random, thick, 25)
    yield fatty(random, thick)
    yield noisy(random, unenhanced(random, thick), 15)
    yield noisy(random, crowded(unenhanced(random, thickened(stack, 8))), 20)


def loosely_outlined(random: Generator, stack: CtStack) -> CtStack:
    """The gland's mask as a model might draw it, straying by some millimetres into its neighbours."""
    sigma = 4 / np.array([stack.slice_mm, stack.pixel_mm, stack.pixel_mm])
    reach = ndimage.gaussian_filter((stack.labels > 0).astype(np.float32), sigma, mode="nearest")
    level = 0.4 + 0.25 * resize(random.standard_normal((4, 10, 10)), stack.hu.shape)
    return replace(stack, labels=np.maximum(stack.labels, reach > level.clip(0.1, 0.6)))
