"""`refine` and `assist` between other commands' files."""

from dataclasses import replace

import numpy as np
import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.authorship import Author, segment_origin
from prostate_pancreas_ai.imaging.formats.markups import Curve, Markups
from prostate_pancreas_ai.imaging.formats.segment_files import read_onto
from prostate_pancreas_ai.imaging.segments import Mask
from Testing.engine.test_spread import AFFINE, ORGAN, OTHER, SCAN, SHORT, SPACING, X, Y, edited, only, organ, point
from Testing.helpers import load, named, save

LESION = only([17, 18], (abs(X - 50) < 5) & (abs(Y - 50) < 5))
ZONES = {"Peripheral zone": ORGAN & (Y >= 55), "Central gland": ORGAN & (Y < 55)}
CLICK = Markups(points=(point(60, 52, 45),))


def by_a_model(masks):
    return named(masks, AFFINE).made_by({"software": "X", "models": [{"name": "drafter"}]})


def origins(result):
    mask = result.segmentation
    return {segment.label: segment_origin(segment, mask.grid) for segment in mask.segments}


def test_a_label_map_finds_its_draft_by_place_and_gets_back_its_name_and_maker(tmp_path):
    mask = save(edited(SHORT, [12, 18]).astype(np.uint8), tmp_path / "mask.nii.gz", SPACING)
    result = api.refine(SCAN, mask, draft=by_a_model({"Liver": OTHER, "Pancreas": SHORT}))
    assert result.summary()["fixed"] == [12, 18]
    origin = origins(result)["Pancreas"]
    assert (origin.author, origin.makers[0].name) == (Author.EDITED, "drafter")


def test_a_draft_that_would_pass_a_models_slices_for_a_persons_is_refused():
    draft = by_a_model({"Pancreas": SHORT})
    mask = replace(draft, segments=(replace(draft.segments[0], mask=Mask.of(edited(SHORT, [12]))),))
    spread = api.refine(SCAN, mask, draft=draft).segmentation
    for given, wrong, cause in (
        (organ(SHORT), None, "nothing says which are yours"),
        (mask, None, "A model drew Pancreas"),
        (mask, by_a_model({"Pancreas": np.roll(SHORT, 3, 1)}), "none is left to follow"),
        (spread, draft, "Give the last result"),
        (spread, None, "Give the last result"),
    ):
        with pytest.raises(api.InputError, match=cause):
            api.refine(SCAN, given, draft=wrong)


def test_a_lesion_that_spread_left_alone_is_still_the_models_and_survives_in_a_label_map(tmp_path):
    draft = by_a_model({"Lesion 1": LESION, **ZONES})
    result = api.refine(SCAN, draft, tmp_path / "out.nii.gz", draft=draft, slices=[10])
    assert origins(result)["Lesion 1"].author is Author.MODEL
    labels = load(tmp_path / "out.nii.gz")
    assert np.array_equal(labels == 3, LESION) and (labels[15, 62, 60], labels[15, 40, 60]) == (1, 2)
    assert "1=peripheral_zone,2=central_gland,3=tumor" in result.notes[1] and "--slices" in result.notes[2]


@pytest.mark.parametrize("name", ["out.seg.nrrd", "out.nii.gz"])
def test_what_lies_beyond_the_scan_is_written_as_it_was(tmp_path, name):
    cut = SCAN.cropped(np.s_[9:22, 0:90, 0:140])
    api.refine(cut, organ(edited(SHORT, [15])), tmp_path / name, draft=organ(SHORT))
    api.assist(cut, CLICK, tmp_path / f"clicked-{name}", start=organ(SHORT))
    for path in (tmp_path / name, tmp_path / f"clicked-{name}"):
        written = read_onto(path, SCAN.grid).mask().on(SCAN.grid)
        assert np.array_equal(written[:9], SHORT[:9]) and np.array_equal(written[22:], SHORT[22:])


def test_a_study_gives_its_axial_t2_as_for_other_commands(data):
    study = data / "prostate_dicom/ProstateX-0000"
    scan = api.read_volume(study, "MR")
    drawn = np.zeros(scan.array.shape, bool)
    drawn[8, 180:210, 175:210] = True
    assert api.refine(study, named({"x": drawn}, scan.affine)).summary()["fixed"] == [8]


def test_a_click_moves_the_border_between_zones_and_a_label_map_keeps_its_values(tmp_path):
    start = save(
        sum(at * zone for at, zone in enumerate(ZONES.values(), 4)).astype(np.uint8), tmp_path / "a.nrrd", SPACING
    )
    api.assist(SCAN, CLICK, tmp_path / "b.nrrd", start=start, labels="4=pz,5=tz", name="pz")
    labels = load(tmp_path / "b.nrrd")
    assert labels[15, 52, 60] == 4 and (labels > 0)[ORGAN].all() and (labels == 5).any()
    scribble = Curve(np.array([[50.0, 60, 45], [70, 60, 45]]), closed=False)
    assert "new segment" in api.assist(SCAN, Markups(curves=(scribble,)), start=start, name="pz").notes[0]


def test_a_click_keeps_the_name_and_the_maker_of_what_it_corrects():
    one = api.assist(SCAN, CLICK, start=by_a_model({"Pancreas": SHORT}))
    joined = api.assist(SCAN, CLICK, start=by_a_model(ZONES))
    assert origins(one)["Pancreas"].makers[0].name == origins(joined)["Assisted"].makers[0].name == "drafter"
    assert not one.notes and "--name" in joined.notes[0]
