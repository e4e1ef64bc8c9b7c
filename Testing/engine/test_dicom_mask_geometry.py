"""SEG and RTSTRUCT files of squares, whose volumes can be checked by hand."""

import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import encaps, uid

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.volume import Grid
from Testing.dicom_files import frame_groups, image, item, save_dataset, shared_groups, write_stack
from Testing.helpers import load, save

FRAME = np.pad(np.ones((10, 10), np.uint8), 3)


def scan_grid(step):
    return Grid((60, 60, 60), np.diag([1, 1, step, 1.0]))


def volumes_mm3(path, like=None):
    mask = api.read_segmentation(path, like)
    return [round(1000 * one.mask.count * mask.grid.voxel_ml) for one in mask.segments]


def square(height, left=0, top=0, side=10):
    corners = np.array([[0, 0], [side, 0], [side, side], [0, side]]) + np.array([left, top]) + 0.5
    return np.column_stack([corners, [height] * 4])


def rtstruct(path, *structures, kind="CLOSED_PLANAR"):
    series = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID="1.2.5.1")])
    dataset = item(SOPClassUID=uid.RTStructureSetStorage, SOPInstanceUID="1.9", Modality="RTSTRUCT")
    dataset.ReferencedFrameOfReferenceSequence = [item(RTReferencedStudySequence=[series])]
    dataset.StructureSetROISequence = [item(ROINumber=at + 1, ROIName=f"part {at}") for at in range(len(structures))]
    dataset.ROIContourSequence = [
        item(
            ReferencedROINumber=at,
            ContourSequence=[item(ContourGeometricType=kind, ContourData=one.ravel().tolist()) for one in outlines],
        )
        for at, outlines in enumerate(structures, 1)
    ]
    return save_dataset(dataset, path)


def seg(path, frames, positions, numbers=(1,), measures=None, **tags):
    dataset = image(frames, number=9, BitsAllocated=8, BitsStored=8, HighBit=7, PixelRepresentation=0)
    dataset.update({"Modality": "SEG", "SOPClassUID": uid.SegmentationStorage, "NumberOfFrames": len(frames)})
    dataset.update({"SegmentationType": "FRACTIONAL", "MaximumFractionalValue": 255} | tags)
    dataset.PixelData = frames.astype(np.uint8).tobytes()
    dataset.ReferencedSeriesSequence = [item(SeriesInstanceUID="1.2.5.1")]
    dataset.SegmentSequence = [item(SegmentNumber=number, SegmentLabel=f"part {number}") for number in numbers]
    dataset.SharedFunctionalGroupsSequence = shared_groups(**measures or {"SliceThickness": 3})
    dataset.PerFrameFunctionalGroupsSequence = [frame_groups(position) for position in positions]
    return save_dataset(dataset, path), dataset


def stacked_seg(path, heights, **measures):
    return seg(path, np.array([FRAME] * len(heights)), [(0, 0, z) for z in heights], measures=measures)[0]


@pytest.mark.parametrize(
    ("heights", "measures", "millimetres"),
    [
        ([0, 15], {"SliceThickness": 3}, 6),
        ([0, 6, 12], {"SliceThickness": 3}, 9),
        ([6], {"SliceThickness": 3}, 3),
        ([0, 6, 12, 18], {"SliceThickness": 3, "SpacingBetweenSlices": 3}, 12),
        ([0, 3.6, 7.2], {"SliceThickness": 3}, 10.8),
        ([0, 4, 8, 12], {"SliceThickness": 2}, 16),
        ([0, 1, 2, 3], {"SliceThickness": 3}, 4),
        ([0, 3.33, 6.67, 10], {"SpacingBetweenSlices": 3.3}, 13.33),
    ],
)
def test_a_segs_frames_are_as_thick_as_its_slices(tmp_path, heights, measures, millimetres):
    assert volumes_mm3(stacked_seg(tmp_path / "a.dcm", heights, **measures)) == [round(100 * millimetres)]


def test_the_referenced_scan_beside_a_mask_gives_the_thickness(tmp_path):
    write_stack(tmp_path / "scan", np.zeros((8, 4, 4)), [0, 2, 4, 6, 8, 12, 16, 20], modality="CT")
    heights = [6, 8, 12]
    assert volumes_mm3(stacked_seg(tmp_path / "seg.dcm", heights, SliceThickness=2)) == [100 * (2 + 3 + 4)]
    assert volumes_mm3(rtstruct(tmp_path / "rt.dcm", map(square, heights), [square(16)])) == [900, 400]


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=3, max_size=5))
def test_each_frame_lies_at_its_own_position(tmp_path_factory, offsets):
    positions = [(x, y, 3 * at) for at, (x, y) in enumerate(offsets)]
    mask = api.read_segmentation(
        seg(tmp_path_factory.mktemp("seg") / "a.dcm", FRAME * np.ones((len(offsets), 1, 1)), positions)[0]
    )
    found = mask.grid.positions(np.argwhere(mask.label_map())).round()
    assert [tuple(found[found[:, 2] == z].min(0)) for *_, z in positions] == [
        (x + 3, y + 3, z) for x, y, z in positions
    ]


def test_fractions_are_cut_at_half_and_a_label_maps_background_is_no_structure(tmp_path):
    soft = np.where(FRAME, 200, 60)[None]
    assert volumes_mm3(seg(tmp_path / "a.dcm", soft, [(0, 0, 0)])[0]) == [300]
    labels = np.where(FRAME, 0, 5)[None]
    path, _ = seg(tmp_path / "b.dcm", labels, [(0, 0, 0)], (0, 5), SegmentationType="LABELMAP", PixelPaddingValue=5)
    assert volumes_mm3(path) == [300] and api.read_segmentation(path).label_map().any()


def test_frames_deflated_one_by_one_are_read(tmp_path):
    path, dataset = seg(tmp_path / "a.dcm", np.array([FRAME] * 2), [(0, 0, 0), (0, 0, 3)], SegmentationType="BINARY")
    dataset.update({"BitsAllocated": 1, "BitsStored": 1, "HighBit": 0})
    frame = zlib.compress(np.packbits(FRAME, bitorder="little").tobytes(), wbits=-zlib.MAX_WBITS)
    dataset.PixelData = encaps.encapsulate([frame] * 2)
    dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
    # pydicom writes only encodings that it knows; this one has a name of the same length.
    save_dataset(dataset, path, uid.JPEGLosslessSV1)
    path.write_bytes(path.read_bytes().replace(uid.JPEGLosslessSV1.encode(), b"1.2.840.10008.1.2.8.1\0"))
    assert volumes_mm3(path) == [600]


@pytest.mark.parametrize(
    ("structures", "like", "expected"),
    [
        ([[6, 21]], 3, [600]),
        ([[6, 12, 18]], 3, [900]),
        ([[0, 3, 6, 9], [30]], None, [1200, 300]),
        ([[0, 3, 6, 9], [30]], 1, [1200, 300]),
        ([[0, 3, 6, 9, 12], [0, 1, 2, 3]], 3, [1500, 400]),
        ([[0, 3, 6, 9, 12], [0, 1.5, 3, 4.5]], None, [1500, 600]),
        ([[0, 3, 6, 9, 18, 21]], None, [1800]),
        ([[0, 3, 6, 9, 15, 21]], None, [2550]),
    ],
)
def test_each_structure_is_as_thick_as_the_slices_it_was_drawn_on(tmp_path, structures, like, expected):
    path = rtstruct(tmp_path / "a.dcm", *(map(square, heights) for heights in structures))
    assert volumes_mm3(path, like and scan_grid(like)) == expected


def test_isolated_contours_without_their_scan_are_refused(tmp_path):
    with pytest.raises(api.InputError, match="thickness is unknown"):
        api.read_segmentation(rtstruct(tmp_path / "a.dcm", [square(0), square(15)]))


@pytest.mark.parametrize(
    ("others", "kind", "area"),
    [
        ([(5, 0, 10)], "CLOSED_PLANAR", 150),
        ([(5, 0, 10)], "CLOSEDPLANAR_XOR", 100),
        ([(0, 0, 10)], "CLOSED_PLANAR", 100),
        ([(2, 2, 6)], "CLOSED_PLANAR", 64),
        ([(4, 4, 2), (2, 2, 6)], "CLOSED_PLANAR", 68),
    ],
)
def test_crossing_contours_are_united_and_one_inside_another_is_a_hole(tmp_path, others, kind, area):
    path = rtstruct(tmp_path / "a.dcm", [square(3), *(square(3, *one) for one in others)], kind=kind)
    assert volumes_mm3(path, scan_grid(3)) == [3 * area]


def test_a_structure_drawn_in_another_orientation_is_kept(tmp_path):
    axial = [square(height) for height in range(10)]
    path = rtstruct(tmp_path / "a.dcm", axial, [one[:, ::-1] for one in axial[:5]])
    assert volumes_mm3(path, scan_grid(1)) == [1000, 500]


def test_a_structure_that_leaves_the_scan_is_cut_with_a_note(tmp_path):
    scan = save(np.zeros((4, 40, 40), np.int16), tmp_path / "scan.nii", spacing=(1, 1, 3))
    path = rtstruct(tmp_path / "a.dcm", [square(3)], [square(z, 20) for z in range(0, 24, 3)])
    notes = api.convert(path, tmp_path / "a.nii", image=scan)
    assert "part 1 reaches beyond the scan, and was cut to it: 50.0% lay outside." in notes
    assert np.bincount(load(tmp_path / "a.nii").ravel())[1:].tolist() == [100, 400]
