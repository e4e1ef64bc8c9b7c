import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from picai_eval import evaluate as picai_evaluate
from scipy import ndimage

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.case import Case, Cohort
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.markups import Markups, Point
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.imaging.registration import translated
from prostate_pancreas_ai.imaging.study import SEQUENCES, read_study
from prostate_pancreas_ai.imaging.volume import Grid
from prostate_pancreas_ai.measure.detection import distance_mm
from prostate_pancreas_ai.pipelines.lesions.outlines import outline_peaks, within_volume
from prostate_pancreas_ai.training.recipes.lesions.studies import read_labelled_study
from Testing.framing import FRAMINGS
from Testing.helpers import ROOT, geometry, load, named, read_dicom

CANCER = np.array([25.746, 31.871, -38.511])
MARKED = Markups(points=(Point("cancer", CANCER), Point("opposite", np.array([45.0, 30.0, -38.0]))))


@pytest.fixture(scope="module")
def scans(study):
    return dict(zip(SEQUENCES, read_study(study), strict=True))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lesions")


@pytest.fixture(scope="module")
def found(study, folder):
    return api.classify_prostate(study, folder)


@pytest.fixture(scope="module")
def centre(found):
    return found.zones.grid.region(found.zones.mask().box).corners().mean(0)


@pytest.fixture(scope="module")
def marked(scans, found):
    return api.classify_prostate(**scans, findings=MARKED, mask=found.zones)


def scores_of(result):
    return [row["probability"] for row in result.details["findings"]]


def test_lesions_are_ranked_and_outlined_on_the_t2s_grid(found, folder, t2_series):
    rows, detection = found.details["candidates"], sitk.ReadImage(folder / "detection.nii.gz")
    scores = [row["probability"] for row in rows]
    assert 0 < len(rows) <= 5 and scores == sorted(scores, reverse=True) and found.details["patient_score"] == scores[0]
    assert min(distance_mm(one, CANCER) for one in found.prediction.lesions) <= 3
    assert np.allclose(geometry(detection), geometry(read_dicom(t2_series)), atol=1e-3)
    values = load(folder / "detection.nii.gz")
    assert ndimage.label(values, np.ones((3, 3, 3)))[1] == len(rows)
    outlines = api.read_segmentation(folder / "candidates.seg.nrrd")
    for row, segment in zip(rows, outlines.segments, strict=True):
        assert segment.name == row["label"] and segment.mask.count * 0.75e-3 == pytest.approx(row["volume_ml"], 1e-3)
        assert values[segment.mask.on(outlines.grid)] == pytest.approx(row["probability"])
    assert len(api.read_segmentation(folder / "ai-zones.seg.nrrd").segments) == 2


def test_measuring_a_study_takes_whole_outlines_however_much_they_mark(data):
    large = dict(zip(SEQUENCES, read_study(data / "prostate_dicom/ProstateX-0004"), strict=True))
    tight, whole = (api.classify_prostate(**large, whole_outlines=one).details["candidates"] for one in (False, True))
    assert sum(row["volume_ml"] for row in tight) < sum(row["volume_ml"] for row in whole)
    measured = api.measure(image=large.pop("t2"), **large).summary()["lesions"]
    wanted = [row["volume_ml"] for row in whole if row["above_threshold"]]
    assert wanted and [one["volume_ml"] for one in measured] == pytest.approx(wanted)


def test_a_point_gets_an_outline_that_holds_it_and_a_drawn_lesion_keeps_its_own(marked, scans, found):
    grid = marked.candidates.grid
    for point, segment in zip(MARKED.points, marked.candidates.segments, strict=True):
        assert segment.name == point.label
        assert segment.mask.on(grid)[tuple(grid.indices(point.position).round().astype(int))]
    drawn = ndimage.binary_erosion(marked.candidates.segments[0].mask.on(grid), np.ones((1, 3, 3)))
    drawn = ndimage.label(drawn)[0] == 1
    again = api.classify_prostate(**scans, findings=named({"Lesion": drawn}, grid.affine), mask=found.zones)
    assert np.array_equal(again.candidates.mask().on(grid), drawn)


@pytest.mark.parametrize("framing", FRAMINGS)
def test_framing_moves_no_score(framing, scans, centre, marked, found):
    again = api.classify_prostate(**FRAMINGS[framing](scans, centre), findings=MARKED, mask=found.zones)
    assert scores_of(again) == pytest.approx(scores_of(marked), abs=0.01)
    volumes = [[row["volume_ml"] for row in one.details["findings"]] for one in (again, marked)]
    assert volumes[0][0] == pytest.approx(volumes[1][0], rel=0.1)


def test_a_high_b_that_moved_alone_is_registered_and_diffusion_that_cannot_be_is_refused(scans, marked, found):
    usual = scans | {"findings": MARKED, "mask": found.zones}
    moved = api.classify_prostate(**usual | {"high_b": translated(scans["high_b"], np.array([6.0, 4, 0]))})
    assert scores_of(moved) == pytest.approx(scores_of(marked), abs=0.03)
    with pytest.raises(api.InputError, match="cannot be registered"):
        api.classify_prostate(
            **usual | {name: translated(scans[name], np.array([0, 40.0, 0])) for name in ("adc", "high_b")}
        )


def test_a_card_of_release_0_2_0_still_equalises_its_volumes(scans, found, tmp_path):
    shutil.copytree(ROOT / "models/texture-svm", tmp_path / "mine")
    card = json.loads((tmp_path / "mine/model.json").read_text())
    del card["preprocessing"]["scale"]
    (tmp_path / "mine/model.json").write_text(json.dumps(card))
    result = api.classify_prostate(**scans, findings=MARKED, mask=found.zones, model=tmp_path / "mine")
    assert scores_of(result) == pytest.approx([0.16512, 0.11619], abs=1e-4), "as that release scored them"


@given(st.integers(0, 999))
def test_outlines_never_touch_and_the_lesser_ones_give_way_to_the_volume(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(6, 40, 40)), (0.7, 3, 3))
    odds, grid = 3 * noise / noise.std() - 3, Grid(noise.shape, np.diag([1, 1, 3.0, 1]))
    whole = outline_peaks(odds, grid, 5, -3)
    tight = within_volume(whole, odds, 1.5)
    for lesions in (whole, tight):
        union = np.sum([one.mask.on(grid) for one in lesions], 0)
        assert union.max() == 1 and ndimage.label(union, np.ones((3, 3, 3)))[1] == len(lesions)
        assert all(distance_mm(one, one.position) < 0.71 for one in lesions)
    assert tight[0].mask.count == whole[0].mask.count
    assert sum(one.volume_ml for one in tight) <= max(1.5, whole[0].volume_ml + 4 * 0.15) + 1e-9


def with_ball(scans, position, radius_mm):
    """A simulated lesion, and its mask on the T2."""

    def ball(scan):
        places = scan.grid.positions(np.moveaxis(np.indices(scan.array.shape), 0, -1))
        return np.linalg.norm(places - position, axis=-1) < radius_mm

    factors = {"t2": 0.7, "adc": 0.5, "high_b": 2.2}
    changed = {name: one.with_array(one.array * np.where(ball(one), factors[name], 1)) for name, one in scans.items()}
    return changed, ball(scans["t2"])


@pytest.fixture(scope="module")
def small(scans, centre):
    near = {name: one.cropped(one.grid.box_within(centre[None], 42)) for name, one in scans.items()}
    return near | {"t2": near["t2"].with_array(near["t2"].array.astype(np.float32))}


def test_picais_layout_is_read_with_its_experts_outlines_alone(small, centre, tmp_path):
    changed, ball = with_ball(small, centre, 6)
    for study in ("10000_1000000", "10000_1000001"):
        for name, ending in zip(SEQUENCES, ("t2w", "adc", "hbv"), strict=True):
            write_image_file(changed[name], tmp_path / f"images/10000/{study}_{ending}.mha", compress=False)
    labels = tmp_path / "picai_labels/csPCa_lesion_delineations"
    write_image_file(
        small["t2"].with_array(3 * ball.astype(np.uint8)), labels / "human_expert/resampled/10000_1000000.nii.gz"
    )
    write_image_file(small["t2"].with_array(ball.astype(np.uint8)), labels / "AI/Bosma22a/10000_1000001.nii.gz")
    cohort = read_cohort(tmp_path)
    assert cohort.cases == read_cohort(tmp_path / "images").cases and {one.person for one in cohort.cases} == {"10000"}
    outlined, unread = (read_labelled_study(case, cohort) for case in cohort.cases)
    assert outlined.outlines.count == ball.sum() and unread is None


def test_a_review_gives_its_lesion_segments_and_an_empty_one_means_none(small, centre, found, tmp_path):
    files = {name: tmp_path / f"{name}.nrrd" for name in SEQUENCES}
    for name, path in files.items():
        write_image_file(small[name], path, compress=False)
    ball, grid = with_ball(small, centre, 6)[1], small["t2"].grid
    labels = api.imaging.alignment.on_grid(found.zones, grid).label_map()
    zones, counts = {"Peripheral zone": labels == 1, "Central gland": labels == 2}, []
    for at, lesions in enumerate(({"Lesion 1": ball}, {"Lesion 1": ball & False}, {})):
        write_segmentation(named(zones | lesions, grid.affine), tmp_path / f"{at}.seg.nrrd")
        case = Case(
            "a", files["t2"], tmp_path / f"{at}.seg.nrrd", others={"adc": files["adc"], "high_b": files["high_b"]}
        )
        study = read_labelled_study(case, Cohort(tmp_path, [case], organ="prostate"))
        counts.append(study and study.outlines.count)
    assert counts == [ball.sum(), 0, None]


def test_the_recipe_learns_simulated_lesions_and_evaluate_agrees_with_picai_eval(ppai, small, found, tmp_path):
    random, grid = np.random.default_rng(0), small["t2"].grid
    write_segmentation(found.zones, tmp_path / "zones.seg.nrrd")
    depth = ndimage.distance_transform_edt(found.zones.mask().on(found.zones.grid), found.zones.grid.spacing)
    places, lines = found.zones.grid.positions(np.argwhere(depth > 5)), ["case,t2,adc,high_b,mask,lesions,split"]
    truths = {}
    for case in range(10):
        changed, ball = with_ball(small, random.choice(places), 0 if case in (0, 5, 6) else random.uniform(4, 6))
        for name, scan in changed.items():
            noisy = scan.array * random.uniform(0.97, 1.03, scan.array.shape)
            write_image_file(scan.with_array(noisy.astype(np.float32)), tmp_path / f"{case}{name}.nrrd", compress=False)
        # The last outline lies elsewhere than its lesion, for a miss and a false positive.
        truths[case] = np.roll(ball, 40, 2) if case == 9 else ball
        write_image_file(api.Volume(truths[case].astype(np.uint8), grid.affine), tmp_path / f"{case}.nrrd")
        lesions, split = f"{case}.nrrd" * bool(ball.any()), "train" if case < 5 else "test"
        lines.append(f"{case},{case}t2.nrrd,{case}adc.nrrd,{case}high_b.nrrd,zones.seg.nrrd,{lesions},{split}")
    (tmp_path / "a.csv").write_text("\n".join(lines))
    model = tmp_path / "model"
    words = ["--data", tmp_path / "a.csv", "-o", model, "--steps", 40, "--validation-fraction", 0]
    card = ppai("train", "prostate-lesions", *words)
    ours = ppai("evaluate", model, "--data", tmp_path / "a.csv", "--curves", tmp_path / "froc.png")
    assert (ours.found, ours.lesions) == (2, 3) and card.results["metrics"] == ours.metrics

    maps = []
    for case in range(5, 10):
        files = {name: tmp_path / f"{case}{name}.nrrd" for name in SEQUENCES}
        maps.append(api.classify_prostate(**files, mask=found.zones, model=model).maps["detection"].array)
    theirs = picai_evaluate(maps, [truths[case].astype(int) for case in range(5, 10)], num_parallel_calls=1, verbose=0)
    assert ours.metrics["average_precision"]["value"] == pytest.approx(theirs.AP)
    assert ours.metrics["patient_auc"]["value"] == pytest.approx(theirs.auroc)
    for count, sensitivity in ours.sensitivity_at_false_positives.items():
        assert sensitivity == pytest.approx(theirs.lesion_TPR_at_FPR(float(count)))
    # picai_eval moves its curve's last point to infinity.
    their_curve = set(map(tuple, np.array([theirs.lesion_FPR, theirs.lesion_TPR], float).T.round(5)))
    assert {(round(x, 5), round(y, 5)) for x, y in list(zip(*ours.froc.values(), strict=True))[:-1]} <= their_curve
