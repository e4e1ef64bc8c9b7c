"""A mask's values mean what was declared, for each source by itself, and a refusal says what to declare."""

import json
import re
import shlex

import numpy as np
import pytest
from pytest import approx

import prostate_pancreas_ai as api
from prostate_pancreas_ai.anatomy.legend_option import read_legend
from prostate_pancreas_ai.anatomy.structures import NEIGHBOURS
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import segmentation_of_labels, write_segmentation
from prostate_pancreas_ai.imaging.segments import Mask, Segment, Segmentation
from prostate_pancreas_ai.imaging.volume import Volume, bounding_box
from Testing.helpers import box, dice, load, measured, named, rows_of, save
from Testing.phantoms import grid_of, prostate

GRID = grid_of((64, 50, 54), (1, 1, 3))
CUBE = box((5, 25), (5, 25), (5, 25))
LESION = box((8, 12), (8, 12), (8, 12))


def pasted(message):
    return shlex.split(re.search(r'--labels ("[^"]+"|\S+)', message)[0])


def renumbered(volume, values):
    table = np.zeros(volume.array.max() + 1, np.uint8)
    for old, new in values.items():
        table[old] = new
    return volume.with_array(table[volume.array])


@pytest.fixture(scope="module")
def zones(data):
    volume = api.read_volume(data / "prostate_t2/masks/Case01.nii.gz")
    return volume.cropped(bounding_box(volume.array, 4))


@pytest.fixture(scope="module")
def abdomen(data):
    """A real abdomen at half its resolution, and the value of each of its structures."""
    folder = data / "abdomen_labels/totalseg"
    volume = api.read_volume(sorted(folder.glob("*.nii.gz"))[-1])
    coarse = Volume(volume.array[::2, ::2, ::2].astype(np.uint8), volume.affine @ np.diag([2, 2, 2, 1]))
    return coarse, json.loads((folder / "dataset.json").read_text())["labels"]


@pytest.mark.parametrize(
    ("preset", "count", "known"),
    [
        ("Decathlon-Prostate", 2, {1: "peripheral_zone"}),
        ("prostate158", 2, {1: "central_gland"}),
        ("PICAI", 5, {1: "lesion", 5: "lesion_ISUP_5"}),
        ("PANORAMA", 6, {1: "tumor", 4: "pancreas", 6: "bile_duct"}),
        ("btcv", 13, {8: "aorta", 11: "pancreas"}),
        ("amos", 15, {10: "pancreas", 13: "duodenum"}),
        ("flare", 14, {4: "pancreas", 12: "duodenum", 13: "kidney_left"}),
        ("totalsegmentator", 117, {7: "pancreas", 32: "vertebrae_T12", 52: "aorta", 63: "inferior_vena_cava"}),
        ("totalsegmentator", 117, {79: "spinal_cord", 90: "brain", 104: "rib_right_1", 117: "costal_cartilages"}),
    ],
)
def test_presets_have_their_publishers_values(preset, count, known):
    names = read_legend(preset).names
    assert len(names) == count and {value: names[value] for value in known} == known


def test_presets_agree_with_the_data_sets_own_lists(data, abdomen):
    assert set(read_legend("totalsegmentator").names.values()) == abdomen[1].keys() - {"background"}
    flare = read_legend(data / "abdomen_labels/flare/dataset.json").names
    assert all(read_legend("flare").names[value] == name for value, name in flare.items() if value < 14)
    assert read_legend("decathlon", "pancreas").names == {1: "pancreas", 2: "tumor"}


FILES = {
    "dataset.json": '{"labels": {"background": 0, "pancreas": [3, 7], "tumor": 7}}',
    "decathlon.json": '{"labels": {"0": "background", "3": "pancreas", "7": "cancer"}}',
    "snap.txt": '# ITK-SnAP\n 0 0 0 0 0 0 0 "Clear Label"\n 3 255 0 0 1 1 1 "Pancreas"\n 7 0 9 0 0.5 1 1 "Lesion 1"\n',
    "colours.ctbl": "# Color table file\n0 Background 0 0 0 0\n3 Pancreas 1 2 3 255\n7 Läsion_1 4 5 6 255\n",
    "colours.csv": "LabelValue,Name,Type_CodingScheme,Type_CodeValue,Type_CodeMeaning\n"
    "3,Pancreas,,,\n7,Blob,SCT,4147007,Mass\n",
}


@pytest.mark.parametrize("name", FILES)
def test_a_legend_may_be_a_file(ppai, tmp_path, name):
    (tmp_path / name).write_text(FILES[name], encoding="utf-8")
    mask = save(3 * CUBE + 4 * LESION, tmp_path / "other/mask.nrrd")
    structures = ppai("compare", mask, mask, "--labels", tmp_path / name).structures
    volumes = {structure["name"]: structure["reference_ml"] for structure in structures}
    assert volumes == approx({"pancreas": 7.936, "tumor": 0.064, "organ": 8})


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ("panoramma", "The presets are"),
        ("1=tumor,x=pancreas", "whole numbers"),
        ("1=tumor,1=pancreas", "two names"),
        ("reader:1=tumor", "Choose among reference, prediction"),
        ("prostate158", "no value 3"),
    ],
)
def test_a_bad_legend_is_refused_with_its_cause(ppai, tmp_path, labels, cause):
    mask = save(3 * CUBE, tmp_path / "mask.nrrd")
    assert cause in ppai("compare", mask, mask, "--labels", labels, code=2).error


def test_labels_outrank_the_files_names_which_outrank_a_legend_beside_it(tmp_path):
    (tmp_path / "dataset.json").write_text('{"labels": {"spleen": 1}}')
    write_segmentation(named({"Liver": CUBE}), tmp_path / "named.seg.nrrd")
    plain = save(CUBE, tmp_path / "labelsTr/plain.nrrd")
    read = [(plain, None), (tmp_path / "named.seg.nrrd", None), (tmp_path / "named.seg.nrrd", "1=stomach")]
    keys = [api.read_segmentation(path, labels=labels).segments[0].key for path, labels in read]
    assert keys == ["spleen", "liver", "stomach"]


@pytest.mark.parametrize(
    ("name", "code", "key"),
    [
        ("Duct", "SCT^28273000^Bile duct", "bile_duct"),
        ("Duct", "SCT^1732005^Thoracic duct", None),
        ("Blob", "SRT^T-92000^Prostate", "gland"),
        ("PZ", "SCT^85756007^Tissue", "peripheral_zone"),
    ],
)
def test_a_code_outranks_the_name(name, code, key):
    assert Segment(name, Mask.of(CUBE), 1, f"Context~^^~{code}~^^~~^^~^^").key == key


@pytest.mark.parametrize("preset", ["panorama", "btcv", "amos", "flare", "totalsegmentator"])
def test_another_numbering_never_passes_as_ours_and_the_refusal_names_it(ppai, abdomen, tmp_path, preset):
    volume, values = abdomen
    stand_ins = {"veins": "portal_vein_and_splenic_vein", "arteries": "aorta"}
    names = {stand_ins.get(name, name): value for value, name in read_legend(preset).names.items()}
    mask = renumbered(volume, {values[name]: value for name, value in names.items() if name in values})
    write_image_file(mask, tmp_path / "mask.nrrd")
    words = ("compare", tmp_path / "mask.nrrd", tmp_path / "mask.nrrd", "--organ", "pancreas")
    pancreas_ml = (volume.array == values["pancreas"]).sum() * volume.grid.voxel_ml
    error = ppai(*words, code=2).error
    assert pasted(error) == ["--labels", f"reference:{preset}"] and f"({pancreas_ml:.1f} ml)" in error
    drawn = api.read_segmentation(tmp_path / "mask.nrrd", labels=preset)
    assert drawn.mask("pancreas").count * volume.grid.voxel_ml == approx(pancreas_ml)


def test_our_own_label_map_with_neighbours_is_read_as_written(abdomen):
    volume, values = abdomen
    ours = renumbered(volume, {values[name]: value for name, value in (NEIGHBOURS | {"pancreas": 1}).items()})
    found = measured(segmentation_of_labels(ours, "mask"), organ="pancreas")
    for name in ("pancreas", "aorta", "stomach"):
        assert found[name]["volume_ml"] == approx((volume.array == values[name]).sum() * volume.grid.voxel_ml)
    assert found["lesion_count"] is None


@pytest.mark.parametrize("value", [1, 3])
def test_a_lesion_is_never_the_gland_and_the_pasted_labels_work(ppai, tmp_path, value):
    mask = save(value * box((5, 9), (20, 45), (20, 45), shape=(20, 64, 64)), tmp_path / "a.nrrd", (1, 1, 3))
    error = ppai("measure", mask, "--organ", "prostate", code=2).error
    assert "7.5 ml" in error and "too small for a whole prostate" in error
    (row,) = ppai("compare", mask, mask, "--organ", "prostate", *pasted(error)).structures
    assert (row["name"], row["dice"]) == ("tumor", 1)


def test_a_lone_value_that_lies_on_another_organ_is_not_ours(abdomen):
    volume, values = abdomen
    body = named({name: volume.array == values[name] for name in ("pancreas", "spleen")}, volume.affine)
    spleen = segmentation_of_labels(renumbered(volume, {values["spleen"]: 1}), "mask")
    with pytest.raises(api.InputError, match="--labels reference:1=spleen "):
        api.compare(spleen, body)


@pytest.mark.parametrize("ai_format", ["seg.nrrd", "nrrd"])
def test_readers_and_the_ai_each_have_their_own_legend(ppai, zones, tmp_path, ai_format):
    shifted = {name: np.roll(zones.array, shift, 2) for name, shift in {"ann": 0, "bo": 2, "ai": -1}.items()}
    for case in ("a", "b"):
        for reader in ("ann", "bo"):
            write_image_file(zones.with_array((3 - shifted[reader]) % 3), tmp_path / reader / f"{case}.nrrd")
        ours = Segmentation.from_label_map(shifted["ai"], zones.grid, ("peripheral_zone", "central_gland"))
        write_segmentation(ours, tmp_path / "ai" / f"{case}.{ai_format}")
    words = ("batch", "agree", tmp_path / "ann", tmp_path / "bo", "--ai", tmp_path / "ai", "-o", tmp_path / "out")
    failed = ppai(*words, "--organ", "prostate", code=2)
    assert "--labels ann:prostate158 " in failed.cases[0]["message"]
    assert "--labels" in ppai(*words, "--pair", "1=2", code=2).error
    labels = ["--labels", "prostate158"]
    if ai_format == "nrrd":
        assert "--labels AI:ppai-prostate " in ppai(*words, *labels, code=2).cases[0]["message"]
        labels += ["--labels", "AI:ppai-prostate"]
    ppai(*words, *labels)
    rows = [row for row in rows_of(tmp_path / "out/results.csv") if row["name"] == "peripheral_zone"]
    assert len(rows) == 6
    for row in rows:
        first, second = (shifted[row[side].lower()] == 1 for side in ("first", "second"))
        assert float(row["dice"]) == approx(dice(first, second), abs=1e-4)


def test_plain_readers_share_their_structures_with_a_named_ai_without_the_organ(zones):
    plain = segmentation_of_labels(zones, "mask")
    ai = Segmentation.from_label_map(zones.array, zones.grid, ("peripheral_zone", "central_gland"))
    differences = api.agreement({"Ann": plain, "Bo": plain}, ai).summary()["ai_minus_readers"]
    assert differences == {"peripheral_zone": 0, "central_gland": 0, "gland": 0}


def test_a_bad_prediction_is_scored_by_its_folders_legend(ppai, zones, tmp_path):
    speck = np.zeros_like(zones.array)
    speck[0, :2, :2] = 1
    for case, predicted in {"a": zones.array, "b": speck}.items():
        write_image_file(zones, tmp_path / f"masks/{case}.nrrd")
        write_image_file(zones.with_array(predicted), tmp_path / f"ai/{case}.nrrd")
    (tmp_path / "cases.csv").write_text("mask\nmasks/a.nrrd\nmasks/b.nrrd\n")
    words = ("--predictions", tmp_path / "ai", "--organ", "prostate", "-o", tmp_path / "out")
    ppai("batch", "compare", tmp_path / "cases.csv", *words)
    scores = {row["name"]: float(row["dice"]) for row in rows_of(tmp_path / "out/results.csv") if row["case"] == "b"}
    assert scores == approx({"peripheral_zone": 0, "central_gland": 0, "gland": 0}, abs=0.01)


def test_what_an_ignore_label_covers_is_left_out(tmp_path):
    (tmp_path / "dataset.json").write_text('{"labels": {"background": 0, "liver": 1, "ignore": 2}}')
    sparse = CUBE.copy()
    sparse[::2] = 2
    reference = save(sparse, tmp_path / "a.nrrd")
    (row,) = api.compare(reference, named({"Liver": CUBE}, api.read_volume(reference).affine)).structures
    assert (row["dice"], row["prediction_ml"]) == (1, 4)
    with pytest.raises(api.InputError, match="ignore label"):
        api.measure(reference)


def test_a_legend_of_organs_leaves_a_file_of_lesions_beside_it_alone(tmp_path):
    (tmp_path / "dataset.json").write_text('{"labels": {"prostate": 1}}')
    found = measured(save(CUBE, tmp_path / "gland.nrrd"), lesions=save(LESION, tmp_path / "lesions.nrrd"))
    assert (found["gland"]["volume_ml"], found["lesion_count"]) == (8, 1)


def test_a_one_hot_outputs_background_is_no_structure():
    mask = named({"background": 1 - CUBE, "Liver": CUBE})
    assert [row["name"] for row in api.compare(mask, mask).structures] == ["Liver"]


def test_mitks_groups_may_overlap(tmp_path):
    groups = [{"labels": [{"name": name, "value": value}]} for value, name in enumerate(("Prostate", "Lesion"), 1)]
    header = {"org.mitk.multilabel.segmentation.labelgroups": json.dumps(groups)}
    write_image_file(Volume(np.stack([CUBE, 2 * LESION], -1), np.eye(4)), tmp_path / "a.nrrd", header)
    read = api.read_segmentation(tmp_path / "a.nrrd")
    assert [(segment.key, segment.mask.count) for segment in read.segments] == [("gland", 8000), ("tumor", 64)]


def test_zones_with_lesions_become_a_label_map_that_measures_the_same(ppai, tmp_path):
    layered = prostate(GRID)
    write_segmentation(Segmentation(GRID, layered.segments[::-1]), tmp_path / "a.seg.nrrd")
    notes = ppai("convert", tmp_path / "a.seg.nrrd", "-o", tmp_path / "a.nii.gz").notes
    peripheral = layered.mask("peripheral_zone").on(GRID) & ~layered.mask("tumor").on(GRID)
    assert np.array_equal(load(tmp_path / "a.nii.gz") == 1, peripheral)
    again = measured(tmp_path / "a.nii.gz", labels=notes[-1].removeprefix("Label values: "))
    before = measured(layered)
    assert again["lesion_count"] == before["lesion_count"] == 3
    assert again["gland"]["volume_ml"] == approx(before["gland"]["volume_ml"], rel=0.01)


def test_a_neighbour_never_takes_the_tumors_value(tmp_path):
    api.convert(named({"Pancreas": LESION, "Aorta": box((20, 22))}), tmp_path / "a.nrrd")
    assert np.unique(load(tmp_path / "a.nrrd")).tolist() == [0, 1, NEIGHBOURS["aorta"]]


def test_folders_of_patients_and_other_tools_cohorts(data, tmp_path):
    first = read_cohort(data / "prostate_bpmri").cases[0]
    files = [first.image, first.others["adc"], first.others["high_b"]]
    assert [first.id, *(path.name for path in files)] == ["ProstateX-0003", "t2.nii.gz", "adc.nii.gz", "high_b.nii.gz"]
    layouts = {
        "monai": ("a.nii.gz", "labels/final/a.nii.gz", "labels/original/a.nii.gz"),
        "organs": ("a/ct.nii.gz", "a/segmentations/pancreas.nii.gz"),
    }
    for layout, names in layouts.items():
        paths = [save(CUBE, tmp_path / layout / name) for name in names]
        (case,) = read_cohort(tmp_path / layout).cases
        assert case.image == paths[0] and case.mask in (paths[1], paths[1].parent)
    (tmp_path / "a.csv").write_text("prediction,label\na.nii.gz,PDAC\n")
    (case,) = read_cohort(tmp_path / "a.csv").cases
    assert (case.mask, case.columns) == (None, {"label": "PDAC"})


def test_evaluate_and_train_take_a_legend(ppai, data, tmp_path):
    rows = ["image,mask,split"]
    for case, split in {"Case01": "train", "Case02": "train", "Case30": "test"}.items():
        drawn = api.read_volume(data / f"prostate_t2/masks/{case}.nii.gz")
        write_image_file(renumbered(drawn, {1: 2, 2: 1}), tmp_path / f"{case}.nrrd")
        rows.append(f"{data}/prostate_t2/images/{case}.nii.gz,{case}.nrrd,{split}")
    (tmp_path / "cases.csv").write_text("\n".join(rows))
    words = ("evaluate", "prostate-zones", "--data", tmp_path)
    assert "--labels prostate158 " in ppai(*words, code=2).error
    assert min(ppai(*words, "--labels", "prostate158").dice.values()) > 0.6
    options = {"steps": 1, "pretrained": False, "validation_fraction": 0, "labels": "prostate158"}
    card = api.train("prostate-zones", tmp_path, tmp_path / "model", **options)
    assert card.training["labels"] == "1=central_gland,2=peripheral_zone"
