"""`ppai train structures`: its checks, its plan, what it takes for unknown, and the model that it gives."""

import json
import shutil
import tracemalloc
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.core.progress import Notice
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.imaging.segments import Mask
from prostate_pancreas_ai.imaging.slices import Slice, fixed_tag
from prostate_pancreas_ai.imaging.volume import Volume
from prostate_pancreas_ai.pipelines.structures import strongest_pieces
from prostate_pancreas_ai.training.losses import UNKNOWN
from prostate_pancreas_ai.training.recipes.structures import planner, recipe
from prostate_pancreas_ai.training.recipes.structures.loss import ambiguous_label_loss, training_labels
from prostate_pancreas_ai.training.recipes.structures.outlines import Outlines, read_outlines
from prostate_pancreas_ai.training.recipes.structures.survey import survey
from prostate_pancreas_ai.training.run_setup import Member, Setup
from Testing.blobs import AFFINE, blob_case, with_small_patches, write_blob_mask, write_blobs
from Testing.helpers import ROOT, box, dice, named, save, without_torch


class Heard(list):
    """A progress that keeps the notices, and notes whether they all came before the first step."""

    has_begun = False

    def __call__(self, fraction, message):
        self.has_begun |= message.startswith("Step")
        if isinstance(message, Notice) and not self.has_begun:
            self.append(message)

    def __contains__(self, text):
        return text in " ".join(self)


@pytest.fixture(autouse=True)
def small_patches(monkeypatch):
    with_small_patches(monkeypatch)


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """From six cases, of which three leave out the pip."""
    folder = tmp_path_factory.mktemp("blobs")
    write_blobs(folder / "cases", 3)
    write_blobs(folder / "cases", 3, ["Orb"], first=3)
    write_blobs(folder / "cases", 1, [], first=6)
    heard = Heard()
    with pytest.MonkeyPatch.context() as monkeypatch:
        with_small_patches(monkeypatch)
        monkeypatch.setenv("PPAI_HOME", str(folder / "home"))
        card = api.train("structures", folder / "cases", folder / "model", steps=100, progress=heard)
    return folder / "model", card, heard


def test_what_the_masks_name_is_learned_and_drawn_without_torch(learned, tmp_path):
    model, card, heard = learned
    assert card.labels == ["background", "orb", "pip"] and card.inputs == ["CT"] and card.training["patients"] == 6
    assert "Pip counts as unknown where the mask does not outline it: c3, c4, c5" in heard
    assert "for want of a mask: c6" in heard and "accuracy will be unknown" in heard and not card.results
    assert "It started from pancreas-organ" in card.training_data and card.licence == "CC-BY-SA-4.0"
    assert not list(model.rglob("*.npy"))

    scan, masks = blob_case(20)
    write_image_file(scan, tmp_path / "scan.nrrd")
    result = without_torch("segment", "orb", tmp_path / "scan.nrrd", "--model", model, "-o", tmp_path / "a.seg.nrrd")
    drawn = api.read_segmentation(tmp_path / "a.seg.nrrd")
    assert dice(drawn.mask().on(scan.grid), masks["Orb"]) > 0.9 and result["confidence"] is None
    assert dice(drawn.mask("pip").on(scan.grid), masks["Pip"]) > 0.7

    turned = Volume(
        scan.array.transpose(2, 0, 1)[::-1], AFFINE @ [[0, 0, -1, 39], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]]
    )
    pip = api.segment("pip", turned, model=model).segmentation
    assert [segment.name for segment in pip.segments] == ["Pip"]
    assert api.compare(replace(drawn, segments=drawn.segments[1:]), pip).structures[0]["dice"] > 0.99
    with pytest.raises(api.InputError, match="needs a CT"):
        api.segment("orb", scan.with_array(scan.array + 3000), model=model)


def test_it_is_scored_only_where_the_mask_knows(learned, tmp_path):
    write_blobs(tmp_path, 2, first=30)
    scan, masks = blob_case(31)
    every_third = masks["Orb"] & ~masks["Pip"] & (np.arange(24) % 3 == 0)[:, None, None]
    write_blob_mask(tmp_path / "masks/c31.seg.nrrd", {"Orb": every_third})
    scores = api.evaluate(learned[0], tmp_path)["per_patient"]
    drawn = api.segment("orb", scan, model=learned[0]).segmentation.mask("orb").on(scan.grid)
    slices = every_third.any((1, 2))
    assert scores["orb"]["c31"] == pytest.approx(dice(drawn[slices], every_third[slices]))
    assert list(scores["pip"]) == list(scores["all_together"]) == ["c30"]


def test_going_on_from_a_model_keeps_its_structures_and_adds_the_new(learned, tmp_path):
    for seed in range(10, 14):
        scan, masks = blob_case(seed)
        write_image_file(scan, tmp_path / f"cases/images/c{seed}.nrrd")
        write_blob_mask(
            tmp_path / f"cases/masks/c{seed}.seg.nrrd", {"Orb": masks["Orb"], "Tag": np.roll(masks["Pip"], -14, 2)}
        )
    heard = Heard()
    card = api.train(None, tmp_path / "cases", tmp_path / "next", from_model=learned[0], steps=6, progress=heard)
    assert card.labels == ["background", "orb", "pip", "tag"] and "No mask outlines Pip. The model keeps that" in heard
    assert "does not draw tag, and scores 0 there" in card.comparison["summary"] and "tag" in card.dice
    scan, masks = blob_case(20)
    pip = api.segment("orb", scan, model=tmp_path / "next").segmentation.mask("pip")
    assert dice(pip.on(scan.grid), masks["Pip"]) > 0.6


def test_every_bad_case_is_named_before_any_training(ppai, tmp_path):
    cases = write_blobs(tmp_path / "cases", 11)
    scan, masks = blob_case(1)
    write_blob_mask(cases / "masks/c1.seg.nrrd", {"Orbb": masks["Orb"], "Pip": masks["Pip"]})
    write_image_file(scan.with_array((scan.array + 1100) * 3), cases / "images/c2.nrrd")
    write_blob_mask(cases / "masks/c3.seg.nrrd", masks, AFFINE + np.eye(4, k=3) * 30)
    write_blob_mask(cases / "masks/c4.seg.nrrd", {**masks, "Segment_3": box((0, 3), shape=scan.array.shape) > 0})
    (cases / "images/c5.nrrd").write_bytes(b"NRRD0004\n")
    write_blob_mask(cases / "masks/c6.seg.nrrd", {"Orb": masks["Orb"], "Kern": masks["Pip"]})
    write_blob_mask(cases / "masks/c7.seg.nrrd", {"ORB ": masks["Orb"], "pip": masks["Pip"]})
    refused = ppai("train", "structures", "--data", cases, "-o", tmp_path / "model", code=2)
    faults = {problem["case"]: problem["message"] for problem in refused.problems}
    wanted = {"c1": "Orbb, in place of the Orb", "c2": "is an MRI, and a CT in", "c3": "lies 30 mm off"}
    wanted |= {"c4": "Segment_3 without a name", "c5": "scan", "c6": "Kern, in place of the Pip"}
    assert faults.keys() == wanted.keys() and all(wanted[case] in faults[case] for case in wanted)
    assert all(f"Case {case}: {fault}" in refused.error for case, fault in faults.items())
    assert not (tmp_path / "model").exists()


def planned(data, tmp_path, **settings):
    heard = Heard()
    setup = Setup(data, 0, 0, False, cache=tmp_path / "cache", progress=heard, **settings)
    return recipe.plan(setup), heard


def test_names_that_differ_by_side_or_number_or_that_were_asked_for_are_no_slips(tmp_path):
    write_blobs(tmp_path, 4, [])
    for seed, name in enumerate(["Rib left 1", "Rib left 2", "Rib right 1", "Rim left 1"]):
        write_blob_mask(tmp_path / f"masks/c{seed}.seg.nrrd", {name: blob_case(seed)[1]["Orb"]})
    with pytest.raises(api.InputError, match=r"because of 1 case\. Case c3"):
        planned(tmp_path, tmp_path)
    plan, heard = planned(tmp_path, tmp_path, organ="rib_left_1,rim_left_1")
    assert sorted(plan.card.labels) == ["background", "rib_left_1", "rim_left_1"] and plan.patients == ["c0", "c3"]
    assert "not learned as a structure of its own: rib_left_2, rib_right_1" in heard


def allowed(masks, classes, nested=(), ignored=None):
    """For a voxel's index, the classes that it may be, or None where it teaches nothing."""
    scan = Volume(np.zeros((30, 30, 30)), np.eye(4))
    outlines = Outlines(
        [scan],
        {name: Mask.of(mask) for name, mask in masks.items()},
        Mask.of(ignored if ignored is not None else 0 * scan.array),
        [],
    )
    classes = ["background", *classes]
    labels, meaning = training_labels(outlines, classes, nested)
    return lambda *at: None if labels[at] == UNKNOWN else set(np.array(classes)[meaning[labels[at]] > 0])


def test_what_nobody_has_outlined_or_checked_is_unknown():
    liver = box((5, 25), (5, 25), (5, 25))
    tumor = box((10, 15), (10, 15), (10, 15))
    inside = [("tumor", "liver")]
    at = allowed({"liver": liver}, ["liver", "spleen", "tumor"], inside, ignored=box((0, 2)))
    assert (
        at(3, 3, 3) == {"background", "spleen", "tumor"} and at(9, 9, 9) == {"liver", "tumor"} and at(1, 9, 9) is None
    )
    at = allowed({"liver": liver, "tumor": 0 * tumor}, ["liver", "tumor"], inside)
    assert at(3, 3, 3) == {"background"} and at(12, 12, 12) == {"liver"}

    sparse = box((8, 9), (10, 15), (10, 15)) + box((12, 13), (10, 15), (10, 15))
    at = allowed({"liver": liver, "duct": sparse}, ["liver", "duct"], [("duct", "liver")])
    assert (at(12, 12, 12), at(12, 6, 6), at(12, 1, 1)) == ({"duct"}, {"liver"}, {"background"})
    assert (at(10, 12, 12), at(10, 1, 1)) == ({"liver", "duct"}, {"background", "duct"})
    at = allowed({"duct": sparse.swapaxes(0, 2)}, ["duct"])
    assert at(12, 12, 10) is None and at(1, 1, 12) == {"background"}

    zones = ["peripheral_zone", "central_gland"]
    at = allowed({"gland": liver}, zones)
    assert at(9, 9, 9) == set(zones) and at(1, 1, 1) == {"background"}
    assert allowed({"gland": liver, "central_gland": tumor}, zones)(9, 9, 9) == {"peripheral_zone"}


def test_a_spread_mask_teaches_its_fixed_slices_until_a_review_accepts_it(tmp_path):
    scan, masks = blob_case(0)
    middle = int(masks["Orb"].sum((1, 2)).argmax())
    drawn = named({"Orb": masks["Orb"]}, AFFINE)
    spread = replace(drawn.segments[0], tags=fixed_tag([Slice("axial", middle)], [], scan.grid))
    write_segmentation(replace(drawn, segments=(spread,)), write_blobs(tmp_path / "cases", 1, []) / "masks/c0.seg.nrrd")

    def labels_in(source):
        cohort = read_cohort(source)
        return training_labels(read_outlines(Member(cohort.cases[0], cohort)), ["background", "orb"], ())[0]

    labels = labels_in(tmp_path / "cases")
    assert np.array_equal(labels[middle], masks["Orb"][middle]) and (labels[:, 0, 0] == 0).all()
    assert (labels[middle + 1][masks["Orb"][middle + 1]] == UNKNOWN).all()
    api.start_review(tmp_path / "cases", tmp_path / "review", organ="orb")
    api.import_masks(tmp_path / "review", tmp_path / "cases/masks", "Ann")
    assert np.array_equal(labels_in(tmp_path / "review"), masks["Orb"])


def test_the_loss_is_content_with_any_class_that_a_label_may_be():
    labels = torch.zeros(1, 2, 2, 2, dtype=torch.uint8)
    meaning = torch.tensor([[[1.0, 0, 1], [0, 1, 0], [0, 0, 0]] * 2])

    def loss(answer):
        logits = 30.0 * torch.eye(3)[answer].view(1, 1, 1, 1, 3, 1, 1, 1).expand(1, 2, 2, 2, 3, 1, 1, 1)
        return float(ambiguous_label_loss(logits, labels, meaning))

    assert loss(0) == loss(2) == pytest.approx(0, abs=1e-6) and loss(1) > 10


def test_the_plan_follows_the_anatomy(data, monkeypatch):
    monkeypatch.undo()

    def card(cohort, index, structures):
        cases = [survey(Member(cohort.cases[index], cohort), [], "")]
        return planner.planned_card(cases, structures, []).preprocessing

    zones = card(read_cohort(data / "prostate_t2").with_labels("1=rind,2=core"), 0, ["core", "rind"])
    assert zones["mirror"] and zones["hu_windows"] == [None] and zones["locate_scale"] == 2
    assert 0.6 < zones["spacing_mm"][1] < 1.3 and zones["spacing_mm"][0] <= 2
    abdomen = read_cohort(ROOT / "training-masks/pancreas")
    abdomen.cases[1] = replace(abdomen.cases[1], image=data / "abdomen_whole/crlm_1004.nii.gz")
    liver, vein = (card(abdomen, 1, [name]) for name in ("liver", "portal_vein_and_splenic_vein"))
    assert not liver["mirror"] and liver["hu_windows"] == [[-125, 275]] and liver["locate_scale"] == 1
    assert vein["spacing_mm"][1] < 2 < liver["spacing_mm"][1]


def test_memory_does_not_grow_with_the_cohort(tmp_path):
    def peak(count):
        cohort = write_blobs(tmp_path / str(count), count)
        tracemalloc.start()
        batch = planned(cohort, tmp_path / str(count))[0].spec.batch
        for step in range(count):
            batch(np.random.default_rng(step))
        used = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return used

    peak(2)
    one_scan = blob_case(0)[0].array.nbytes
    assert peak(20) - peak(3) < 3 * one_scan


@pytest.mark.parametrize("layout", ["table", "nnunet"])
def test_further_channels_reach_the_network_by_position(ppai, tmp_path, layout):
    rows = ["case,image,mask,Channel late"]
    for seed in range(2):
        scan, masks = blob_case(seed)
        write_image_file(scan, tmp_path / f"set/imagesTr/c{seed}_0000.nii.gz")
        late = Volume(
            (1000 + 500 * masks["Orb"][:, ::-1]).astype(np.int16),
            AFFINE @ [[1, 0, 0, 0], [0, -1, 0, 39], [0, 0, 1, 0], [0, 0, 0, 1]],
        )
        write_image_file(late, tmp_path / f"set/imagesTr/c{seed}_0001.nii.gz")
        save(masks["Orb"].astype(np.uint8), tmp_path / f"set/labelsTr/c{seed}.nii.gz", (3, 3, 4), (-50, -70, 10))
        rows.append(
            f"c{seed},set/imagesTr/c{seed}_0000.nii.gz,set/labelsTr/c{seed}.nii.gz,set/imagesTr/c{seed}_0001.nii.gz"
        )
    (tmp_path / "cases.csv").write_text("\n".join(rows))
    (tmp_path / "set/dataset.json").write_text(
        json.dumps({"channel_names": {"0": "CT", "1": "late"}, "labels": {"background": 0, "orb": 1}})
    )
    if layout == "table":
        (tmp_path / "set/dataset.json").unlink()
        cohort = read_cohort(tmp_path / "cases.csv").with_labels("1=orb")
        plan, _ = planned(tmp_path, tmp_path, cohort=cohort)
        images, labels, _ = plan.spec.batch(np.random.default_rng(0))
        assert plan.card.inputs == ["CT", "channel_late"] and not cohort.notes
        assert all(
            late[own == 1].mean() > late[own == 0].mean() + 0.3 for late, own in zip(images[:, 1], labels, strict=True)
        )
        return
    model = tmp_path / "model"
    assert ppai("train", "structures", "--data", tmp_path / "set", "-o", model, "--steps", 12).inputs[1:] == [
        "channel_late"
    ]
    first = tmp_path / "set/imagesTr/c0_0000.nii.gz"
    words = "segment", "orb", first, "--model", model, "-o", tmp_path / "a.nrrd", "--threshold", 0.1
    assert "--channel late=FILE" in ppai(*words, code=2).error
    alone = ppai(*words, "--channel", f"late={first.with_name('c0_0001.nii.gz')}", "--figure", tmp_path / "a.png")
    batch = api.batch_segment(tmp_path / "cases.csv", tmp_path / "out", model=model, threshold=0.1)
    assert batch.records[0]["volumes_ml"] == alone.volumes_ml
    assert "Mean Dice on 2 " in ppai("evaluate", model, "--data", tmp_path / "set").summary, "too few for an interval"
    shutil.copy(first.with_name("c1_0001.nii.gz"), first.with_name("c0_0001.nii.gz"))
    again = api.batch_segment(tmp_path / "cases.csv", tmp_path / "out", model=model, threshold=0.1, refresh=True)
    assert [record["reused"] for record in again.records] == [False, True]


def test_a_decathlon_scan_gives_all_its_sequences(tmp_path):
    scan, masks = blob_case(0)
    sequences = np.stack([2000 - scan.array, scan.array + 1100], -1).transpose(2, 1, 0, 3)
    for name, array in (("imagesTr", sequences), ("labelsTr", masks["Orb"].T.astype(np.uint8))):
        (tmp_path / name).mkdir()
        nibabel.save(nibabel.Nifti1Image(array, AFFINE), tmp_path / name / "one.nii.gz")
    (tmp_path / "dataset.json").write_text(json.dumps({"modality": {"0": "ADC", "1": "T2"}, "labels": {"1": "orb"}}))
    plan, _ = planned(tmp_path, tmp_path)
    images, labels, _ = plan.spec.batch(np.random.default_rng(0))
    t2, adc = (channel[labels == 1].mean() - channel[labels == 0].mean() for channel in images.unbind(1))
    assert plan.card.inputs == ["MRI", "channel_adc"] and t2 > 0 > adc


def test_an_interrupted_run_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    def interrupt(fraction, message):
        if message.startswith("Step 3"):
            raise KeyboardInterrupt

    cases = write_blobs(tmp_path / "cases", 2)
    with pytest.raises(KeyboardInterrupt):
        api.train("structures", cases, tmp_path / "broken", steps=4, progress=interrupt)
    resumed, whole = (api.train("structures", cases, tmp_path / name, steps=4) for name in ("broken", "whole"))
    assert resumed.sha256 == whole.sha256 and resumed.steps == 4


def test_each_further_cohort_has_a_legend_of_its_own(ppai, tmp_path):
    for site, value in (("here", 1), ("there", 7)):
        write_blobs(tmp_path / site, 1, [], first=value)
        orb = blob_case(value)[1]["Orb"].astype(np.uint8) * value
        save(orb, tmp_path / site / f"masks/c{value}.nii.gz", (3, 3, 4), (-50, -70, 10))
    words = "train", "structures", "--data", tmp_path / "here", "--also", tmp_path / "there", "-o", tmp_path / "model"
    assert "Case c7: The mask holds 7 without a name" in ppai(*words, "--labels", "1=orb", code=2).error
    card = ppai(*words, "--labels", "1=orb", "--labels", f"{tmp_path / 'there'}:7=orb", "--steps", 1, "--no-pretrained")
    assert (
        card.training["patients"] == 2
        and "from" not in card.training
        and str(Path(tmp_path)) not in repr(card.training)
    )


def test_only_as_many_pieces_stay_as_the_masks_had():
    probability = 0.9 * box((0, 9)) + 0.9 * box((12, 15)) + 0.8 * box((20, 21))
    assert strongest_pieces(probability, 2) == pytest.approx(probability * box((0, 16)))
    assert strongest_pieces(probability, None) is probability
