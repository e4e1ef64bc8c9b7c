"""Run the Hadamard U-Net slice by slice, and join its fields smoothly across the slices."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from ..imaging.resample import resize
from ..imaging.volume import bounding_box, whole_box
from ..models.runner import Model
from .base import Mapper, Request
from .prediction import Prediction

_SLICES_PER_RUN = 16
_AIR_WEIGHT = 0.02
_WAVES = 12
_DARKEST_IN_TREND = 0.01
"""Muscle lies near the usual limit of tissue, and a field must not move it out of the fit."""


@dataclass(frozen=True)
class Settings:
    pixels: int
    across_slices_mm: float
    logarithmic: bool = True
    """The published network takes plain intensities."""
    least_prominence: float = 0.0
    """A field that is less prominent than this could as well be anatomy, and is left in."""
    trend_degree: int | None = None
    """Each slice's trend of this degree is taken out first, and the network finds what it lacks of the field."""


def tissue_mask(image: np.ndarray, darkest: float = 0.04) -> np.ndarray:
    """Everything but air. Otsu's threshold would keep only fat and urine on a pelvic T2."""
    sample = image[..., ::2, ::2]
    return image > darkest * np.percentile(sample[sample > 0], 99) if (sample > 0).any() else image > 0


def network_input(stack: np.ndarray, logarithmic: bool = True) -> np.ndarray:
    """Log intensity relative to the whole scan, in which a field is a plain offset, and where there is tissue."""
    tissue = tissue_mask(stack)
    level = np.log(stack[tissue]).mean() if tissue.any() else 0.0
    if not logarithmic:
        return (stack / np.exp(level)).astype(np.float32)[:, None]
    return np.stack([np.log(np.maximum(stack / np.exp(level), 0.05)) * tissue, tissue], 1).astype(np.float32)


def log_trend(stack: np.ndarray, degree: int) -> np.ndarray:
    """The polynomial, of this degree along each axis, that best fits each square slice's log intensity.

    A network that sees the slices without it gives the same corrected image whatever slow field they came with.
    """
    tissue = tissue_mask(stack, _DARKEST_IN_TREND)
    logs = np.log(np.where(tissue, stack, 1), dtype=np.float32)
    logs = (logs - logs.sum() / max(int(tissue.sum()), 1)) * tissue
    # Air counts a little, so that the polynomial stays tame outside the body.
    weights = np.maximum(tissue, np.float32(_AIR_WEIGHT))
    terms = degree + 1
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, stack.shape[-1]), degree).astype(np.float32)
    products = (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1)
    normal = (products.T @ weights @ products).reshape(-1, terms, terms, terms, terms).swapaxes(2, 3)
    moments = basis.T @ (weights * logs) @ basis
    coefficients = np.linalg.solve(normal.reshape(-1, terms**2, terms**2), moments.reshape(-1, terms**2, 1))
    return basis @ coefficients.reshape(-1, terms, terms) @ basis.T


def _as_waves(fields: np.ndarray) -> np.ndarray:
    """Only the cosines that the network can give too. It could not take back a polynomial's steep ends."""
    waves = fft.dctn(fields, axes=(1, 2), norm="ortho")[:, :_WAVES, :_WAVES]
    return fft.idctn(waves, s=fields.shape[1:], axes=(1, 2), norm="ortho")


def prominence(image: np.ndarray, log_field: np.ndarray) -> float:
    """The field's spread against that of the tissue it leaves. Uneven anatomy alone gives the network some field."""
    tissue = tissue_mask(image)
    if not tissue.any():
        return 0.0
    return float(log_field[tissue].std() / max((np.log(image[tissue]) - log_field[tissue]).std(), 1e-6))


def hadamard_log_field(image: np.ndarray, slice_mm: float, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The log field at the latent's mean, and its standard deviation over the latent. Slices are the first axis."""
    settings = model.card.settings(Settings)
    # Padding is not part of the field of view that the network knows.
    box = bounding_box(image > 0) or whole_box(image.shape)
    stack = resize(image[box], (len(image[box]), settings.pixels, settings.pixels))
    trend = np.zeros_like(stack) if settings.trend_degree is None else log_trend(stack, settings.trend_degree)
    inputs = network_input(stack / np.exp(trend), settings.logarithmic)
    answers = [model.run(inputs[at : at + _SLICES_PER_RUN]) for at in range(0, len(inputs), _SLICES_PER_RUN)]
    rest, deviation = (np.concatenate(parts) for parts in zip(*answers, strict=True))
    maps = []
    for by_slice in (_as_waves(resize(trend, rest.shape)) + rest, deviation):
        coarse = ndimage.gaussian_filter1d(by_slice, settings.across_slices_mm / slice_mm, axis=0, mode="nearest")
        margins = [(part.start, size - part.stop) for part, size in zip(box, image.shape, strict=True)]
        maps.append(np.pad(resize(coarse, image[box].shape), margins, "edge"))
    is_anatomy = settings.least_prominence and prominence(image, maps[0]) < settings.least_prominence
    return np.zeros_like(maps[0]) if is_anatomy else maps[0], maps[1]


class HadamardField(Mapper):
    has_threshold = False

    def predict(self, request: Request) -> Prediction:
        scan = request.scan
        field, deviation = hadamard_log_field(np.maximum(scan.array, 0), scan.grid.spacing[0], self.model)
        maps = {"log_field": scan.with_array(field), "log_field_deviation": scan.with_array(deviation)}
        return Prediction(scan.grid, maps=maps)
