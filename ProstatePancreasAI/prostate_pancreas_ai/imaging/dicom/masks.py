"""Read a mask from DICOM: a SEG or an RTSTRUCT."""

import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError, private
from ..formats.suffixes import is_zip_name
from ..segments import MAX_LABELS, Segmentation
from ..volume import Grid
from .contours import read_rtstruct
from .files import StudyFile, file_at, files_in, is_cut_short
from .seg_frames import read_seg
from .series import find_series
from .stacks import normal_of

_KINDS = ("SEG", "RTSTRUCT")
# More files than this around a mask are a cohort, not its study.
_MOST_NEIGHBOURS = 3000


def _the_mask_in(source: Path) -> StudyFile:
    def is_mask(file: StudyFile) -> bool:
        try:
            return file.read(stop_before_pixels=True, specific_tags=["Modality"]).Modality in _KINDS
        except Exception:  # pydicom raises many kinds on what is not DICOM
            return False

    found = list(filter(is_mask, files_in(source)))
    if len(found) != 1:
        raise InputError(
            f"{private(source, 'the mask')} is a folder with {len(found) or 'no'} DICOM SEG or RTSTRUCT files. "
            "Give one mask file."
        )
    return found[0]


def _referenced_series(dataset: Any) -> set[str]:
    items = list(dataset.get("ReferencedSeriesSequence") or ())
    for frame in dataset.get("ReferencedFrameOfReferenceSequence") or ():
        for study in frame.get("RTReferencedStudySequence") or ():
            items += study.get("RTReferencedSeriesSequence") or ()
    return {str(item.SeriesInstanceUID) for item in items if item.get("SeriesInstanceUID")}


def _scan_heights(uids: set[str], study: Path, normal: np.ndarray) -> np.ndarray | None:
    """Of the slices that a mask refers to, if they are in its folder or below."""
    with suppress(InputError):
        for series in find_series(study, _MOST_NEIGHBOURS) if uids else ():
            if series.uid in uids and series.is_scan and abs(normal_of(series.slices[0]) @ normal) > 0.9999:
                slices = max(series.volumes, key=len)
                return np.sort(np.array([image.position for image in slices]) @ normal) if len(slices) > 1 else None
    return None


def _read(file: StudyFile, study: Path, like: Grid | None) -> Segmentation:
    dataset = file.read()
    if dataset is None:
        raise InputError("is none of NIfTI, NRRD, MetaImage, DICOM SEG and RTSTRUCT. Give a mask in one of these.")
    if dataset.Modality not in _KINDS:
        raise InputError(f"is DICOM of the modality {dataset.Modality}, not a SEG or RTSTRUCT. Give a mask.")
    if is_cut_short(dataset):
        raise EOFError
    if len(dataset.get("SegmentSequence") or dataset.StructureSetROISequence) > MAX_LABELS:
        raise InputError(f"has more than {MAX_LABELS} structures, which is the limit.")
    if dataset.Modality == "SEG" and "SurfaceSequence" in dataset:
        raise InputError("is a surface segmentation, with no voxels. Export it as a binary SEG.")
    read = read_seg if dataset.Modality == "SEG" else read_rtstruct
    return read(dataset, like, partial(_scan_heights, _referenced_series(dataset), study))


def _mask_and_study(source: Path) -> tuple[StudyFile, Path]:
    if source.is_dir() or is_zip_name(source):
        return _the_mask_in(source), source
    return file_at(source), source.absolute().parent


def check_same_patient(source: Path, scan: Any) -> None:
    """Before a mask is written again under the patient's name in the header `scan`."""
    names = ["PatientID", "FrameOfReferenceUID"]
    differs = False
    # What is no DICOM mask, or a broken one, is left to its reader.
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        mask = _mask_and_study(source)[0].read(stop_before_pixels=True, specific_tags=names)
        differs = bool(mask.PatientID and scan.PatientID) and all(mask.get(name) != scan.get(name) for name in names)
    if differs:
        raise InputError(
            f"By their headers, {private(source, 'the mask')} and the scan are of two patients. Check them. If only "
            "the ids differ, convert the mask to .seg.nrrd first."
        )


def read_dicom_mask(source: Path, like: Grid | None) -> Segmentation:
    with warnings.catch_warnings(action="ignore"):
        file, study = _mask_and_study(source)
        try:
            return _read(file, study, like)
        except InputError as error:
            raise InputError(f"{file} {error.wording.removeprefix('it ')}") from error
        except (MemoryError, PermissionError):
            raise
        except Exception as error:  # pydicom raises many kinds on a broken file
            raise InputError(
                f"{file} is cut short, or lacks a part that every SEG or RTSTRUCT has ({type(error).__name__}). "
                "Export the mask again."
            ) from error
