"""N4 bias field estimation (Tustison et al. 2010), through SimpleITK."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError


@dataclass(frozen=True)
class N4Settings:
    shrink: int = 4
    levels: int = 4
    iterations: int = 50
    convergence: float = 0.001
    fwhm: float = 0.15

    def __post_init__(self) -> None:
        if (
            min(self.shrink, self.iterations) < 1
            or not 1 <= self.levels <= 6
            or not self.fwhm > 0
            or not self.convergence >= 0
        ):
            raise InputError(
                "For N4, give a shrink factor and iterations of 1 or more, 1 to 6 levels, and a positive FWHM."
            )


def n4_log_field(image: np.ndarray, tissue: np.ndarray, spacing: np.ndarray, settings: N4Settings) -> np.ndarray:
    """An axis is never shrunk to fewer than four samples."""
    # N4 needs two samples along each axis.
    repeats = [2 if size == 1 else 1 for size in image.shape]
    whole, mask = (sitk.GetImageFromArray(np.tile(array, repeats)) for array in (image, tissue.view(np.uint8)))
    for itk_image in (whole, mask):
        itk_image.SetSpacing(spacing[::-1].tolist())
    factors = np.clip(np.array(image.shape) // 4, 1, settings.shrink)
    small, small_mask = (sitk.Shrink(itk_image, factors[::-1].astype(int).tolist()) for itk_image in (whole, mask))
    if sitk.GetArrayViewFromImage(small_mask).sum() < 20:
        raise InputError(
            "The mask holds too little tissue to estimate a field. Give a larger one, or a smaller shrink factor."
        )
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations([settings.iterations] * settings.levels)
    n4.SetConvergenceThreshold(settings.convergence)
    n4.SetBiasFieldFullWidthAtHalfMaximum(settings.fwhm)
    n4.Execute(small, small_mask)
    field = sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(whole))[tuple(slice(size) for size in image.shape)]
    # An image of only a few values gives N4 no histogram to sharpen, and it answers NaN.
    return np.nan_to_num(field, nan=0, posinf=0, neginf=0)
