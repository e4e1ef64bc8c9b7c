"""Each segment keeps who made it, from one command into the next."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.alignment import on_lattice
from prostate_pancreas_ai.imaging.authorship import Author, segment_origin
from prostate_pancreas_ai.imaging.formats.markups import Markups, Point
from prostate_pancreas_ai.imaging.segments import Mask
from prostate_pancreas_ai.imaging.volume import Grid
from prostate_pancreas_ai.measure.origin import origin_of
from Testing.dicom_files import needs_seg_writer, write_rtstruct
from Testing.helpers import box, named, read_dicom, save


def authors(mask):
    return [segment_origin(segment, mask.grid).author for segment in mask.segments]


def stated_in(path):
    segments = pydicom.dcmread(path).SegmentSequence
    return [(item.SegmentAlgorithmType, item.get("SegmentAlgorithmName")) for item in segments]


@needs_seg_writer
def test_the_ais_lesions_go_into_a_seg_as_automatic_under_the_finders_name(ppai, data, tmp_path):
    study = data / "prostate_dicom/ProstateX-0002"
    ppai("measure", "--image", study, "--no-report", "-o", tmp_path / "measured")
    ppai("convert", tmp_path / "measured/segmentation.seg.nrrd", "--image", study, "-o", tmp_path / "a.dcm")
    stated = stated_in(tmp_path / "a.dcm")
    assert stated[:2] == [("AUTOMATIC", "prostate-zones")] * 2
    assert set(stated[2:]) == {("AUTOMATIC", "prostate-lesions")}
    assert origin_of(api.read_segmentation(tmp_path / "measured/segmentation.seg.nrrd")).kind == "automatic"


def test_an_outline_at_a_readers_point_is_guided_and_a_readers_own_outline_is_not_the_ais(data):
    study = data / "prostate_dicom/ProstateX-0002"
    found = api.classify_prostate(study)
    assert set(authors(found.candidates)) == set(authors(found.zones)) == {Author.MODEL}
    assert "AUC (95% interval) 0.77" not in found.summary()["models"][0]["performance"]
    lesion = found.candidates.segments[0]
    drawn = named({"Lesion 1": lesion.mask.on(found.candidates.grid)}, found.candidates.grid.affine)
    assert authors(api.classify_prostate(study, mask=found.zones, findings=drawn).candidates) == [Author.UNKNOWN]
    points = Markups(points=(Point("F1", found.prediction.lesions[0].position),))
    assert origin_of(api.classify_prostate(study, mask=found.zones, findings=points).candidates).kind == "guided"


def test_another_grid_is_no_edit_but_a_changed_voxel_is():
    made = named({"PZ": box((2, 9), (3, 12), (4, 20))}).made_by({"models": [{"name": "zones"}]})
    finer = Grid((60, 60, 60), np.diag([0.5, 0.5, 0.5, 1]))
    assert authors(on_lattice(made, finer)) == [Author.MODEL]
    edited = replace(made, segments=(replace(made.segments[0], mask=Mask.of(box((2, 9), (3, 12), (4, 21)))),))
    assert authors(on_lattice(edited, finer)) == [Author.EDITED]


@pytest.mark.parametrize(
    ("way_made", "author"), [("manual", Author.PERSON), ("automatic", Author.MODEL), ("semi-automatic", Author.EDITED)]
)
def test_a_label_map_is_of_unknown_origin_until_the_user_declares_it(ppai, tmp_path, way_made, author):
    labels = save(box((2, 9), (3, 12), (4, 20)), tmp_path / "a.nii.gz")
    assert origin_of(api.read_segmentation(labels)).authors == {Author.UNKNOWN}
    ppai("convert", labels, "--made", way_made, "-o", tmp_path / "a.seg.nrrd")
    assert origin_of(api.read_segmentation(tmp_path / "a.seg.nrrd")).authors == {author}


@pytest.mark.parametrize(
    ("stated", "author"), [("MANUAL", Author.PERSON), ("AUTOMATIC", Author.MODEL), ("", Author.UNKNOWN)]
)
def test_an_rtstruct_is_taken_at_its_word(t2_series, tmp_path, stated, author):
    scan = read_dicom(t2_series)
    drawn = box((5, 8), (150, 220), (160, 230), shape=scan.GetSize()[::-1])
    path = write_rtstruct(tmp_path / "rt.dcm", {"Prostate": drawn}, scan)
    dataset = pydicom.dcmread(path, force=True)
    dataset.StructureSetROISequence[0].ROIGenerationAlgorithm = stated
    dataset.save_as(path)
    assert authors(api.read_segmentation(path)) == [author]
