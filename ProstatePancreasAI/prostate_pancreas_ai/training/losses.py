"""Losses that several recipes share."""

import torch
from monai.losses import DiceLoss
from torch import Tensor
from torch.nn import functional

UNKNOWN = 255
_dice = DiceLoss(batch=True, smooth_nr=1.0, smooth_dr=1.0)


def parts_and_whole_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy, plus Dice on each part and on their union. Pixels labelled UNKNOWN do not count."""
    labels = labels.reshape(-1, *labels.shape[-2:]).long()
    log_probabilities = logits.log_softmax(1)
    known = (labels != UNKNOWN)[:, None]
    predicted = log_probabilities[:, 1:].exp() * known
    wanted = torch.stack([labels == value for value in range(1, logits.shape[1])], 1).float()
    if logits.shape[1] > 2:
        predicted, wanted = (torch.cat([parts, parts.sum(1, keepdim=True)], 1) for parts in (predicted, wanted))
    return functional.nll_loss(log_probabilities, labels, ignore_index=UNKNOWN) + _dice(predicted, wanted)
