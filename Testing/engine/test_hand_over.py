"""RTSTRUCT, STL and workbooks, each read back by another program."""

import os
import shutil
import subprocess

import numpy as np
import openpyxl
import pydicom
import pytest
import SimpleITK as sitk
import vtk
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import points_in_poly

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.dicom.rtstruct import _outlines
from prostate_pancreas_ai.imaging.formats.segment_files import read_onto
from prostate_pancreas_ai.imaging.formats.stl import write_stl
from prostate_pancreas_ai.imaging.segments import Mask
from prostate_pancreas_ai.imaging.volume import Grid
from Testing.dicom_files import write_enhanced, write_stack
from Testing.helpers import box, contents, dice, load, named, rows_of, save, undrawn
from Testing.phantoms import grid_of

SEEDS = st.integers(0, 10**6)


def nested(shape):
    """A ring with an island in its hole, two more holes, and a part on a slice of its own."""
    mask = box((3, 8), (100, 200), (90, 220), shape=shape) - box((4, 7), (120, 180), (110, 170), shape=shape)
    mask += box((5, 6), (140, 160), (130, 150), shape=shape) + box((11, 12), (40, 60), (30, 45), shape=shape)
    mask[3:8, 110:130, 180:200] = mask[3:8, 150:190, 180:210] = 0
    return mask


@given(SEEDS, st.floats(0.3, 0.9))
def test_the_polygons_hold_exactly_a_speckled_masks_pixels(seed, share):
    plane = np.random.default_rng(seed).random((14, 14)) < share
    centres = np.argwhere(np.ones_like(plane))[:, ::-1] + 1e-3
    covered = sum(
        points_in_poly(centres, corners[:, :2]).astype(int)
        for _, corners in _outlines(Mask.of(plane[None]), Grid((1, 14, 14), np.eye(4)))
    )
    assert np.array_equal(covered, plane.ravel())


def test_an_rtstruct_refers_to_its_oblique_slices_and_comes_back_whole(ppai, t2_series, tmp_path):
    scan = api.read_volume(t2_series)
    masks = {"Läsion\\1": nested(scan.array.shape), "Prostate": box((2, 9), (0, 150), shape=scan.array.shape)}
    path = tmp_path / "x.rtstruct.dcm"
    notes = api.convert(named(masks | {"Bladder": 0 * masks["Prostate"]}, scan.affine), path, image=t2_series)
    assert notes[-1] == "Empty, and so left out of the RTSTRUCT: Bladder."
    dataset = pydicom.dcmread(path)
    images = {image.SOPInstanceUID: image for image in map(pydicom.dcmread, t2_series.iterdir())}
    assert dataset.Modality == "RTSTRUCT"
    assert [roi.ROIGenerationAlgorithm for roi in dataset.StructureSetROISequence] == ["", ""]
    for contour in dataset.ROIContourSequence[0].ContourSequence:
        image = images[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
        normal = np.cross(*np.reshape(image.ImageOrientationPatient, (2, 3)))
        assert np.abs((np.reshape(contour.ContourData, (-1, 3)) - image.ImagePositionPatient) @ normal).max() < 0.01
    back = read_onto(path, scan.grid)
    assert [segment.name for segment in back.segments] == ["Läsion/1", "Prostate"]
    for segment, mask in zip(back.segments, masks.values(), strict=True):
        assert np.array_equal(segment.mask.on(scan.grid), mask)
    assert "--image" in ppai("convert", path, "-o", tmp_path / "y.rtstruct.dcm", code=2).error


def test_an_rtstruct_names_the_frames_of_an_enhanced_scan(tmp_path):
    write_enhanced(tmp_path / "mr/all.dcm", [(np.zeros((8, 8), np.int16), height, {}) for height in (6, 0, 3)])
    scan = api.read_volume(tmp_path / "mr")
    lowest = named({"Spot": box((0, 1), (2, 5), (2, 5), shape=(3, 8, 8))}, scan.affine)
    api.convert(lowest, tmp_path / "x.rtstruct.dcm", image=tmp_path / "mr")
    (contour,) = pydicom.dcmread(tmp_path / "x.rtstruct.dcm").ROIContourSequence[0].ContourSequence
    assert (contour.ContourData[2], contour.ContourImageSequence[0].ReferencedFrameNumber) == (0, 2)


@pytest.mark.skipif(
    not (shutil.which("plastimatch") or os.environ.get("PPAI_REQUIRE_DATA")), reason="Plastimatch is not installed."
)
def test_plastimatch_reads_an_rtstruct_with_its_holes(tmp_path):
    mask = nested((13, 224, 224))
    write_stack(tmp_path / "ct", np.zeros(mask.shape, np.int16), modality="CT")
    scan = api.read_volume(tmp_path / "ct")
    api.convert(named({"Ring": mask}, scan.affine), tmp_path / "x.rtstruct.dcm", image=tmp_path / "ct")
    words = ["--input", "x.rtstruct.dcm", "--referenced-ct", "ct", "--output-prefix", "read"]
    subprocess.run(["plastimatch", "convert", *words], check=True, capture_output=True, cwd=tmp_path)
    assert dice(load(tmp_path / "read/Ring.mha"), mask) > 0.999


def test_a_dicom_mask_is_not_written_again_under_another_patients_name(ppai, tmp_path):
    for name, frame in (("a", "1.2.3"), ("b", "1.2.4")):
        write_stack(tmp_path / name, np.zeros((3, 8, 8), np.int16), PatientID=name, FrameOfReferenceUID=frame)
    spot = named({"Spot": box((0, 2), (2, 5), (2, 5), shape=(3, 8, 8))}, api.read_volume(tmp_path / "a").affine)
    api.convert(spot, tmp_path / "a.rtstruct.dcm", image=tmp_path / "a")
    words = "convert", tmp_path / "a.rtstruct.dcm", "-o", tmp_path / "again.rtstruct.dcm", "--image"
    assert "two patients" in ppai(*words, tmp_path / "b", code=2).error
    ppai(*words, tmp_path / "a")


def by_vtk(path):
    """The volume in ml, the centre, and how many edges do not join exactly two triangles."""
    reader = vtk.vtkSTLReader()
    reader.SetFileName(str(path))
    reader.Update()
    edges = vtk.vtkFeatureEdges()
    edges.SetInputData(reader.GetOutput())
    edges.FeatureEdgesOff()
    edges.Update()
    mass = vtk.vtkMassProperties()
    mass.SetInputData(reader.GetOutput())
    return mass.GetVolume() / 1000, np.array(reader.GetOutput().GetCenter()), edges.GetOutput().GetNumberOfCells()


@given(SEEDS, st.sampled_from([0, 0.6, 1.5]), st.sampled_from([1, 2, 9]), st.sampled_from([1, -1]))
def test_any_masks_surface_is_closed_and_holds_its_volume(tmp_path_factory, seed, blur, size, handedness):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).random((size, size, size)), blur)
    mask = Mask.of(noise >= np.median(noise))
    grid = grid_of((30, 30, 30), (0.5, 0.6, 3), (10, 0, 20), flips=(1, 1, handedness))
    path = tmp_path_factory.mktemp("stl") / "a.stl"
    write_stl(mask, grid, path)
    volume_ml, _, open_edges = by_vtk(path)
    assert (volume_ml, open_edges) == (pytest.approx(mask.count * grid.voxel_ml, rel=0.005), 0)


def test_a_real_masks_surfaces_lie_in_lps_and_replace_nothing(ppai, data, tmp_path):
    source = next((data / "prostate_t2").glob("[lm]*/Case01.nii.gz"))
    words = ("convert", source, "--organ", "prostate", "-o", tmp_path / "x.stl")
    ppai(*words)
    image = sitk.ReadImage(source)
    for name, voxels in {"x": image > 0, "x-peripheral_zone": image == 1, "x-central_gland": image == 2}.items():
        shape = sitk.LabelShapeStatisticsImageFilter()
        shape.Execute(voxels)
        volume_ml, centre, open_edges = by_vtk(tmp_path / f"{name}.stl")
        assert (volume_ml, open_edges) == (pytest.approx(shape.GetPhysicalSize(1) / 1000, rel=0.005), 0)
        indices = np.argwhere(sitk.GetArrayFromImage(voxels))[::7, ::-1].tolist()
        positions = np.array([image.TransformIndexToPhysicalPoint(index) for index in indices])
        assert centre == pytest.approx((positions.min(0) + positions.max(0)) / 2, abs=1)
    (tmp_path / "x.stl").unlink()
    before = contents(tmp_path)
    assert "already exists" in ppai(*words, code=2).error and contents(tmp_path) == before


def sheets(path):
    book = openpyxl.load_workbook(path)
    assert not [cell for sheet in book for row in sheet.iter_rows() for cell in row if cell.data_type == "f"]
    lines = {sheet.title: list(sheet.values) for sheet in book}
    return {title: [dict(zip(head, row, strict=True)) for row in rows] for title, (head, *rows) in lines.items()}


def test_a_batchs_workbook_keeps_text_as_text_resumes_and_goes_on_into_analyze(ppai, tmp_path):
    for size in (4, 6):
        save(box((2, 2 + size), (2, 12), (2, 12)), tmp_path / f"{size}.nrrd")
    (tmp_path / "cases.csv").write_text(
        "case,mask,Age,Remark,Code,outcome\n007,4.nrrd,61,=1+1,1e5,0\n12,6.nrrd,70.5,{=A1},010,1\n"
    )
    path = tmp_path / "t.xlsx"
    words = ("batch", "measure", tmp_path / "cases.csv", "--organ", "pancreas", "--no-report", "-o", path)
    ppai(*words)
    book = sheets(path)
    assert list(book) == ["patients", "structures", "lesions", "dictionary"]
    typed = [[row[name] for name in ("case", "Age", "Remark", "Code")] for row in book["patients"]]
    assert typed == [["007", 61, "=1+1", "1e5"], ["12", 70.5, "{=A1}", "010"]]
    as_csv = rows_of(tmp_path / "t_files/structures.csv")
    assert [row["volume_ml"] for row in book["structures"]] == pytest.approx(
        [float(row["volume_ml"]) for row in as_csv]
    )
    assert {row["column"] for row in book["dictionary"]} >= book["patients"][0].keys()
    written = path.read_bytes()
    assert ppai(*words).reused == 2 and path.read_bytes() == written
    assert "--sheet" in ppai("analyze", path, code=2).error
    assert ppai("analyze", path, "--sheet", "Patients", "--markers", "*_volume_ml").markers[0]["auc"] == 1
    openpyxl.load_workbook(path).save(path)
    edited = path.read_bytes()
    assert "already exists" in ppai(*words, code=2).error and path.read_bytes() == edited
    assert (
        "writes no workbook"
        in ppai("batch", "segment", tmp_path / "cases.csv", "-o", tmp_path / "s.xlsx", code=2).error
    )


def test_a_reports_workbook_has_every_table_and_says_what_each_column_means(ppai, tmp_path, monkeypatch):
    monkeypatch.setattr("prostate_pancreas_ai.report.document.draw_charts", undrawn)
    monkeypatch.setattr("prostate_pancreas_ai.report.page.overlay", lambda *_, kind: kind.encode())
    for name, size in {"ann/a": 8, "bo/a": 9, "ai/a": 10}.items():
        gland = box((2, 22), (2, 22), (2, 22)) + box((5, size), (5, 10), (5, 10))
        save(gland, tmp_path / f"{name}.nrrd")
    (tmp_path / "cases.csv").write_text("case,mask,prediction\na,ann/a.nrrd,ai/a.nrrd\n")
    ppai("batch", "compare", tmp_path / "cases.csv", "--organ", "pancreas", "-o", tmp_path / "compared")
    readers = (tmp_path / "ann", tmp_path / "bo", "--ai", tmp_path / "ai")
    ppai("batch", "agree", *readers, "--organ", "pancreas", "-o", tmp_path / "agreed")
    for folder in (tmp_path / "compared", tmp_path / "agreed"):
        book = sheets(folder / "tables.xlsx")
        assert book.keys() - {"dictionary", "methods"} == {path.stem for path in folder.rglob("*.csv")}
        assert [row["column"] for row in book["dictionary"] if not row["meaning"]] == []
