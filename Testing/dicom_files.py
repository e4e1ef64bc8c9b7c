"""DICOM files for the tests, made without our own code."""

import subprocess
import warnings

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from skimage.measure import find_contours

from Testing.helpers import BIN

needs_seg_writer = pytest.mark.skipif(
    pydicom.__version__ < "3", reason="A SEG is written by the worker, which never has Slicer's pydicom 2."
)
# The creator's tag and name, and the b-value's tag, type and form.
VENDORS = {
    "SIEMENS": (0x00190010, "SIEMENS MR HEADER", 0x0019100C, "IS", lambda b: b),
    "GE MEDICAL SYSTEMS": (0x00430010, "GEMS_PARM_01", 0x00431039, "IS", lambda b: [10**9 * bool(b) + b, 8, 0, 0]),
    "UIH": (0x00650010, "Image Private Header", 0x00651009, "FD", float),
    "Philips": (0x20010010, "Philips Imaging DD 001", 0x20011003, "FL", float),
}


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def save_dataset(dataset, path, syntax=uid.ExplicitVRLittleEndian):
    dataset.preamble, dataset.file_meta = bytes(128), FileMetaDataset()
    dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.file_meta.FileMetaInformationGroupLength = 0
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path)
    return path


def image(pixels, number=1, modality="MR", **tags):
    return item(
        **{
            "SOPClassUID": uid.MRImageStorage if modality == "MR" else uid.CTImageStorage,
            "SOPInstanceUID": uid.generate_uid(),
            "Modality": modality,
            "ImageType": ["ORIGINAL", "PRIMARY", "OTHER"],
            "PatientID": "phantom",
            "StudyInstanceUID": "1.2.3",
            "FrameOfReferenceUID": "1.2.4",
            "SeriesInstanceUID": f"1.2.5.{number}",
            "SeriesNumber": number,
            "Rows": pixels.shape[-2],
            "Columns": pixels.shape[-1],
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            "BitsAllocated": 16,
            "BitsStored": 16,
            "HighBit": 15,
            "PixelRepresentation": 1,
            "PixelData": np.round(pixels).astype("<i2").tobytes(),
        }
        | tags
    )


def write_stack(folder, array, heights=None, *, b=None, vendor=None, syntax=uid.ExplicitVRLittleEndian, **tags):
    """Classic axial slices, added to whatever the folder holds."""
    folder.mkdir(parents=True, exist_ok=True)
    before = len(list(folder.iterdir()))
    heights = 3 * np.arange(len(array)) if heights is None else heights
    for at, (pixels, height) in enumerate(zip(array, heights, strict=True), before + 1):
        geometry = {
            "ImagePositionPatient": [-10, -20, float(height)],
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "PixelSpacing": [1, 1],
            "SliceThickness": 3,
        }
        dataset = image(pixels, InstanceNumber=at, **geometry | tags)
        if vendor:
            creator_tag, creator, tag, kind, form = VENDORS[vendor]
            dataset.Manufacturer = vendor
            dataset.add_new(creator_tag, "LO", creator)
            dataset.add_new(tag, kind, form(b))
        elif b is not None:
            dataset.DiffusionBValue = b
        save_dataset(dataset, folder / f"{at}.dcm", syntax)
    return folder


def frame_groups(position, **groups):
    return item(PlanePositionSequence=[item(ImagePositionPatient=[float(x) for x in position])], **groups)


def shared_groups(**measures):
    orientation = item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])
    return [item(PlaneOrientationSequence=[orientation], PixelMeasuresSequence=[item(PixelSpacing=[1, 1], **measures)])]


def write_enhanced(path, frames, modality="MR", **tags):
    """`frames` are (pixels, height, further functional groups)."""
    dataset = image(np.array([pixels for pixels, _, _ in frames]), modality=modality, **tags)
    dataset.SOPClassUID = uid.EnhancedMRImageStorage if modality == "MR" else uid.EnhancedCTImageStorage
    dataset.NumberOfFrames, dataset.SharedFunctionalGroupsSequence = len(frames), shared_groups(SliceThickness=3)
    dataset.PerFrameFunctionalGroupsSequence = [frame_groups((-10, -20, z), **groups) for _, z, groups in frames]
    return save_dataset(dataset, path)


def by_dcm2niix(folder, output):
    """Its one image, and the path of that."""
    output.mkdir()
    subprocess.run([BIN / "dcm2niix", "-z", "n", "-f", "a", "-o", output, folder], check=True, capture_output=True)
    (path,) = output.glob("*.nii")
    return sitk.ReadImage(path), path


def copy_series(source, folder, change=lambda dataset: None):
    folder.mkdir(parents=True)
    for path in sorted(source.iterdir()):
        dataset = pydicom.dcmread(path)
        change(dataset)
        dataset.save_as(folder / path.name)
    return folder


def write_rtstruct(path, masks, image):
    """Contours from scikit-image, placed by SimpleITK."""
    dataset = Dataset()
    dataset.Modality, dataset.StructureSetROISequence, dataset.ROIContourSequence = "RTSTRUCT", [], []
    for number, (name, mask) in enumerate(masks.items(), 1):
        roi, contours = Dataset(), Dataset()
        roi.ROINumber, roi.ROIName, contours.ReferencedROINumber, contours.ContourSequence = number, name, number, []
        for k, outline in ((k, outline) for k, plane in enumerate(mask) for outline in find_contours(plane, 0.5)):
            contour = Dataset()
            points = [image.TransformContinuousIndexToPhysicalPoint((i, j, float(k))) for j, i in outline]
            contour.ContourGeometricType, contour.ContourData = "CLOSED_PLANAR", [f"{x:.2f}" for x in np.ravel(points)]
            contours.ContourSequence.append(contour)
        dataset.StructureSetROISequence.append(roi)
        dataset.ROIContourSequence.append(contours)
    # With no preamble, as older planning systems write it.
    with warnings.catch_warnings(action="ignore"):
        dataset.is_little_endian = dataset.is_implicit_VR = True
        dataset.save_as(path)
    return path
