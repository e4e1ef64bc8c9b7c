"""What ITK does not do for NIfTI: notice a file cut short, follow the sform, read NIfTI-2 and write a shear."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError, private
from ..volume import Grid, Volume, check_size, swap_lps_ras

_VERSION_2_STARTS = [(540).to_bytes(4, order) for order in ("little", "big")]  # type: ignore[arg-type]
_MILLIMETRES_IN = {1: 1000, 3: 0.001}
TWO_FORMS = "The NIfTI file's sform and qform disagree. The sform was used; Slicer and ITK may use the qform."


def true_suffix(path: Path) -> str:
    """By the content: browsers unpack a download and leave its name."""
    with path.open("rb") as stream:
        return ".nii.gz" if stream.read(2) == b"\x1f\x8b" else ".nii"


def _incomplete(path: Path) -> InputError:
    return InputError(f"{private(path)} is incomplete or damaged, perhaps by a failed copy. Copy it again.")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with (gzip.open if true_suffix(path) == ".nii.gz" else open)(path, "rb") as stream:
            yield stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise _incomplete(path) from error


def check_complete(path: Path, offset: float, voxels: float, bits: int) -> None:
    """ITK reads a file that was cut short without complaint, and fills the rest with zeros."""
    with _opened(path) as stream:
        if stream.seek(0, io.SEEK_END) < offset + voxels * bits / 8:
            raise _incomplete(path)


def is_version_2(path: Path) -> bool:
    with _opened(path) as stream:
        return stream.read(4) in _VERSION_2_STARTS


def _nibabel(purpose: str) -> Any:
    try:
        import nibabel
    except ModuleNotFoundError as error:
        raise InputError(f"{purpose} needs nibabel, which Slicer lacks. Use the ppai command, or NRRD.") from error
    return nibabel


def _in_lps_mm(stored: np.ndarray, units: int) -> np.ndarray:
    affine = swap_lps_ras(stored)
    affine[:3] *= _MILLIMETRES_IN.get(units & 7, 1)
    return affine


def read_version_2(path: Path) -> tuple[Volume, dict[str, str]]:
    """With a last axis of frames."""
    nibabel = _nibabel("A NIfTI-2 file")
    with _opened(path) as stream:
        try:
            image = nibabel.Nifti2Image.from_stream(stream)
        except (nibabel.spatialimages.HeaderDataError, nibabel.wrapstruct.WrapStructError, ValueError) as error:
            raise _incomplete(path) from error
        check_size(image.shape, private(path))
        check_complete(path, image.dataobj.offset, np.prod(image.shape, dtype=float), int(image.header["bitpix"]))
        array = np.asarray(image.dataobj).reshape(*(*image.shape, 1)[:3], -1, order="F").transpose(2, 1, 0, 3)
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    affine = _in_lps_mm(image.affine, int(image.header["xyzt_units"]))
    return Volume(array, affine), {"scl_slope": str(image.dataobj.slope)}


def is_sheared(affine: np.ndarray) -> bool:
    axes = affine[:3, :3] / np.maximum(np.linalg.norm(affine[:3, :3], axis=0), 1e-12)
    return bool(np.abs(axes.T @ axes - np.eye(3)).max() > 2e-4)


def on_sform(volume: Volume, header: dict[str, str]) -> Volume:
    """ITK straightens a sheared sform, as of a tilted gantry, and prefers the qform that a registration left stale."""
    if int(header.get("sform_code", 0)) <= 0:
        return volume
    stored = np.eye(4)
    stored[:3] = [header[f"srow_{axis}"].split() for axis in "xyz"]
    affine = _in_lps_mm(stored, int(header.get("xyzt_units") or 0))
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine)) < 1e-12:
        return volume
    if is_sheared(affine):
        return Volume(volume.array, affine)
    ours, theirs = (Grid(volume.array.shape[:3], matrix) for matrix in (affine, volume.affine))
    # The header's text is rounded, so ITK's numbers are the better ones where the two agree.
    if np.allclose(ours.corners(), theirs.corners(), rtol=0, atol=0.25 * ours.spacing.min()):
        return volume
    return Volume(volume.array, affine, notes=(TWO_FORMS,) if int(header.get("qform_code", 0)) > 0 else ())


def write_sheared(volume: Volume, path: Path) -> None:
    """The sform is exact, and the qform the nearest straight grid."""
    nibabel = _nibabel("Writing a tilted scan's grid as NIfTI")
    affine = swap_lps_ras(volume.affine)
    image = nibabel.Nifti1Image(volume.array.T, affine, dtype=volume.array.dtype)
    image.set_qform(affine, code="scanner")
    image.set_sform(affine, code="scanner")
    image.header.set_xyzt_units("mm")
    image.to_filename(path)
