"""NIfTI, NRRD and MetaImage files."""

import errno
import gzip
import io
import shutil
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.files import whole_file
from .acquisition import from_header_fields
from .itk import itk_cause, quiet_itk
from .suffixes import ITK_READERS, check_image_output, image_suffix
from .volume import Volume, check_size, swap_lps_ras

_SFORM_OFFSET = 280


def _check_nifti_complete(path: Path, header: dict[str, str], voxels: float) -> None:
    """ITK reads a NIfTI file that was cut short without complaint, and fills the rest with zeros."""
    needed = float(header["vox_offset"]) + voxels * int(header["bitpix"]) / 8
    try:
        with (gzip.open if path.name.lower().endswith(".gz") else open)(path, "rb") as stream:
            complete = stream.seek(0, io.SEEK_END) >= needed
    except (EOFError, zlib.error, gzip.BadGzipFile):
        complete = False
    if not complete:
        raise InputError(f"{path} is incomplete or damaged, perhaps by a failed copy. Copy it again.")


def _is_sheared(affine: np.ndarray) -> bool:
    axes = affine[:3, :3] / np.maximum(np.linalg.norm(affine[:3, :3], axis=0), 1e-12)
    return bool(np.abs(axes.T @ axes - np.eye(3)).max() > 2e-4)


def _write_sheared_nifti(image: sitk.Image, affine: np.ndarray, path: Path) -> None:
    """ITK would straighten the grid. It writes the nearest straight one as the qform, and the sform is then
    put right.
    """
    left, _, right = np.linalg.svd(np.reshape(image.GetDirection(), (3, 3)))
    image.SetDirection((left @ right).ravel().tolist())
    plain = path.with_name(path.name.removesuffix(".gz"))
    sitk.WriteImage(image, str(plain))
    with plain.open("rb+") as stream:
        stream.seek(_SFORM_OFFSET)
        stream.write(swap_lps_ras(affine)[:3].astype(np.float32).tobytes())
    if plain != path:
        with plain.open("rb") as source, gzip.open(path, "wb", 1) as packed:
            shutil.copyfileobj(source, packed)


def _affine(reader: sitk.ImageFileReader, header: dict[str, str]) -> np.ndarray:
    affine, dimensions = np.eye(4), reader.GetDimension()
    steps = np.reshape(reader.GetDirection(), (dimensions, dimensions)) * reader.GetSpacing()
    spatial = min(dimensions, 3)
    affine[:spatial, :spatial] = steps[:spatial, :spatial]
    affine[:spatial, 3] = reader.GetOrigin()[:spatial]
    if int(header.get("sform_code", 0)) > 0:
        # ITK straightens a sheared NIfTI, such as a gantry-tilted CT, which moves the anatomy.
        stored = np.eye(4)
        stored[:3] = [header[f"srow_{axis}"].split() for axis in "xyz"]
        if _is_sheared(stored):
            return swap_lps_ras(stored)
    return affine


def read_image_file(path: Path, layers: bool = False, frames: bool = False) -> tuple[Volume, dict[str, str]]:
    """The volume and its header. With `layers`, a .seg.nrrd may have a last axis of overlapping layers."""
    suffix = image_suffix(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if suffix is None:
        raise InputError(f"{path} is not a NIfTI, NRRD or MetaImage file. For DICOM, give the folder.")
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(ITK_READERS[suffix])
    try:
        with quiet_itk():
            reader.ReadImageInformation()
            header = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys() if key.isascii()}
            size, components = reader.GetSize(), reader.GetNumberOfComponents()
            check_size((*size, components) if components > 1 else size, str(path))
            if not frames:
                _check_single_volume(path, size, 1 if layers and "Segment0_ID" in header else components)
            if "vox_offset" in header:
                _check_nifti_complete(path, header, np.prod(size, dtype=float))
            array = sitk.GetArrayFromImage(reader.Execute())
    except RuntimeError as error:
        raise InputError(f"{path} is incomplete or damaged ({itk_cause(error)}). Copy or export it again.") from error
    affine = _affine(reader, header)
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine)) < 1e-12:
        raise InputError(f"{path} has no valid spacing or orientation. Export it again.")
    shape = (*size, 1)[:3][::-1]
    stacked = array.reshape(*shape, -1) if components > 1 else np.moveaxis(array.reshape(-1, *shape), 0, -1)
    return Volume(
        stacked if stacked.shape[3] > 1 or frames else stacked[..., 0], affine, *from_header_fields(header)
    ), header


def read_frames(path: Path) -> list[Volume]:
    """The 3D volumes of a 4D series."""
    series = read_image_file(path, frames=True)[0]
    return [series.with_array(frame) for frame in np.moveaxis(series.array, 3, 0)]


def _check_single_volume(path: Path, size: tuple[int, ...], components: int) -> None:
    if components > 1:
        raise InputError(
            f"{path} has {components} values per voxel (an RGB image or a sequence). Export one grey 3D volume."
        )
    if (frames := int(np.prod(size[3:]))) > 1:
        raise InputError(f"{path} is a 4D series of {frames} volumes. Export the one 3D volume that you want.")


def write_image_file(volume: Volume, path: Path, header: dict[str, str] | None = None, compress: bool = True) -> None:
    check_image_output(path)
    image = sitk.GetImageFromArray(volume.array, isVector=volume.array.ndim == 4)
    spacing = volume.grid.spacing[::-1]
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(volume.affine[:3, 3].tolist())
    image.SetDirection((volume.affine[:3, :3] / spacing).ravel().tolist())
    for key, value in (header or {}).items():
        image.SetMetaData(key, value)
    with whole_file(path) as draft, quiet_itk():
        try:
            if path.name.endswith((".nii", ".nii.gz")) and _is_sheared(volume.affine):
                _write_sheared_nifti(image, volume.affine, draft)
            else:
                sitk.WriteImage(image, str(draft), compress, 1)
            # Some of ITK's writers do not notice a full disk.
            read_image_file(draft, layers=True)
        except (RuntimeError, InputError) as error:
            raise OSError(errno.EIO, "the file could not be written whole; the disk may be full") from error
