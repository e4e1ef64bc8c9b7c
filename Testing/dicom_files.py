"""DICOM files for the tests, made without our own code."""

import warnings

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from skimage.measure import find_contours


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
