"""A SIMULATED reader corrects each draft for a few rounds. The network learns from the last one."""

import torch
from torch import Tensor, nn

from ....networks.devices import fast_precision
from ....pipelines.spread.scaling import DOT_PIXELS
from ...loop import Batch
from ...losses import UNKNOWN
from .drafts import as_a_reader_draws, faulty_draft
from .shapes import box_mean, normal, offsets_from_peak, positions, smooth_noise, uniform

_FIXES_SLICES = 0.55
_IN_ANOTHER_VIEW = 0.05
_STARTS_AFRESH = 0.55
_MOST_EARLIER_ROUNDS = 2


def _slices_along(axis: int, structure: Tensor, wrong: Tensor, has_some: Tensor) -> Tensor:
    """Evenly spaced slices, or the one that is most wrong, with now and then any other."""
    others = [dim for dim in (2, 3, 4) if dim != 2 + axis]
    at = positions(structure)[axis]
    holds = structure.any(others, keepdim=True)
    first = torch.where(holds, at, 999).amin(2 + axis, keepdim=True)
    last = torch.where(holds, at, -1).amax(2 + axis, keepdim=True)
    span = (last - first + 1).clamp_min(1)
    period = (span / uniform(structure, 1, 7.5)).clamp_min(2)
    beyond = (uniform(structure) < 0.25) * period
    is_even = ((at - first + uniform(structure) * period) % period < 1) & (at >= first - beyond) & (at <= last + beyond)
    errors = wrong.sum(others, keepdim=True) * torch.rand(holds.shape, device=holds.device)
    is_worst = at == errors.argmax(2 + axis, keepdim=True)
    is_any = holds & (torch.rand_like(errors) < 0.5 / span)
    return torch.where(uniform(structure) < torch.where(has_some, 0.7, 0.12), is_worst, is_even | is_any)


def _new_slices(structure: Tensor, wrong: Tensor, fixed: Tensor) -> Tensor:
    has_some = fixed.any((2, 3, 4), keepdim=True)
    axial, coronal, sagittal = (_slices_along(axis, structure, wrong, has_some) for axis in range(3))
    view = uniform(structure)
    return torch.where(view < 2 * _IN_ANOTHER_VIEW, torch.where(view < _IN_ANOTHER_VIEW, coronal, sagittal), axial)


def _new_mark(structure: Tensor, wrong: Tensor) -> Tensor:
    """A click, a scribble or a lasso, on one slice, deep in a large error."""
    missed = wrong & structure
    extra = wrong & ~structure
    depth = missed * box_mean(missed, 3, 9) + extra * box_mean(extra, 3, 9)
    score = depth * (1 + 0.12 * smooth_noise(depth, (6, 10, 12)) + 0.15 * torch.rand_like(depth))
    slices, rows, columns = offsets_from_peak(score)
    distance = (rows**2 + columns**2).sqrt()
    includes = (structure & (slices == 0) & (distance == 0)).any((2, 3, 4), keepdim=True)
    error = torch.where(includes, missed, extra)

    angle = uniform(depth, 0, torch.pi)
    along = rows * angle.sin() + columns * angle.cos()
    across = rows * angle.cos() - columns * angle.sin() + normal(depth, 0.02) * along**2
    scribble = error & (across.abs() <= DOT_PIXELS) & (distance < uniform(depth, 5, 25))
    lasso = torch.where(includes, missed, ~structure & (box_mean(extra, 1, 7) > 0)) & (distance < uniform(depth, 8, 70))
    kind = uniform(depth)
    mark = (distance <= DOT_PIXELS) | (scribble & (kind < 0.15)) | (lasso & (kind > 0.82))
    return (mark & (slices == 0) & wrong.any((2, 3, 4), keepdim=True)) * torch.where(includes, 1.0, -1.0)


def _answer(network: nn.Module, inputs: Tensor) -> Tensor:
    with fast_precision(inputs.device.type):
        packed = network(inputs)
    inside = packed[:, :, :, :, 1] > packed[:, :, :, :, 0]
    return inside.permute(0, 4, 1, 5, 2, 6, 3).reshape(len(inputs), 1, *inputs.shape[2:])


@torch.no_grad()
def corrected_in_rounds(network: nn.Module, batch: Batch) -> Batch:
    """Each patch serves twice. Where the prompts are forgotten, the network's answer is a draft like a real model's."""
    image, structure, is_beyond = (part[:, None].repeat(2, 1, 1, 1, 1) for part in batch)
    image = image.float() * normal(image, 0.15).exp() + normal(image, 0.12)
    draft = faulty_draft(image, structure) & ~is_beyond
    structure = as_a_reader_draws(image, structure)
    fixed = torch.zeros_like(structure)
    marks = torch.zeros_like(image)
    for remaining in range(int(torch.randint(_MOST_EARLIER_ROUNDS + 1, ())), -1, -1):
        wrong = draft != structure
        fixes_slices = uniform(image) < _FIXES_SLICES
        fixed = fixed | (_new_slices(structure, wrong, fixed) & fixes_slices & ~is_beyond)
        mark = _new_mark(structure, wrong) * ~fixes_slices
        marks = torch.where(mark != 0, mark, marks)
        inputs = torch.cat([image, draft, fixed * (2.0 * structure - 1), marks], 1)
        inputs = inputs.contiguous(memory_format=torch.channels_last_3d)
        if remaining:
            draft = torch.where(fixed, structure, _answer(network, inputs)) & ~is_beyond
            remembers = uniform(image) > _STARTS_AFRESH
            # A forgotten slice must not stay behind as a perfect one, which no real draft has.
            draft = torch.where(remembers, draft, box_mean(draft, 3, 3) > 0.5)
            fixed, marks = fixed & remembers, marks * remembers
    labels = structure.to(torch.uint8).masked_fill(is_beyond, UNKNOWN)[:, 0]
    return inputs, labels, torch.ones(len(labels), 2, dtype=torch.bool, device=labels.device)
