"""Losses that several recipes share."""

import torch
from monai.losses import DiceLoss
from torch import Tensor

UNKNOWN = 255
ANY_PART = 254
"""Inside the organ, where the mask does not say in which part."""
_dice = DiceLoss(batch=True, smooth_nr=1.0, smooth_dr=1.0)


def parts_and_whole_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy, plus Dice on each part and on their union.

    Pixels labelled UNKNOWN do not count. Those labelled ANY_PART count only for the union, so no part is favoured.
    """
    labels = labels.reshape(-1, 1, *labels.shape[-2:]).long()
    log_probabilities = logits.log_softmax(1)
    known = labels != UNKNOWN
    unparted = labels == ANY_PART
    parted = known & ~unparted
    of_label = log_probabilities.gather(1, labels * parted)
    of_union = log_probabilities[:, 1:].logsumexp(1, keepdim=True)
    cross_entropy = -(torch.where(unparted, of_union, of_label) * known).sum() / known.sum().clamp_min(1)

    predicted = of_union.exp() * known
    wanted = known & (labels > 0)
    if logits.shape[1] > 2:
        predicted = torch.cat([log_probabilities[:, 1:].exp() * parted, predicted], 1)
        wanted = torch.cat([*(labels == value for value in range(1, logits.shape[1])), wanted], 1)
    return cross_entropy + _dice(predicted, wanted.float())
