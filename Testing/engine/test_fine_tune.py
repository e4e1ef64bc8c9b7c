import hashlib
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.demo.phantom import prostate_phantom
from prostate_pancreas_ai.imaging.fingerprint import fingerprint
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.segments import Mask, Segment
from prostate_pancreas_ai.models.runner import load_model
from prostate_pancreas_ai.models.seen import SeenScans
from prostate_pancreas_ai.networks.slice_unet import SliceUNet
from prostate_pancreas_ai.networks.unet3d import UNet3d
from prostate_pancreas_ai.review.workflow.store import Review, Verdict
from prostate_pancreas_ai.training.evaluation.old_and_new import old_against_new
from prostate_pancreas_ai.training.held_out import with_held_out
from prostate_pancreas_ai.training.onnx_weights import load_onnx_weights
from Testing.cohorts import visible_files
from Testing.helpers import ROOT, box, dice, load, named, reviewed


@pytest.mark.parametrize(
    ("name", "build", "shape"),
    [
        ("prostate-zones", lambda: SliceUNet(3), (1, 3)),
        ("pancreas-organ", lambda: UNet3d(1, 11), (1, 1, 16)),
        ("pancreas-tumor", lambda: UNet3d(3, 2, (32, 48, 64)), (1, 3, 16)),
    ],
)
def test_the_shipped_weights_read_back_into_torch_give_the_shipped_answers(name, build, shape):
    folder, network = ROOT / "models" / name, build().eval()
    stack = torch.rand(*shape, 96, 96, generator=torch.manual_seed(0))
    load_onnx_weights(network, folder / "model.onnx")
    assert network(stack).detach().numpy() == pytest.approx(load_model(folder).run(stack.numpy())[0], abs=1e-3)


def with_urethra(scan, zones):
    urethra = np.zeros(scan.grid.shape, bool)
    urethra[tuple(np.argwhere(zones.label_map() == 2).mean(0).astype(int))] = True
    return scan, replace(zones, segments=(*zones.segments, Segment("Urethra", Mask.of(urethra), 3)))


def test_a_review_is_fine_tuned_on_resumed_judged_and_listed(ppai, tmp_path, monkeypatch):
    review = reviewed(tmp_path, {f"case{seed}": with_urethra(*prostate_phantom(seed)) for seed in range(5)})
    rejected = review.cohort.cases[4]
    review.save(rejected, review.own_mask(rejected), Verdict("rejected"))
    rejected.image.write_bytes(b"must never be read")

    def interrupt(fraction, message):
        if message.startswith("Step 2"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.train(None, review.folder, tmp_path / "site", from_model="prostate-zones", steps=3, progress=interrupt)
    assert not (tmp_path / "site/model.json").exists() and "site" not in [card.name for card in api.list_models()]
    words = "train", "--from", "prostate-zones", "--data", review.folder, "-o", tmp_path / "site"
    assert "--restart" in ppai(*words, "--steps", 4, code=2).error
    card = ppai(*words, "--steps", 3)
    assert (
        card.training["patients"] == card.results["patients"] == 2 and card.training["from"]["name"] == "prostate-zones"
    )
    assert card.cascade == [".", "structures"] and "does not draw urethra, and scores 0" in card.results["summary"]
    drawn = api.segment("prostate,urethra", review.cohort.cases[0].image, model="site").segmentation
    assert [segment.name for segment in drawn.segments] == ["Peripheral zone", "Central gland", "Urethra"]
    shared = "".join((tmp_path / "site" / name).read_text() for name in ("model.json", "README.md"))
    assert not re.search(r"case\d|review", shared) and str(tmp_path) not in shared
    assert not any(hashlib.sha256(case.id.encode()).hexdigest()[:8] in shared for case in review.cohort.cases)
    assert card.results["comparison"]["summary"] in card.results["summary"] and card.results["dice"]["gland"] > 0.7
    held_out = with_held_out(read_cohort(review.folder), set()).rows("test")
    seen = SeenScans.by(load_model("site").card)
    assert {case.id for case in review.cohort.cases[:4] if not seen.include(api.read_volume(case.image))} == {
        case.id for case in held_out
    }
    assert "2 patients of a private cohort" in card.training_data
    assert card.licence == load_model("prostate-zones").card.licence
    for model, stated in (("prostate-zones", card.results["comparison"]["old_dice"]), ("site", card.results["dice"])):
        scores = [
            api.compare(case.mask, api.segment("prostate", case.image, model=model).segmentation) for case in held_out
        ]
        assert stated["central_gland"] == pytest.approx(np.mean([one["central_gland"]["dice"] for one in scores]))
    own = ["learning_curve.csv", "learning_curve.png", "learning_curve.svg", "model.json", "model.onnx"]
    assert visible_files(tmp_path / "site") == ["README.md", *own, *(f"structures/{name}" for name in own)]


def test_the_pancreas_is_fine_tuned_from_volumes_in_both_stages_and_its_folder_can_move(ct_slab, tmp_path):
    slab = ct_slab.cropped((slice(1, 4), slice(100, 400), slice(60, 460)))
    organ = api.segment("pancreas", slab).segmentation.mask().on(slab.grid)
    tumor = organ & (np.cumsum(organ, 2) < 12) & (np.arange(3) == 1)[:, None, None]
    mask = named({"Pancreas": organ & ~tumor, "Tumour": tumor}, slab.affine)
    review = reviewed(tmp_path, {f"copy{at}": (slab, mask) for at in range(4)}, "pancreas")
    card = api.train(None, review.folder, tmp_path / "site", from_model="pancreas-organ", steps=2)
    assert set(card.results["dice"]) == {"organ", "pancreas", "tumor"} and not list(tmp_path.rglob("checkpoint.pt"))
    moved = shutil.move(tmp_path / "site", tmp_path / "moved")
    used = api.segment("pancreas", slab, model=moved, candidate=True).provenance["models"]
    stored, shipped = (
        {json.loads(path.read_text()).get("sha256") for path in folder.glob("**/model.json")}
        for folder in (tmp_path / "moved", ROOT / "models")
    )
    assert len(stored) == 2 and stored <= {model["sha256"] for model in used} and not stored & shipped


def test_the_verdict_needs_evidence():
    def judged(old, new):
        reports = [{"per_patient": {"gland": dict(enumerate(scores))}, "dice": {}} for scores in (old, new)]
        return old_against_new("old", *reports, [])

    old, new = [0.5, 0.6, 0.7, 0.4], [0.7, 0.75, 0.8, 0.65]
    interval, difference = stats.ttest_rel(new, old).confidence_interval(), judged(old, new)["difference"]
    assert (difference["low"], difference["high"]) == pytest.approx(interval) and judged(old, new)[
        "verdict"
    ] == "better"
    assert judged(old[:2], [0.7, 0.62])["verdict"] == judged([0.1], [0.9])["verdict"] == "not clearly better"
    assert "is no better than old" in judged(new, old)["summary"] and judged(old, old)["verdict"] == "no better"


def test_an_interval_that_ends_just_under_zero_keeps_its_sign():
    gains = np.array([0.0, 0.02, 0.04])
    gains += -0.0002 - stats.ttest_1samp(gains, 0).confidence_interval().low
    old, new = ({"per_patient": {"gland": dict(enumerate(0.5 + one))}, "dice": {}} for one in (0 * gains, gains))
    assert "not clearly better" in (said := old_against_new("old", old, new, [])["summary"]) and "-0.0002 to" in said


def test_the_verdict_leaves_out_the_patients_that_were_trained_on():
    old = {"per_patient": {"gland": {"a": 0.8, "b": 0.8, "seen": 0.1}}, "dice": {}}
    new = {"per_patient": {"gland": {"a": 0.8, "b": 0.8, "seen": 1.0}}, "seen_ids": ["seen"], "unseen_patients": 2}
    assert "0.80 against 0.80 on 2 held-out patients" in old_against_new("old", old, new, [])["summary"]
    assert (
        "3 patients whose scans were trained on"
        in old_against_new("old", old, new | {"unseen_patients": 0}, [])["summary"]
    )


def test_whole_gland_masks_in_the_output_folder_are_kept_and_teach_the_gland_but_not_a_zone(ppai, tmp_path):
    prepared = tmp_path / "project/prepared"
    for seed in range(4):
        scan, mask = prostate_phantom(seed)
        write_image_file(scan, prepared / f"p{seed}.nrrd", compress=False)
        write_image_file(scan.with_array(mask.mask().on(scan.grid).astype(np.uint8)), prepared / f"p{seed}_mask.nrrd")
    (tmp_path / "project/README.md").write_text("My notes")
    before = {path: path.read_bytes() for path in (tmp_path / "project").rglob("*.*")}
    words = "--data", prepared, "-o", tmp_path / "project", "--steps", 2, "--restart"
    card = ppai("train", "--from", "prostate-zones", *words)
    assert all(path.read_bytes() == content for path, content in before.items())
    assert set(card.results["dice"]) == set(card.results["comparison"]["old_dice"]) == {"gland"}
    assert card.training["whole_gland_masks"] == 2
    held_out = with_held_out(read_cohort(prepared), set()).rows("test")

    def gland_dice(model):
        masks = [api.segment("prostate", case.image, model=model).segmentation.label_map() for case in held_out]
        return np.mean([dice(mask > 0, load(case.mask) > 0) for mask, case in zip(masks, held_out, strict=True)])

    old_dice = gland_dice("prostate-zones")
    new_dice = gland_dice(tmp_path / "project")
    assert card.results["comparison"]["old_dice"]["gland"] == pytest.approx(old_dice)
    assert card.results["dice"]["gland"] == pytest.approx(new_dice)
    assert new_dice > old_dice > 0.8
    volumes = api.segment("prostate", scan, model=tmp_path / "project").volumes_ml
    assert volumes["central_gland"] > 0.3 * volumes["gland"]


def small(count):
    scan = api.Volume(box((5, 9), (5, 9), (5, 9)), np.eye(4))
    return {f"case{at}": (scan, named({"PZ": scan.array})) for at in range(count)}


def test_patients_that_the_old_model_saw_are_the_last_to_be_held_out(tmp_path):
    cohort = read_cohort(reviewed(tmp_path, small(12)).folder)
    first = {case.id for case in with_held_out(cohort, set()).rows("test")}
    second = {case.id for case in with_held_out(cohort, first).rows("test")}
    assert len(first) == len(second) == 3 and not first & second


def test_readers_who_share_the_work_are_joined_and_a_disputed_case_is_left_out(tmp_path):
    pairs = small(3)
    ann = reviewed(tmp_path, {name: pairs[name] for name in ("case0", "case1")})
    bo = reviewed(tmp_path, {"case2": pairs["case2"]}, reader="Bo Müller")
    assert {case.id: case.mask.parent for case in read_cohort(ann.folder).cases} == {
        "case0": ann.own_folder,
        "case1": ann.own_folder,
        "case2": bo.own_folder,
    }
    bo.save(bo.cohort.cases[0], pairs["case0"][1], Verdict("rejected"))
    assert [case.id for case in read_cohort(ann.folder).cases] == ["case1", "case2"]
    assert [case.id for case in read_cohort(bo.own_folder).cases] == ["case2"]


def test_a_blind_readers_correction_is_learned_from_and_their_blind_mask_is_judged_by(tmp_path):
    pairs = small(1)
    review = Review(reviewed(tmp_path, pairs).folder, "Cy")
    review.save(review.cohort.cases[0], pairs["case0"][1], Verdict("accepted", blind=True))
    cohort = read_cohort(review.own_folder)
    assert [cohort.rows(split)[0].mask.parent.name for split in ("train", "test")] == ["cy", "blind"]


def test_what_cannot_be_fine_tuned_is_refused_at_once(ppai, tmp_path):
    def refusal(*words):
        return ppai("train", *words, "--data", tmp_path / "review", "-o", tmp_path / "new", code=2).error

    reviewed(tmp_path, small(3))
    assert "at least 4 patients" in refusal("--from", "prostate-zones")
    assert "cannot be fine-tuned" in refusal("--from", "monai-prostate")
    assert "Leave out the recipe" in refusal("pancreas-organ", "--from", "prostate-zones")
    assert "Give --from MODEL or a recipe" in refusal()


def test_several_networks_each_leave_out_their_fold_and_run_as_one_model(ppai, phantom, tmp_path):
    rows = ["case,image,mask,split,Fold"]
    for seed, (split, fold) in enumerate([("train", "1"), ("train", "2"), ("train", ""), ("test", "")]):
        scan, mask = prostate_phantom(seed)
        write_image_file(scan, tmp_path / f"{seed}.nrrd", compress=False)
        write_image_file(scan.with_array(mask.label_map()), tmp_path / f"{seed}_mask.nrrd")
        rows.append(f"p{seed},{seed}.nrrd,{seed}_mask.nrrd,{split},{fold}")
    (tmp_path / "a.csv").write_text("\n".join(rows))
    words = "--data", tmp_path / "a.csv", "-o", tmp_path / "pair", "--steps", 1, "--networks", 2
    assert "--networks is for" in ppai("train", "pancreas-organ", *words, code=2).error
    card, second = ppai("train", "--from", "prostate-zones", *words), load_model(tmp_path / "pair/network-2").card
    assert (card.training["patients"], second.training["patients"]) == (3, 2) and card.sha256 != second.sha256
    assert second.training["validation_fingerprints"] == [fingerprint(api.read_volume(tmp_path / "1.nrrd"))]
    assert "--networks=2" in card.training["command"]
    (used,) = api.segment("prostate", phantom[0], model=tmp_path / "pair").provenance["models"]
    assert (used["sha256"], used["further_sha256"]) == (card.sha256, second.sha256)
