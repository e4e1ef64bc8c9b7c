import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import torch

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.cohort.labelled import read_case
from prostate_pancreas_ai.imaging.resample import resample
from prostate_pancreas_ai.imaging.segments import Segmentation
from prostate_pancreas_ai.models.catalogue import find_model, remember_model
from prostate_pancreas_ai.pipelines.registry import open_pipeline
from Testing.helpers import ROOT, dice, load, reviewed

# The share of voxels that may differ, since nnU-Net blends its windows in half precision.
ROUNDING = 0.0005


def coarse(case):
    """The gland's surroundings in 2.5 mm pixels, which nnU-Net learns in seconds."""
    scan, labels = case.scan, case.label_map()
    around = scan.grid.box_within(scan.grid.positions(np.argwhere(labels).mean(0))[None], 38)
    grid = scan.grid.region(around).with_pixels(2.5)
    zones = resample(scan.with_array(labels), grid, nearest=True)
    return api.Volume(resample(scan, grid), grid.affine), Segmentation.from_label_map(
        zones, grid, ("peripheral_zone", "central_gland")
    )


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    """From a review, through our export, to a model that nnU-Net really trained and its own prediction."""
    root, cohort = tmp_path_factory.mktemp("nnunet"), read_cohort(data / "prostate_t2")
    pairs = {case.id: coarse(read_case(case, cohort, "prostate")) for case in cohort.rows("train")[:7]}
    api.export_nnunet(reviewed(root, pairs).folder, root / "raw")
    for name in ("new", "predicted"):
        (root / name).mkdir()
    scan = sitk.ReadImage(root / "raw/Dataset001_Prostate/imagesTr/prostate_00001_0000.nii.gz")
    sitk.WriteImage(scan, root / "new/case_0000.nii.gz")
    folders = {f"nnUNet_{name}": str(root / name) for name in ("raw", "preprocessed", "results")}
    command = [sys.executable, "-m", "Testing.train_nnunet", root / "new", root / "predicted"]
    subprocess.run(command, cwd=ROOT, check=True, env=os.environ | folders | {"nnUNet_n_proc_DA": "1"})
    return root


@pytest.fixture
def results(trained, tmp_path):
    return shutil.copytree(next(trained.glob("results/*/*")), tmp_path / "Dataset001_Prostate/a__b__3d_fullres")


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_the_data_set_the_configuration_and_the_fold_each_give_nnunets_own_prediction(ppai, trained, results, tmp_path):
    expected = load(trained / "predicted/case.nii.gz")
    assert dice(expected, load(trained / "raw/Dataset001_Prostate/labelsTr/prostate_00001.nii.gz")) > 0.5
    for at, folder in enumerate((results.parent, results, results / "fold_0")):
        ppai("segment", "prostate", trained / "new/case_0000.nii.gz", "-o", tmp_path / f"{at}.nrrd", "--model", folder)
        assert (load(tmp_path / f"{at}.nrrd") != expected).mean() < ROUNDING


def test_l3_labels_go_by_their_names(trained, results):
    edit_json(results / "dataset.json", lambda one: one.update(labels={"background": 0, "TZ": 1, "PZ": 2}))
    ours = api.segment("prostate", trained / "new/case_0000.nii.gz", model=results).segmentation.label_map()
    assert ((ours == 1) != (load(trained / "predicted/case.nii.gz") == 2)).mean() < ROUNDING


@pytest.mark.parametrize(("label", "key"), [("Liver", "liver"), ("lesion", "tumor")])
def test_an_nnunet_for_the_liver_or_for_lesions_alone_runs(ppai, trained, results, tmp_path, label, key):
    edit_json(results / "dataset.json", lambda dataset: dataset.update(labels={"background": 0, "rim": 1, label: 2}))
    answer = ppai("segment", label, trained / "new/case_0000.nii.gz", "-o", tmp_path / "a.nrrd", "--model", results)
    assert (load(tmp_path / "a.nrrd") != (load(trained / "predicted/case.nii.gz") == 2)).mean() < ROUNDING
    assert list(answer.volumes_ml) == [key] and "left out: rim" in answer.notes[0]


def test_a_model_without_reorientation_gets_the_scan_as_stored(trained, results, tmp_path):
    edit_json(results / "plans.json", lambda plans: plans.update(image_reader_writer="SimpleITKIO"))
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(trained / "new/case_0000.nii.gz"), "RAS"), tmp_path / "ras.nii.gz")
    result = api.segment("prostate", tmp_path / "ras.nii.gz", model=results)
    expected = sitk.DICOMOrient(sitk.ReadImage(trained / "predicted/case.nii.gz"), "RAS")
    assert (result.segmentation.label_map() != sitk.GetArrayFromImage(expected)).mean() < ROUNDING
    assert "stored alike" in result.notes[0]


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_neither_a_checkpoint_nor_the_plans_can_run_code(results, tmp_path):
    plans, path = (results / "plans.json").read_text(), results / "fold_0/checkpoint_final.pth"
    for name in ("os.mkdir", "torch.nn.modules.module.torch.load"):
        edit_json(
            results / "plans.json",
            lambda one, name=name: one["configurations"]["3d_fullres"]["architecture"].update(network_class_name=name),
        )
        with pytest.raises(api.InputError, match=f"asks to run {name}"):
            open_pipeline(results).load()
    (results / "plans.json").write_text(plans)
    # Another preprocessor leaves the model to torch, whose reader refuses what ours passes over.
    edit_json(results / "plans.json", lambda one: one["configurations"]["3d_fullres"].update(preprocessor_name="Other"))
    torch.save(torch.load(path, weights_only=False) | {"extra": Planted(tmp_path / "ran")}, path)
    with pytest.raises(api.InputError, match="could run code"):
        open_pipeline(results).load()
    assert not (tmp_path / "ran").exists()


def test_the_checkpoint_that_was_named_runs_and_a_published_name_is_found(tmp_path):
    folder = tmp_path / "Dataset104_PDAC/a__b__3d_fullres"
    files = ["fold_0/checkpoint_best.pth", "fold_0/checkpoint_final.pth", "fold_1/checkpoint_best_panorama.pth"]
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    labels = {"background": 0, "PDAC lesion": 1, "Veins": 2, "Pancreas parenchyma": 3}
    (folder / "dataset.json").write_text(json.dumps({"labels": labels, "channel_names": {"0": "CT"}}))
    (folder / "plans.json").write_text("{}")

    def checkpoints(model):
        return [
            Path(path).relative_to(folder).as_posix() for path in find_model(model).card.preprocessing["checkpoints"]
        ]

    assert checkpoints(folder) == files[1:] and checkpoints(folder / files[2]) == files[2:]
    assert checkpoints(find_model(folder / files[0]).key) == files[:1], "a batch finds its model again by this key"
    remember_model(folder / files[0])
    assert checkpoints("Dataset104_PDAC") == files[:1]
    pipeline = open_pipeline(folder)
    assert pipeline.structures == {"pancreas": 1, "tumor": 2} and "left out: Veins." in pipeline.notes[0]


def test_a_wrong_folder_says_what_is_missing(results):
    def refusal(folder):
        with pytest.raises(api.InputError) as caught:
            find_model(folder)
        return str(caught.value)

    shutil.copytree(results, results.with_name("a__b__2d"))
    assert "a__b__2d, a__b__3d_fullres" in refusal(results.parent)
    edit_json(results / "dataset.json", lambda one: one.update(labels={"background": 0, "1": 1}))
    assert "name no structure" in refusal(results)
    for path in results.glob("fold_0/*.pth"):
        path.unlink()
    assert "lacks a trained fold" in refusal(results)
    (results / "plans.json").unlink()
    assert "lacks plans.json" in refusal(results / "fold_0")


def test_an_export_keeps_patients_together_and_test_rows_apart_and_replaces_only_itself(ppai, trained, tmp_path):
    source = trained / "raw/Dataset001_Prostate"
    rows = [
        "Müller "
        f"{at},{who},{split},{source}/imagesTr/prostate_0000{at}_0000.nii.gz,{source}/labelsTr/prostate_0000{at}.nii.gz"
        for at, (who, split) in enumerate(zip("aabc", ("train", "train", "train", "test"), strict=True), 1)
    ]
    (tmp_path / "a.csv").write_text("\n".join(["case,patient,split,image,mask", *rows]))
    folder = tmp_path / "Dataset017_Mine"
    assert ppai("export-nnunet", tmp_path / "a.csv", "-o", folder).test_cases == 1
    folds = json.loads((folder / "splits_final.json").read_text())
    assert [fold["val"] for fold in folds] == [["prostate_00001", "prostate_00002"], ["prostate_00003"]]
    assert np.array_equal(
        load(folder / "labelsTs/prostate_00004.nii.gz"), load(source / "labelsTr/prostate_00004.nii.gz")
    )
    assert list(csv.reader((folder / "case_names.csv").read_text().splitlines()))[1] == ["prostate_00001", "Müller 1"]
    assert "not empty" in ppai("export-nnunet", tmp_path / "a.csv", "-o", folder, code=2).error
    ppai("export-nnunet", tmp_path / "a.csv", "-o", folder, "--overwrite")
    (folder / "case_names.csv").write_text("my own notes")
    assert "case_names.csv" in ppai("export-nnunet", tmp_path / "a.csv", "-o", folder, "--overwrite", code=2).error
    assert (folder / "case_names.csv").read_text() == "my own notes"
