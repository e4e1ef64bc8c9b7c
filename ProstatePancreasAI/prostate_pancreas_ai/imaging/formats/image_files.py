"""NIfTI, NRRD and MetaImage files."""

import errno
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ...core.errors import InputError, private
from ...core.files import whole_file
from ..acquisition import from_header_fields
from ..volume import Volume, check_size
from . import nifti
from .itk import itk_cause, itk_path, quiet_itk
from .mitk import LABEL_GROUPS
from .suffixes import ITK_READERS, check_image_output, image_suffix

_NIFTI = (".nii", ".nii.gz")


def _affine(reader: sitk.ImageFileReader) -> np.ndarray:
    affine, dimensions = np.eye(4), reader.GetDimension()
    steps = np.reshape(reader.GetDirection(), (dimensions, dimensions)) * reader.GetSpacing()
    spatial = min(dimensions, 3)
    affine[:spatial, :spatial] = steps[:spatial, :spatial]
    affine[:spatial, 3] = reader.GetOrigin()[:spatial]
    return affine


def _check_single_volume(path: Path, frames: int, components: int) -> None:
    if components > 1:
        raise InputError(
            f"{private(path)} has {components} values per voxel (an RGB image or a sequence). "
            "Export one grey 3D volume."
        )
    if frames > 1:
        raise InputError(f"{private(path)} is a 4D series of {frames} volumes. Export the one 3D volume that you want.")


def _read_by_itk(path: Path, suffix: str, layers: bool, frames: bool) -> tuple[Volume, dict[str, str]]:
    """With a last axis of frames."""
    reader = sitk.ImageFileReader()
    reader.SetImageIO(ITK_READERS[suffix])
    try:
        with quiet_itk(), itk_path(path, suffix=suffix) as name:
            reader.SetFileName(name)
            reader.ReadImageInformation()
            header = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys() if key.isascii()}
            size, components = reader.GetSize(), reader.GetNumberOfComponents()
            check_size((*size, components) if components > 1 else size, private(path))
            if not frames:
                are_layers = layers and ("Segment0_ID" in header or LABEL_GROUPS in header)
                _check_single_volume(path, int(np.prod(size[3:])), 1 if are_layers else components)
            if suffix in _NIFTI:
                nifti.check_complete(
                    path, float(header["vox_offset"]), np.prod(size, dtype=float), int(header["bitpix"])
                )
            array = sitk.GetArrayFromImage(reader.Execute())
    except RuntimeError as error:
        cause = private(itk_cause(error), "it cannot be decoded")
        raise InputError(f"{private(path)} is incomplete or damaged ({cause}). Copy or export it again.") from error
    shape = (*size, 1)[:3][::-1]
    stacked = array.reshape(*shape, -1) if components > 1 else np.moveaxis(array.reshape(-1, *shape), 0, -1)
    volume = Volume(stacked, _affine(reader), *from_header_fields(header))
    return nifti.on_sform(volume, header) if suffix in _NIFTI else volume, header


def read_image_file(path: Path, layers: bool = False, frames: bool = False) -> tuple[Volume, dict[str, str]]:
    """The volume and its header. With `layers`, a .seg.nrrd may have a last axis of overlapping layers."""
    suffix = image_suffix(path)
    if not path.exists():
        raise InputError(f"{private(path)} does not exist. Check the path.")
    if suffix is None:
        raise InputError(f"{private(path)} is not a NIfTI, NRRD or MetaImage file. For DICOM, give the folder.")
    if suffix in _NIFTI and nifti.is_version_2(path):
        volume, header = nifti.read_version_2(path)
        _check_single_volume(path, 1 if frames else volume.array.shape[3], 1)
    else:
        volume, header = _read_by_itk(path, nifti.true_suffix(path) if suffix in _NIFTI else suffix, layers, frames)
    if not np.isfinite(volume.affine).all() or abs(np.linalg.det(volume.affine)) < 1e-12:
        raise InputError(f"{private(path)} has no valid spacing or orientation. Export it again.")
    return volume if volume.array.shape[3] > 1 or frames else replace(volume, array=volume.array[..., 0]), header


def read_frames(path: Path) -> list[Volume]:
    """The 3D volumes of a 4D series."""
    series = read_image_file(path, frames=True)[0]
    return [series.with_array(frame) for frame in np.moveaxis(series.array, 3, 0)]


def _itk_image(volume: Volume, header: dict[str, str]) -> sitk.Image:
    image = sitk.GetImageFromArray(volume.array, isVector=volume.array.ndim == 4)
    spacing = volume.grid.spacing[::-1]
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(volume.affine[:3, 3].tolist())
    image.SetDirection((volume.affine[:3, :3] / spacing).ravel().tolist())
    for key, value in header.items():
        image.SetMetaData(key, value)
    return image


def write_image_file(volume: Volume, path: Path, header: dict[str, str] | None = None, compress: bool = True) -> None:
    check_image_output(path)
    with whole_file(path) as draft, quiet_itk():
        if image_suffix(path) in _NIFTI and nifti.is_sheared(volume.affine):
            with itk_path(draft, writing=True) as name:
                nifti.write_sheared(volume, Path(name))
            return
        try:
            with itk_path(draft, writing=True) as name:
                sitk.WriteImage(_itk_image(volume, header or {}), name, compress, 1)
            # Some of ITK's writers do not notice a full disk.
            read_image_file(draft, layers=True)
        except (RuntimeError, InputError) as error:
            raise OSError(errno.EIO, "the file could not be written whole; the disk may be full") from error
