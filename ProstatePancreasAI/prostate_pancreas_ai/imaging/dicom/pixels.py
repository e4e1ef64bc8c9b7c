"""A DICOM data set's stored values, in any encoding that pydicom or SimpleITK can decode."""

import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from pydicom import encaps, uid
from pydicom.tag import Tag

from ...core.errors import InputError
from ..formats.itk import itk_path, quiet_itk
from ..volume import MAX_VOXELS, check_size
from .files import is_cut_short

_DEFLATED_FRAMES = "1.2.840.10008.1.2.8.1"
_NATIVE = (
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
)
_MISFIT = "has pixels that do not fit its header. Copy or export it again."
_PIXEL_TAGS = (
    *("SamplesPerPixel", "PhotometricInterpretation", "NumberOfFrames", "Rows", "Columns"),
    *("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation", "PixelData"),
)


def _inflated(dataset: Any, shape: tuple[int, ...]) -> np.ndarray:
    """No release of pydicom reads frames that are deflated one by one."""
    pixels = shape[1] * shape[2]
    bits = dataset.BitsAllocated
    # It has this name in pydicom 3, and the other in Slicer 5.10's.
    if hasattr(encaps, "generate_frames"):
        packed = encaps.generate_frames(dataset.PixelData, number_of_frames=shape[0])
    else:
        packed = encaps.generate_pixel_data_frame(dataset.PixelData, shape[0])
    frames = [zlib.decompressobj(-zlib.MAX_WBITS).decompress(frame, -(-pixels * bits // 8)) for frame in packed]
    if bits == 1:
        return np.array([np.unpackbits(np.frombuffer(frame, np.uint8), bitorder="little")[:pixels] for frame in frames])
    return np.array([np.frombuffer(frame, f"<{'ui'[dataset.PixelRepresentation]}{bits // 8}") for frame in frames])


def _by_itk(dataset: Any) -> np.ndarray:
    """ITK gets the pixels alone: it refuses some sound headers, and the file is to name no patient."""
    for tag in set(dataset.keys()) - set(map(Tag, _PIXEL_TAGS)):
        del dataset[tag]
    dataset.PhotometricInterpretation = "MONOCHROME2"
    dataset.SOPClassUID = dataset.file_meta.MediaStorageSOPClassUID = (
        uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    )
    dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = "1.2.3"
    with tempfile.TemporaryDirectory() as folder, quiet_itk():
        path = Path(folder, "pixels.dcm")
        dataset.save_as(path)
        with itk_path(path) as name:
            return sitk.GetArrayFromImage(sitk.ReadImage(name, imageIO="GDCMImageIO"))


def _without_unused_bits(values: np.ndarray, dataset: Any) -> np.ndarray:
    """Old scanners keep overlays there, and leave negative values without their sign."""
    unused = dataset.BitsAllocated - (dataset.get("BitsStored") or dataset.BitsAllocated)
    return (values << unused) >> unused if unused > 0 and values.dtype.kind in "iu" else values


def _shape(dataset: Any) -> tuple[int, int, int]:
    return int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns


def _encoding(dataset: Any, name: str) -> uid.UID:
    if max(dataset.keys()).group < 0x7FE0 or is_cut_short(dataset):
        raise InputError(f"{name} is cut short, perhaps by a failed copy. Copy it again.")
    # Without a file header it is little-endian, and the values are the same with explicit or implicit types.
    dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    return uid.UID(dataset.file_meta.TransferSyntaxUID)


def stored_values(dataset: Any, name: str) -> np.ndarray:
    """(frames, rows, columns), before any rescaling. This uses the data set up."""
    shape = _shape(dataset)
    encoding = _encoding(dataset, name)
    try:
        if encoding == _DEFLATED_FRAMES:
            return _inflated(dataset, shape).reshape(shape)
        if encoding in _NATIVE or dataset.BitsAllocated == 1:
            return _without_unused_bits(dataset.pixel_array.reshape(shape), dataset)
        return _by_itk(dataset).reshape(shape)
    except MemoryError:
        raise
    except Exception as error:  # the decoders raise many kinds
        if encoding in _NATIVE:
            raise InputError(f"{name} {_MISFIT}") from error
        raise InputError(
            f"{name} is stored as {encoding.name}, which cannot be decoded. Export it uncompressed."
        ) from error


def check_bit_frames(shape: tuple[int, ...], name: str) -> None:
    """Frames of single bits stay packed, so eight times as many pixels fit."""
    if np.prod(shape, dtype=float) > 8 * MAX_VOXELS:
        raise InputError(
            f"{name} claims {shape[0]:,} frames of {shape[2]}x{shape[1]} pixels; the limit is {MAX_VOXELS:,} "
            "bytes, at 8 pixels to a byte. Split its segments among several files."
        )
    check_size(shape[:0:-1], name)


def stored_frames(dataset: Any, name: str) -> Iterator[np.ndarray]:
    """As `stored_values`, but one by one, so that frames of single bits are never all unpacked."""
    shape = _shape(dataset)
    encoding = _encoding(dataset, name)
    if dataset.BitsAllocated != 1 or encoding not in _NATIVE or not encoding.is_little_endian:
        check_size(shape[::-1], name)
        yield from stored_values(dataset, name)
        return
    check_bit_frames(shape, name)
    packed = np.frombuffer(dataset.PixelData, np.uint8)
    pixels = shape[1] * shape[2]
    if 8 * len(packed) < shape[0] * pixels:
        raise InputError(f"{name} {_MISFIT}")
    for index in range(shape[0]):
        # A frame may start in the middle of a byte.
        first_byte, first_bit = divmod(index * pixels, 8)
        bits = np.unpackbits(packed[first_byte : first_byte + pixels // 8 + 2], bitorder="little")
        yield bits[first_bit : first_bit + pixels].reshape(shape[1:])
