import json
import subprocess
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import points_in_poly

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.dicom.contours import _fill
from prostate_pancreas_ai.imaging.formats.segment_files import read_onto, write_segmentation
from prostate_pancreas_ai.imaging.resample import resample
from Testing.dicom_files import copy_series, needs_seg_writer, write_rtstruct
from Testing.helpers import BIN, box, dice, load, named, read_dicom, save


@pytest.fixture(scope="module")
def scan(t2_series):
    return api.read_volume(t2_series)


@pytest.fixture(scope="module")
def made(study, tmp_path_factory):
    path = tmp_path_factory.mktemp("seg") / "ai.dcm"
    return path, api.segment("prostate", study, path).segmentation


def ring(scan):
    """With a hole, and with slices between its parts that hold nothing."""
    shape = scan.array.shape
    return (
        box((3, 6), (100, 160), (90, 200), shape=shape)
        - box((4, 5), (120, 130), (100, 120), shape=shape)
        + box((11, 12), (40, 60), (30, 45), shape=shape)
    )


def by_dcmqi(path, folder, like):
    subprocess.run(
        [BIN / "segimage2itkimage", "--inputDICOM", path, "--outputDirectory", folder, "-p", "q"], check=True
    )
    masks = [
        sitk.Resample(sitk.ReadImage(one), like, interpolator=sitk.sitkNearestNeighbor)
        for one in sorted(folder.glob("q-*.nrrd"))
    ]
    described = [
        one for group in json.loads((folder / "q-meta.json").read_text())["segmentAttributes"] for one in group
    ]
    return sum(map(sitk.GetArrayFromImage, masks)), described


@needs_seg_writer
def test_dcmqi_reads_our_seg_with_its_voxels_codes_colours_and_origin(made, t2_series, tmp_path):
    labels, described = by_dcmqi(made[0], tmp_path, read_dicom(t2_series))
    assert np.array_equal(labels, made[1].label_map())
    assert [one["SegmentedPropertyTypeCodeSequence"]["CodeValue"] for one in described] == ["279706003", "399384005"]
    assert {(one["SegmentAlgorithmType"], one["SegmentAlgorithmName"]) for one in described} == {
        ("AUTOMATIC", "prostate-zones")
    }
    assert described[0]["recommendedDisplayRGBValue"] == pytest.approx([87, 181, 232], abs=12)
    seg, sources = pydicom.dcmread(made[0]), [pydicom.dcmread(path) for path in t2_series.iterdir()]
    referenced = seg.ReferencedSeriesSequence[0]
    assert (referenced.SeriesInstanceUID, seg.FrameOfReferenceUID) == (
        sources[0].SeriesInstanceUID,
        sources[0].FrameOfReferenceUID,
    )
    assert {one.ReferencedSOPInstanceUID for one in referenced.ReferencedInstanceSequence} == {
        one.SOPInstanceUID for one in sources
    }


@needs_seg_writer
def test_highdicom_reads_our_seg_as_we_do(made):
    import highdicom

    theirs, ours = highdicom.seg.segread(made[0]).get_volume(combine_segments=True), api.read_segmentation(made[0])
    placed = api.Volume(theirs.array, theirs.affine[:, [2, 1, 0, 3]])
    assert np.array_equal(resample(placed, ours.grid, nearest=True), ours.label_map())


def test_we_read_dcmqis_seg_as_the_manual_side(ppai, scan, t2_series, tmp_path):
    def code(value, scheme, meaning):
        return {"CodeValue": value, "CodingSchemeDesignator": scheme, "CodeMeaning": meaning}

    segment = {
        "labelID": 1,
        "SegmentLabel": "Segment_1",
        "SegmentAlgorithmType": "MANUAL",
        "SegmentedPropertyCategoryCodeSequence": code("T-D000A", "SRT", "Anatomical Structure"),
        "SegmentedPropertyTypeCodeSequence": code("T-92000", "SRT", "Prostate"),
    }
    (tmp_path / "meta.json").write_text(
        json.dumps({"SeriesNumber": "3", "InstanceNumber": "1", "segmentAttributes": [[segment]]})
    )
    mask = save(ring(scan).astype(np.int16), tmp_path / "mask.nrrd", like=read_dicom(t2_series))
    words = "--inputImageList", mask, "--inputDICOMDirectory", t2_series, "--inputMetadata", tmp_path / "meta.json"
    subprocess.run([BIN / "itkimage2segimage", *words, "--outputDICOM", tmp_path / "manual.dcm"], check=True)
    write_segmentation(named({"Whole gland": ring(scan)}, scan.affine), tmp_path / "ai.seg.nrrd")
    (gland,) = ppai("compare", tmp_path / "manual.dcm", tmp_path / "ai.seg.nrrd").structures
    assert (gland["name"], gland["dice"]) == ("gland", 1)


@needs_seg_writer
def test_an_edited_mask_is_semi_automatic_and_a_drawn_one_manual(ppai, made, scan, study, tmp_path):
    first, second = made[1].segments
    drawn = named({"Lesion 1": second.mask.on(scan.grid)}, scan.affine).segments[0]
    mask = replace(made[1], segments=(first, replace(second, mask=first.mask), drawn))
    write_segmentation(mask, tmp_path / "a.seg.nrrd")
    words = "convert", tmp_path / "a.seg.nrrd", "--image", study, "-o", tmp_path / "a.dcm"
    assert "no record for Lesion 1. Give --made" in ppai(*words, code=2).error
    ppai(*words, "--made", "manual")
    kinds = [one.SegmentAlgorithmType for one in pydicom.dcmread(tmp_path / "a.dcm").SegmentSequence]
    assert kinds == ["AUTOMATIC", "SEMIAUTOMATIC", "MANUAL"]
    again = read_onto(tmp_path / "a.dcm", scan.grid).segments
    assert [(one.key, one.mask.count) for one in again] == [(one.key, one.mask.count) for one in mask.segments]
    write_segmentation(made[1], tmp_path / "plain.nii.gz")
    words = "convert", tmp_path / "plain.nii.gz", "--image", study, "-o", tmp_path / "b.dcm", "--organ", "prostate"
    assert "--made" in ppai(*words, code=2).error
    (note,) = ppai(*words, "--made", "automatic").notes
    assert "1=peripheral_zone,2=central_gland" in note


def test_d4_without_a_dicom_source_the_way_out_is_named_before_any_work(ppai, t2_path, tmp_path):
    error = ppai("segment", "prostate", t2_path, "-o", tmp_path / "a.dcm", code=2).error
    assert "not a DICOM folder" in error and ".seg.nrrd" in error and not list(tmp_path.iterdir())


@needs_seg_writer
def test_d4_an_uncoded_or_empty_segment_gives_a_valid_file(ppai, scan, t2_series, tmp_path):
    def export(masks, name, code=0, affine=scan.affine):
        write_segmentation(named(masks, affine), tmp_path / "a.seg.nrrd")
        return ppai(
            "convert",
            tmp_path / "a.seg.nrrd",
            "--image",
            t2_series,
            "-o",
            tmp_path / name,
            "--made",
            "manual",
            code=code,
        )

    notes = export({"PZ": 0 * ring(scan), "Müller's 病人 thing": ring(scan)}, "a.dcm").notes
    assert "left out of the DICOM SEG: PZ" in notes[0] and "coded as tissue" in notes[1]
    labels, described = by_dcmqi(tmp_path / "a.dcm", tmp_path, read_dicom(t2_series))
    assert np.array_equal(labels, ring(scan)) and len(described) == 1
    assert api.read_segmentation(tmp_path / "a.dcm").segments[0].name == "Müller's 病人 thing"
    assert ".seg.nrrd" in export({"PZ": 0 * ring(scan)}, "b.dcm", 2).error
    assert "outside the scan" in export({"PZ": ring(scan)}, "b.dcm", 2, np.eye(4)).error


@needs_seg_writer
def test_d4_an_anonymised_series_gives_a_valid_file_or_the_cause(ppai, made, t2_series, tmp_path):
    def strip(*names):
        return lambda dataset: [dataset.pop(name, None) for name in names]

    write_segmentation(made[1], tmp_path / "a.seg.nrrd")
    personal = (
        "PatientName PatientID PatientSex PatientBirthDate StudyDate StudyTime StudyID AccessionNumber SliceThickness"
    )
    bare = copy_series(t2_series, tmp_path / "bare", strip(*personal.split()))
    ppai("convert", tmp_path / "a.seg.nrrd", "--image", bare, "-o", bare / "mask.dcm")
    assert np.array_equal(by_dcmqi(bare / "mask.dcm", tmp_path, read_dicom(t2_series))[0], made[1].label_map())
    # A SEG in a series' folder is that folder's mask, and no part of its scan.
    assert api.compare(bare, made[1])["gland"]["dice"] == 1 and api.read_volume(bare).grid.matches(made[1].grid)
    unlinked = copy_series(t2_series, tmp_path / "unlinked", strip("FrameOfReferenceUID"))
    error = ppai("segment", "prostate", unlinked, "-o", tmp_path / "b.dcm", code=2).error
    assert "FrameOfReferenceUID" in error and ".seg.nrrd" in error


@needs_seg_writer
@pytest.mark.parametrize("overlapping", [False, True])
def test_a_seg_has_the_frames_that_highdicom_makes_from_whole_volumes(t2_series, tmp_path, overlapping):
    import highdicom

    def odd_size(dataset):
        """Its frames then start in the middle of a byte."""
        dataset.set_pixel_data(dataset.pixel_array[:37, :29], "MONOCHROME2", 16, generate_instance_uid=False)

    folder = copy_series(t2_series, tmp_path / "odd", odd_size)
    scan = api.read_volume(folder)
    volumes = np.random.default_rng(0).random((3, *scan.array.shape)) < 0.3
    volumes[0, 4:] = volumes[1, :2] = volumes[1, 5:9] = volumes[:, 12] = False
    if not overlapping:
        volumes &= volumes.cumsum(0) == 1
    api.convert(
        named(dict(zip("abc", volumes, strict=True)), scan.affine), tmp_path / "a.dcm", image=folder, made="manual"
    )
    ours = highdicom.seg.segread(tmp_path / "a.dcm")
    sources = list(map(pydicom.dcmread, folder.iterdir()))
    sources.sort(key=lambda source: scan.grid.indices(np.array(source.ImagePositionPatient, float))[0])
    uid = highdicom.UID()
    theirs = highdicom.seg.Segmentation(
        sources, np.moveaxis(volumes, 0, -1), "BINARY", ours.SegmentSequence, uid, 1, uid, 1, *"abcd"
    )
    assert ours.PixelData[:-1] == theirs.PixelData[:-1] and np.array_equal(ours.pixel_array, theirs.pixel_array)
    for name in ("NumberOfFrames", "SegmentsOverlap", "PerFrameFunctionalGroupsSequence"):
        assert ours.get(name) == theirs.get(name), name
    assert ours.SharedFunctionalGroupsSequence[0].keys() == theirs.SharedFunctionalGroupsSequence[0].keys()
    assert ours.get("DimensionOrganizationType") == theirs.get("DimensionOrganizationType")
    read = read_onto(tmp_path / "a.dcm", scan.grid)
    assert np.array_equal([segment.mask.on(scan.grid) for segment in read.segments], volumes)


@needs_seg_writer
def test_more_frames_than_an_image_may_have_voxels_are_written_and_read(scan, t2_series, tmp_path, monkeypatch):
    for module in ("imaging.volume", "imaging.dicom.pixels"):
        monkeypatch.setattr(f"prostate_pancreas_ai.{module}.MAX_VOXELS", scan.array.size)
    rods = {f"rod {at}": box((0, 19), (at, at + 1), (0, 9), shape=scan.array.shape) for at in range(9)}
    with pytest.raises(api.InputError, match=r"171 frames .* Split its segments"):
        api.convert(named(rods, scan.affine), tmp_path / "a.dcm", image=t2_series, made="manual")
    del rods["rod 8"]
    api.convert(named(rods, scan.affine), tmp_path / "a.dcm", image=t2_series, made="manual")
    assert [segment.mask.count for segment in api.read_segmentation(tmp_path / "a.dcm").segments] == [19 * 9] * 8


@needs_seg_writer
def test_g2_a_tilted_gantry_survives_the_round_trip(data, tmp_path):
    def tilt(dataset):
        x, y, z = dataset.ImagePositionPatient
        dataset.ImagePositionPatient = [x, round(y + 0.3 * z, 4), z]

    folder = copy_series(data / "abdomen_ct/cb001_dicom", tmp_path / "tilted", tilt)
    tilted = api.read_volume(folder)
    api.convert(named({"Pancreas": ring(tilted)}, tilted.affine), tmp_path / "a.dcm", image=folder, made="manual")
    assert np.array_equal(read_onto(tmp_path / "a.dcm", tilted.grid).label_map(), ring(tilted))


def test_an_oblique_rtstruct_with_a_hole_is_the_manual_side_of_a_pair_and_of_a_cohort(ppai, scan, t2_series, tmp_path):
    (tmp_path / "masks").mkdir()
    manual = write_rtstruct(
        tmp_path / "masks/one.dcm", {"Prostate": ring(scan), "Unused": 0 * ring(scan)}, read_dicom(t2_series)
    )
    write_segmentation(named({"Prostate": ring(scan)}, scan.affine), tmp_path / "ai/one.seg.nrrd")
    assert api.compare(manual, tmp_path / "ai/one.seg.nrrd")["gland"]["dice"] == 1
    assert api.compare(tmp_path / "ai/one.seg.nrrd", manual)["gland"]["dice"] > 0.97
    ppai("convert", manual, "--image", t2_series, "-o", tmp_path / "a.nii.gz")
    assert np.array_equal(load(tmp_path / "a.nii.gz"), ring(scan))
    copy_series(t2_series, tmp_path / "images/one")
    answer = ppai("batch", "compare", tmp_path, "--predictions", tmp_path / "ai", "-o", tmp_path / "report")
    assert next(one for one in answer.structures if one["name"] == "gland")["metrics"]["dice"]["value"] == 1
    manual.write_bytes(manual.read_bytes()[:-900])
    assert "cut short" in ppai("compare", manual, tmp_path / "a.nii.gz", code=2).error
    assert "modality MR" in ppai("compare", next(t2_series.iterdir()), tmp_path / "a.nii.gz", code=2).error


@given(st.integers(0, 10**6))
def test_a_polygon_is_filled_as_scikit_image_fills_it(seed):
    outline = np.random.default_rng(seed).uniform(-5, 45, (7, 2))
    expected = points_in_poly(np.argwhere(np.ones((40, 36))), outline).reshape(40, 36)
    assert dice(_fill(outline, (40, 36)), expected) > 0.97
