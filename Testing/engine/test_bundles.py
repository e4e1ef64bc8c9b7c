import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from monai import transforms
from monai.inferers import sliding_window_inference

import prostate_pancreas_ai as api
from prostate_pancreas_ai.anatomy.targets import PROSTATE
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.models.catalogue import find_model
from prostate_pancreas_ai.models.hub import SAM, DownloadNeeded, HubModel
from prostate_pancreas_ai.pipelines.joined import chosen_stages
from prostate_pancreas_ai.pipelines.registry import open_pipeline, open_segmenter
from prostate_pancreas_ai.pipelines.sliding_window import stitched_logits
from Testing import bundles
from Testing.helpers import dice, load


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("bundles")
    return bundles.whole_body(root), bundles.dints(root)


def test_the_chain_is_downloaded_on_request_and_dints_looks_only_around_the_organ(ppai, hub, folders, tmp_path):
    for folder in folders:
        hub.publish(folder)
    scan, labels = bundles.abdomen()
    write_image_file(scan, tmp_path / "ct.nrrd")
    words = "segment", "pancreas", tmp_path / "ct.nrrd", "-o", tmp_path / "mask.nrrd", "--model", "monai-pancreas"
    assert "--download" in ppai(*words, code=2).error and hub.bytes_sent == 0
    answer, mask = ppai(*words, "--download"), load(tmp_path / "mask.nrrd")
    assert [model["name"] for model in answer.models] == ["monai-whole-body", "monai-pancreas"]
    assert all("Not yet run with the published weights" in model["performance"] for model in answer.models)
    assert dice(mask > 0, labels > 0) > 0.8 and dice(mask == 2, labels == 2) > 0.5 and not mask[..., 70:].any()


def test_a_bundles_folder_brings_the_whole_body_model_from_beside_it_and_an_roi_needs_none(hub, folders):
    assert [one.folder for one in open_segmenter("pancreas", folders[1] / "models").leaves] == list(folders)
    assert [leaf.folder for leaf in chosen_stages(open_segmenter("pancreas", folders[1]), located=True).leaves] == [
        folders[1]
    ]
    assert find_model("pancreas_ct_dints_segmentation").card.name == "monai-pancreas"


def test_l3_the_prostate_bundle_runs_as_under_monai_and_its_reversed_zones_get_our_values(t2_path, tmp_path):
    folder, network = bundles.prostate(tmp_path)
    scan = api.read_volume(t2_path)
    scan = scan.cropped(scan.grid.box_within(scan.grid.corners().mean(0)[None], 22))
    inputs = bundles.on_grid(scan, 0.5, transforms.ScaleIntensity(0, 1), transforms.NormalizeIntensity())
    with torch.no_grad():
        expected = sliding_window_inference(inputs.as_tensor()[None], 96, 1, network, 0.5)[0]
    assert np.allclose(
        stitched_logits(inputs.numpy(), open_pipeline(folder).model, PROSTATE), expected[[0, 2, 1]], atol=1e-3
    )
    back = transforms.ResampleToMatch(padding_mode="border")(
        inputs.__class__(expected.softmax(0), affine=inputs.affine), bundles.as_monai_loads(scan)
    )
    theirs, ours = back.argmax(0).numpy().T, api.segment("prostate", scan, model=folder).segmentation.label_map()
    assert dice(ours == 2, theirs == 1) > 0.97 and dice(ours == 1, theirs == 2) > 0.9


def test_a_wrong_bundle_folder_says_what_it_lacks(folders, tmp_path):
    folder = shutil.copytree(folders[1], tmp_path / "bundle")
    weights = folder / "models/model.pt"
    for content, cause in (({"other": torch.zeros(1)}, "does not fit"), ({"model": shutil.rmtree}, "could run code")):
        torch.save(content, weights)
        with pytest.raises(api.InputError, match=cause):
            open_pipeline(folder).main.load()
    (folder / "models/search_code_18590.pt").unlink()
    with pytest.raises(api.InputError, match=r"lacks models/search_code_18590\.pt"):
        find_model(folder)
    spleen = {"network_data_format": {"outputs": {"pred": {"channel_def": {"0": "background", "1": "spleen"}}}}}
    (folder / "configs/metadata.json").write_text(json.dumps(spleen))
    with pytest.raises(api.InputError, match="none of the MONAI bundles"):
        find_model(folder)
    shutil.rmtree(folder / "configs")
    with pytest.raises(api.InputError, match=r"lacks configs/metadata\.json"):
        find_model(folder)


def test_a_download_shows_progress_resumes_and_is_verified(hub, tmp_path):
    content = np.random.default_rng(0).bytes(3_000_000)
    hub.files["MONAI/prostate_mri_anatomy/models/model.pt"] = content
    model, fractions = HubModel.of(find_model("monai-prostate").card), []
    hub.in_transit = lambda sent: b"x" + sent[1:]
    with pytest.raises(api.InputError, match="checksum"):
        model.folder(download=True)
    hub.in_transit, hub.bytes_sent = lambda sent: sent[:2_000_000], 0
    with pytest.raises(api.InputError, match="retry resumes"):
        model.folder(download=True)
    with pytest.raises(DownloadNeeded):
        model.folder()
    folder = model.folder(download=True, progress=lambda fraction, _: fractions.append(fraction))
    assert folder.is_relative_to(tmp_path)
    assert (folder / "models/model.pt").read_bytes() == content and hub.bytes_sent == len(content)
    assert fractions == sorted(fractions) and 0.66 <= fractions[0] < fractions[-1]
    hub.files.clear()
    assert model.folder() == folder


def test_a_cached_file_of_another_revision_is_not_taken(hub):
    hub.files["MONAI/prostate_mri_anatomy/models/model.pt"] = b"weights"
    model = HubModel.of(find_model("monai-prostate").card)
    model.folder(download=True)
    assert len(model.revision) == 40 and model.revision in hub.asked[0]
    with pytest.raises(DownloadNeeded):
        replace(model, revision="1" * 40).folder()


def test_a_download_asks_for_the_pinned_revision_and_a_failure_shows_its_status(hub):
    with pytest.raises(api.InputError, match="HTTP 404"):
        SAM.folder(download=True)
    assert len(SAM.revision) == 40 and hub.asked == [f"/{SAM.name}/resolve/{SAM.revision}/config.json"]


@pytest.mark.parametrize(
    "words", ["evaluate monai-prostate --data {cases}", "batch compare {cases} --model monai-prostate -o {out}"]
)
def test_every_command_that_advises_a_download_takes_that_option(ppai, hub, data, tmp_path, words):
    words = words.format(cases=data / "prostate_t2/cases.csv", out=tmp_path / "out").split()
    assert "Pass --download" in ppai(*words, code=2).error
    assert "Cannot download MONAI/prostate_mri_anatomy" in ppai(*words, "--download", code=2).error


def test_a_declined_scan_is_offered_the_published_model(data):
    pelvis = api.read_volume(data / "abdomen_ct/example_3mm.nii.gz")
    with pytest.raises(api.NoConfidentResult, match="try the model totalsegmentator"):
        api.segment("pancreas", pelvis.cropped((slice(0, 20), *pelvis.grid.box[1:])))
