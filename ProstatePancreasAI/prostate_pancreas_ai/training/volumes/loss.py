"""Cross-entropy and Dice, for labels that may leave out whole structures and whole slices."""

import torch
from monai.losses import DiceLoss
from torch import Tensor

from ..losses import UNKNOWN

_dice = DiceLoss(batch=True, smooth_nr=1.0, smooth_dr=1.0, reduction="none")


def some_voxels(packed_logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Two opposite corners of each cube of eight voxels. They teach as much as all eight, in a quarter of the time."""
    corner = torch.randint(2, (3,))
    logits, wanted = [], []
    for depth, row, column in (corner.tolist(), (1 - corner).tolist()):
        logits.append(packed_logits[:, depth, row, column].flatten(2))
        wanted.append(labels[:, depth::2, row::2, column::2].flatten(1))
    return torch.cat(logits, 2).float().contiguous(), torch.cat(wanted, 1)[:, None].long()


def partial_label_loss(packed_logits: Tensor, labels: Tensor, outlined: Tensor) -> Tensor:
    """A structure that a sample does not outline counts as its background. The first structure weighs as all others."""
    logits, labels = some_voxels(packed_logits, labels)
    probabilities = logits.softmax(1)
    known = labels != UNKNOWN
    is_background = ~outlined
    is_background[:, 0] = True
    of_background = is_background[:, None].float() @ probabilities
    of_label = torch.where(labels == 0, of_background, probabilities.gather(1, labels * known))
    cross_entropy = -(of_label.clamp_min(1e-8).log() * known).sum() / known.sum().clamp_min(1)

    wanted = labels == torch.arange(logits.shape[1], device=labels.device)[:, None]
    counted = known & outlined[:, :, None]
    first, *others = _dice(probabilities * counted, wanted.float()).flatten()[1:]
    is_shown = wanted.any(2).any(0)[2:]
    if not is_shown.any():
        return cross_entropy + first
    return cross_entropy + first + torch.stack(others)[is_shown].mean() / 2
