"""SIMULATED worse scans of a patient who was left out, so that thresholds are not fitted on easy scans alone."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage

from ....imaging.resample import resize
from ...volumes.patches import PatchGrid
from ...volumes.samples import Sample
from .ct_augmentation import fatty_gland, little_fat, other_phase, other_scanner
from .stacks import CtStack


def thickened(stack: CtStack, slice_mm: float) -> CtStack:
    shape = (max(min(round(len(stack.hu) * stack.slice_mm / slice_mm), len(stack.hu)), 1), *stack.hu.shape[1:])
    labels = (resize(stack.labels > 0, shape) > 0.5).astype(np.uint8) + (resize(stack.labels == 2, shape) > 0.5)
    return replace(stack, hu=resize(stack.hu, shape), labels=labels, slice_mm=stack.slice_mm * len(stack.hu) / shape[0])


def noisy(random: Generator, stack: CtStack, deviation_hu: float) -> CtStack:
    noise = ndimage.gaussian_filter(random.standard_normal(stack.hu.shape, np.float32), (0, 0.6, 0.6))
    return replace(stack, hu=stack.hu + noise * (deviation_hu / noise.std()))


def worse_scans(random: Generator, stack: CtStack) -> Iterator[CtStack]:
    for thick in (thickened(stack, 3), thickened(stack, 5)):
        for changes in ((), (other_phase,), (fatty_gland, other_phase), (little_fat, other_phase)):
            sample = Sample(torch.tensor(thick.hu[None], dtype=torch.float32), thick.labels, np.ones(2, bool))
            for augmentation in (*changes, other_scanner):
                augmentation(random, sample, PatchGrid(thick.hu.shape, tuple(thick.spacing_mm)))
            yield replace(thick, hu=sample.image[0].numpy())


def loosely_outlined(random: Generator, stack: CtStack) -> CtStack:
    """The gland's mask as a model might draw it, straying by some millimetres into its neighbours."""
    sigma = 4 / stack.spacing_mm
    reach = ndimage.gaussian_filter((stack.labels > 0).astype(np.float32), sigma, mode="nearest")
    level = 0.4 + 0.25 * resize(random.standard_normal((4, 10, 10)), stack.hu.shape)
    return replace(stack, labels=np.maximum(stack.labels, reach > level.clip(0.1, 0.6)))
