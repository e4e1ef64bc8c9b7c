"""Cross-entropy and Dice, where a label may stand for several classes."""

from collections.abc import Collection, Sequence, Set

import numpy as np
import torch
from torch import Tensor

from ....anatomy.targets import PROSTATE
from ...losses import UNKNOWN
from ...volumes.loss import some_voxels
from .outlines import Outlines

Nested = Collection[tuple[str, str]]


def label_names(classes: Sequence[str]) -> list[str]:
    """What the values of a stored case's labels are: the classes, and the whole gland if it is not one."""
    has_zones = set(PROSTATE.parts) <= set(classes) and PROSTATE.whole not in classes
    return [*classes, *([PROSTATE.whole] if has_zones else [])]


def _meaning(classes: Sequence[str], drawn: Set[str], open_: Set[str], nested: Nested) -> np.ndarray:
    """For each label, the classes that such a voxel may be. Those in `open_` may lie wherever nothing excludes them."""
    names = label_names(classes)
    undivided = open_ & set(PROSTATE.parts) if PROSTATE.whole in drawn else set()
    meaning = np.zeros((len(names), len(classes)), np.float32)
    meaning[0] = [kind == "background" or kind in open_ - undivided for kind in classes]
    for row, name in enumerate(names):
        if name in drawn:
            own = {name} if name in classes else undivided
            hidden = {inner for inner, outer in nested if outer in own and inner in open_}
            meaning[row] = [kind in own | hidden for kind in classes]
    return meaning


def training_labels(outlines: Outlines, classes: Sequence[str], nested: Nested) -> tuple[np.ndarray, np.ndarray]:
    """A case's labels, and for each value the classes that it may be.

    A structure that the case does not outline may lie in its background, or in one that holds it in other cases.
    A second set of values is for the slices that leave open a structure which is drawn on others.
    """
    names = label_names(classes)
    drawn = outlines.masks.keys() & set(names)
    lacking = set(classes[1:]) - drawn
    sparse = drawn & outlines.sparse.keys()
    left_open = lacking | sparse | (set(PROSTATE.parts) if PROSTATE.whole in sparse else set())
    on_other_slices = _meaning(classes, drawn, left_open, nested)
    if PROSTATE.whole in sparse:
        on_other_slices[0] = [kind == "background" or kind in left_open for kind in classes]
    meaning = np.concatenate([_meaning(classes, drawn, lacking, nested), on_other_slices])
    labels = outlines.label_map({name: value for value, name in enumerate(names)})
    labels[outlines.unchecked(sparse)] += len(names)
    says_nothing = ~meaning.any(1) | meaning.all(1)
    labels = np.where(says_nothing, UNKNOWN, np.arange(len(meaning))).astype(np.uint8)[labels]
    labels[outlines.ignored.box][outlines.ignored.voxels] = UNKNOWN
    return labels, meaning


def ambiguous_label_loss(packed_logits: Tensor, labels: Tensor, meaning: Tensor) -> Tensor:
    logits, labels = some_voxels(packed_logits, labels)
    of_labels = meaning @ logits.softmax(1)
    known = labels != UNKNOWN
    of_own_label = of_labels.gather(1, labels * known).clamp_min(1e-8)
    cross_entropy = -(of_own_label.log() * known).sum() / known.sum().clamp_min(1)

    count = meaning.shape[1] // 2
    wanted = labels == torch.arange(1, count, device=labels.device)[:, None]
    predicted = of_labels[:, 1:count] * (labels < count)
    sizes = wanted.sum((0, 2))
    dice = (2 * (predicted * wanted).sum((0, 2)) + 1) / (predicted.sum((0, 2)) + sizes + 1)
    is_shown = sizes > 0
    return cross_entropy + ((1 - dice) * is_shown).sum() / is_shown.sum().clamp_min(1)
