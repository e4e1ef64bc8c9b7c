"""The Hadamard U-Net's losses. Every tensor is (slices, rows, columns), on the field's coarse grid."""

import torch
from torch import Tensor

from ....networks.hadamard import HadamardUNet

Answer = tuple[Tensor, ...]


def _fields(network: HadamardUNet, answer: Answer, wanted: Tensor, tissue: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The field at the prior's mean, one drawn from the posterior, and the paper's KL, variation and sparsity."""
    fields, prior, sparsity = answer
    plain = network.field_at(fields, prior[:, 0])
    posterior = network.posterior(((wanted - plain.detach()) * tissue)[:, None] * 4).reshape(prior.shape) + prior
    sampled = network.field_at(fields, posterior[:, 0] + torch.randn_like(prior[:, 0]) * (posterior[:, 1] / 2).exp())
    normals = [torch.distributions.Normal(latent[:, 0], (latent[:, 1] / 2).exp()) for latent in (posterior, prior)]
    divergence = torch.distributions.kl_divergence(*normals).sum(1).mean()
    variation = sampled.diff(dim=1).abs().mean() + sampled.diff(dim=2).abs().mean()
    return plain, sampled, 0.002 * divergence + 0.02 * variation + 0.001 * sparsity


def _image_error(field: Tensor, wanted: Tensor, image: Tensor) -> Tensor:
    return (image * ((-field).exp() - (-wanted).exp())).square()


def published_loss(network: HadamardUNet, answer: Answer, wanted: Tensor, tissue: Tensor, image: Tensor) -> Tensor:
    """The squared error of the corrected image."""
    _, sampled, penalties = _fields(network, answer, wanted, tissue)
    return 10 * (_image_error(sampled, wanted, image).mean() + penalties)


def field_loss(network: HadamardUNet, answer: Answer, wanted: Tensor, tissue: Tensor, image: Tensor) -> Tensor:
    """Mostly the error of the log field, in which dark tissue counts as much as bright."""
    plain, sampled, penalties = _fields(network, answer, wanted, tissue)
    field_error = sum(((field - wanted).square() * (tissue + 0.02)).mean() for field in (plain, sampled))
    return 10 * (field_error + 0.2 * (tissue * _image_error(sampled, wanted, image).clamp_max(1)).mean() + penalties)


def gland_loss(network: HadamardUNet, answer: Answer, slope: Tensor, gland: Tensor, slices_per_scan: int) -> Tensor:
    """How far the field's shape inside the gland is from `slope`. The gland says nothing of the field's level."""
    error = network.field_at(answer[0], answer[1][:, 0]) - slope
    error, gland = (part.reshape(len(part) // slices_per_scan, -1) for part in (error, gland))
    area = gland.sum(1, keepdim=True) + 1
    level = (error * gland).sum(1, keepdim=True) / area
    return 10 * ((error - level).square() * gland).sum() / area.sum().clamp_min(100)
