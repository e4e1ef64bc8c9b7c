"""Two exams of one patient, registered on an organ: first by its outline, then by the tissue in and around it."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from .resample import resample
from .volume import Grid, Volume

_MARGIN_MM = 15
_RIM_MM = 4
_CUBES_IN_ORGAN = 15_000
_CT_RANGE_HU = (-150, 250)
# The tissue refines what the outlines found. It may not undo it.
_MOST_DICE_LOST = 0.05


@dataclass(frozen=True, eq=False)
class Exam:
    scan: Volume
    organ: Volume
    """A mask, on any grid."""


@dataclass(frozen=True, eq=False)
class RigidFit:
    matrix: np.ndarray
    """From a place in the first exam to the same place in the second, in LPS."""
    dice: float
    """Of the organ's two outlines."""
    correlation: float
    """Of the two scans' detail, in the organ and a rim around it."""

    @property
    def degrees(self) -> float:
        return float(np.degrees(np.arccos(np.clip((np.trace(self.matrix[:3, :3]) - 1) / 2, -1, 1))))

    def forward(self, position: np.ndarray) -> np.ndarray:
        return self.matrix[:3, :3] @ position + self.matrix[:3, 3]

    def back(self, position: np.ndarray) -> np.ndarray:
        return self.matrix[:3, :3].T @ (position - self.matrix[:3, 3])


@dataclass(frozen=True, eq=False)
class _Cubes:
    """An exam near its organ, on cubes along the patient's axes."""

    organ: sitk.Image
    detail: sitk.Image
    judged: sitk.Image
    centre: np.ndarray

    @classmethod
    def of(cls, exam: Exam, step_mm: float, is_ct: bool) -> "_Cubes":
        from scipy import ndimage  # slow to import

        positions = exam.organ.grid.positions(np.argwhere(exam.organ.array))
        affine = np.diag([step_mm, step_mm, step_mm, 1.0])
        affine[:3, 3] = positions.min(0) - _MARGIN_MM
        sizes = np.ceil((np.ptp(positions, axis=0) + 2 * _MARGIN_MM) / step_mm).astype(int) + 1
        grid = Grid(tuple(sizes[::-1].tolist()), affine)
        organ = resample(exam.organ.with_array(exam.organ.array.astype(np.float32)), grid)
        near = exam.scan.cropped(exam.scan.grid.box_within(grid.corners()))
        softened = ndimage.gaussian_filter(
            np.nan_to_num(near.array.astype(np.float32)), step_mm / 2 / near.grid.spacing
        )
        values = resample(near.with_array(softened), grid, fill=np.nan)
        is_scanned = np.isfinite(values)
        values = np.nan_to_num(values).clip(*_CT_RANGE_HU) if is_ct else np.nan_to_num(values)

        def blurred(cubes: float) -> np.ndarray:
            weight = ndimage.gaussian_filter(is_scanned.astype(np.float32), cubes)
            return ndimage.gaussian_filter(values * is_scanned, cubes) / np.maximum(weight, 1e-3)

        # Without the slow changes, which a coil or the contrast phase make.
        detail = (blurred(0.5) - blurred(3)) * is_scanned
        judged = is_scanned & (ndimage.distance_transform_edt(organ < 0.5) * step_mm <= _RIM_MM)

        def image(array: np.ndarray) -> sitk.Image:
            made = sitk.GetImageFromArray(array)
            made.SetSpacing([step_mm] * 3)
            made.SetOrigin(affine[:3, 3].tolist())
            return made

        return cls(image(organ), image(detail), image(judged.astype(np.uint8)), positions.mean(0))


def _improved(start: sitk.Transform, method: sitk.ImageRegistrationMethod, *images: sitk.Image) -> sitk.Transform:
    transform = sitk.Euler3DTransform(start)
    transform.MakeUnique()
    method.SetInitialTransform(transform)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(1.0, 0.01, 150, gradientMagnitudeTolerance=1e-12)
    # A turn by one radian moves the organ's surface by about its radius.
    method.SetOptimizerScales([400.0] * 3 + [1.0] * 3)
    # ITK gives up where the two no longer overlap. The fit is then judged as it stands.
    with suppress(RuntimeError):
        method.Execute(*images)
    return transform


def _judged(transform: sitk.Transform, first: _Cubes, second: _Cubes) -> RigidFit:
    def moved(image: sitk.Image) -> np.ndarray:
        return sitk.GetArrayFromImage(sitk.Resample(image, first.organ, transform))

    own, other = (sitk.GetArrayFromImage(cubes.organ) > 0.5 for cubes in (first, second))
    dice = 2 * (own & (moved(second.organ) > 0.5)).sum() / (own.sum() + other.sum())
    judged = sitk.GetArrayFromImage(first.judged) > 0
    with np.errstate(all="ignore"):
        correlation = np.corrcoef(sitk.GetArrayFromImage(first.detail)[judged], moved(second.detail)[judged])[0, 1]
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
    matrix[:3, 3] = transform.TransformPoint((0.0, 0.0, 0.0))
    return RigidFit(matrix, float(dice), float(np.nan_to_num(correlation)))


def register_exams(before: Exam, after: Exam, is_ct: bool) -> RigidFit:
    step_mm = max((before.organ.array.sum() * before.organ.grid.voxel_ml * 1000 / _CUBES_IN_ORGAN) ** (1 / 3), 1.0)
    first, second = (_Cubes.of(exam, float(step_mm), is_ct) for exam in (before, after))
    centred = sitk.Euler3DTransform(first.centre.tolist(), 0, 0, 0, (second.centre - first.centre).tolist())
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMeanSquares()
    method.SetShrinkFactorsPerLevel([2])
    method.SetSmoothingSigmasPerLevel([2 * step_mm])
    by_outline = _improved(centred, method, first.organ, second.organ)
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsCorrelation()
    method.SetMetricFixedMask(first.judged)
    method.SetShrinkFactorsPerLevel([2, 1])
    method.SetSmoothingSigmasPerLevel([1.5 * step_mm, 0])
    by_tissue = _improved(by_outline, method, first.detail, second.detail)
    rough, fine = (_judged(transform, first, second) for transform in (by_outline, by_tissue))
    return fine if fine.correlation > rough.correlation and fine.dice > rough.dice - _MOST_DICE_LOST else rough
