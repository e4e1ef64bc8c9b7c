"""Others' U-Nets on ONNX Runtime, against torch and against nnU-Net's own predictor."""

import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from dynamic_network_architectures.architectures.unet import PlainConvUNet, ResidualEncoderUNet

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.models.runner import open_session
from prostate_pancreas_ai.models.unet.architectures import MonaiLayout, NnunetLayout
from prostate_pancreas_ai.models.unet.checkpoint import Checkpoint
from prostate_pancreas_ai.models.unet.layers import Layers
from prostate_pancreas_ai.models.unet.slabs import SlabLayers
from prostate_pancreas_ai.pipelines.registry import open_pipeline
from Testing import published
from Testing.helpers import dice

SMALL = {"features": 16, "most_features": 24, "strides": [[1, 1, 1], [1, 2, 2], [2, 2, 2]], "window": [12, 16, 16]}


def logits(kind, layout, network, window, tmp_path):
    """Ours, and torch's."""
    torch.save({layout.entry: published.nudged(network, 0.2).state_dict()}, tmp_path / "a.pth")
    layers = kind(window.shape[1], window.shape[2:])
    graph = layers.serialised(layout.build(layers, Checkpoint(tmp_path / "a.pth").weights(layout.entry)))
    with torch.no_grad():
        theirs = network.eval()(window).numpy()
    return open_session(graph, "cpu", layers.tensors).run(None, {"window": window.numpy()})[0], theirs


def unet(kind, sizes, channels, classes, features, kernels, strides, blocks):
    convolution, norm = getattr(torch.nn, f"Conv{sizes}d"), getattr(torch.nn, f"InstanceNorm{sizes}d")
    layers = (channels, len(features), features, convolution, kernels, strides, blocks, classes, 1, True)
    return kind(*layers, norm, {"affine": True}, None, None, torch.nn.LeakyReLU, {"inplace": True})


@pytest.mark.parametrize("kind", [SlabLayers, Layers])
def test_a_residual_network_gives_torchs_logits_for_the_groups_that_are_wanted(kind, tmp_path):
    torch.manual_seed(0)
    strides, kernels = [[1, 1, 1], [1, 2, 2], [2, 2, 2]], [[1, 3, 3], [3, 3, 3], [3, 3, 3]]
    network = unet(ResidualEncoderUNet, 3, 2, 4, [16, 24, 24], kernels, strides, [1, 2, 2])
    layout = NnunetLayout(strides, [1, 2, 2], [1, 1], True, 0.01, 1e-5, [[0, 1, 3], [2]])
    ours, theirs = logits(kind, layout, network, torch.randn(1, 2, 22, 12, 16), tmp_path)
    assert np.allclose(ours[0], [theirs[0, [0, 1, 3]].max(0), theirs[0, 2]], atol=1e-3)


def test_totalsegmentators_architecture_gives_torchs_logits(tmp_path):
    torch.manual_seed(0)
    shape = {"features": 32, "most_features": 320, "strides": [[1, 1, 1], *[[2, 2, 2]] * 5]}
    layout = NnunetLayout(shape["strides"], [2] * 6, [2] * 5, False, 0.01, 1e-5, [[at] for at in range(25)])
    window = torch.randn(1, 1, 32, 64, 64)
    assert np.allclose(*logits(SlabLayers, layout, published.plain_unet(shape, 25), window, tmp_path), atol=1e-3)


@pytest.mark.parametrize("kind", [SlabLayers, Layers])
def test_picais_network_gives_torchs_logits(kind, tmp_path):
    torch.manual_seed(0)
    layout = MonaiLayout(**published.card_of("picai-unet")["network"])
    network = published.picai_network([8, 8, 16, 16, 32, 32])
    assert np.allclose(*logits(kind, layout, network, torch.randn(1, 3, 20, 64, 64), tmp_path), atol=1e-3)


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def own_nnunet(tmp_path, network, labels, configuration=(), plans=(), dataset=(), mirrored=None):
    path = tmp_path / "Dataset001_Own/a__b__3d_fullres/fold_0/checkpoint_final.pth"
    published.write_nnunet(path, network, SMALL, [3.0, 1.7, 1.7], labels, mirrored)
    folder = path.parents[1]
    edit(folder / "plans.json", lambda one: one["configurations"]["3d_fullres"].update(configuration))
    edit(folder / "plans.json", lambda one: one.update(plans))
    edit(folder / "dataset.json", lambda one: one.update(dataset))
    return folder


def by_nnunet(folder, scan):
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    predictor = nnUNetPredictor(device=torch.device("cpu"), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(str(folder), None)
    return predictor.predict_single_npy_array(scan.array[None], {"spacing": scan.grid.spacing.tolist()})


@pytest.fixture(scope="module")
def piece(t2_path):
    """Thick slices, with a border of zeros that nnU-Net cuts off."""
    scan = api.read_volume(t2_path)
    scan = scan.cropped(scan.grid.box_within(scan.grid.corners().mean(0)[None], 22))
    return scan.with_array(np.pad(scan.array[1:, 5:, :-7], [(1, 0), (5, 0), (0, 7)]).astype(np.float32))


MRI = {"normalization_schemes": ["ZScoreNormalization"], "use_mask_for_norm": [True]}
FLAT = {"patch_size": [16, 16], "spacing": [2.0, 2.0], "pool_op_kernel_sizes": [[1, 1], [2, 2], [2, 2]]}
TURNED = {"transpose_forward": [2, 0, 1], "transpose_backward": [1, 2, 0]}
REGIONS = {"labels": {"background": 0, "rim": [1, 2], "core": 2}, "regions_class_order": [1, 2]}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["mirrored", "transposed", "2d", "regions"])
def test_an_own_nnunet_gives_its_own_predictors_masks(kind, piece, tmp_path):
    torch.manual_seed(1)
    network, configuration = published.plain_unet(SMALL, 2 if kind == "regions" else 3), MRI
    if kind == "2d":
        network = unet(PlainConvUNet, 2, 1, 3, [16, 24, 24], 3, FLAT["pool_op_kernel_sizes"], 2)
        configuration = MRI | FLAT | {"conv_kernel_sizes": [[3, 3]] * 3, "n_conv_per_stage_decoder": [1, 1]}
    dataset = {"channel_names": {"0": "T2"}} | (REGIONS if kind == "regions" else {})
    with torch.no_grad():
        head = network.decoder.seg_layers[-1]
        head.weight -= head.weight.mean(1, keepdim=True)
        head.bias.zero_()
    plans = TURNED if kind == "transposed" else {}
    mirrored = {"mirrored": (0, 2), "2d": (1,)}.get(kind)
    folder = own_nnunet(tmp_path, network, ["background", "rim", "core"], configuration, plans, dataset, mirrored)
    assert open_pipeline(folder).extra == ""
    ours, theirs = api.segment("rim,core", piece, model=folder).segmentation.label_map(), by_nnunet(folder, piece)
    assert min(dice(ours == value, theirs == value) for value in (1, 2)) > 0.99


@pytest.mark.filterwarnings("ignore")
def test_other_preprocessing_is_left_to_nnunet_and_the_usual_needs_no_torch(piece, tmp_path):
    torch.manual_seed(1)
    network, labels = published.plain_unet(SMALL, 2), ["background", "rim"]
    dataset = {"channel_names": {"0": "T2"}}
    folder = own_nnunet(tmp_path, network, labels, MRI, dataset=dataset)
    write_image_file(piece, tmp_path / "t2.nrrd")
    script = "import sys, prostate_pancreas_ai as api; api.segment('rim', sys.argv[1], model=sys.argv[2]);"
    subprocess.run(
        [sys.executable, "-c", f"{script} assert 'torch' not in sys.modules", tmp_path / "t2.nrrd", folder], check=True
    )
    own_nnunet(
        tmp_path,
        network,
        labels,
        MRI | {"resampling_fn_data": "resample_torch_fornnunet", "resampling_fn_data_kwargs": {}},
        dataset=dataset,
    )
    assert open_pipeline(folder).extra == "nnunet"
    assert np.array_equal(api.segment("rim", piece, model=folder).segmentation.label_map(), by_nnunet(folder, piece))


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_checkpoint_runs_no_code_and_a_wrong_one_is_named(piece, tmp_path):
    network = published.plain_unet(SMALL, 2)
    folder = own_nnunet(tmp_path, network, ["background", "rim"], MRI, dataset={"channel_names": {"0": "T2"}})
    path = folder / "fold_0/checkpoint_final.pth"
    stored = torch.load(path, weights_only=False)
    torch.save(stored | {"extra": Planted(tmp_path / "ran")}, path)
    name = "encoder.stages.0.0.convs.0.conv.weight"
    assert np.array_equal(Checkpoint(path).weights("network_weights")[name], network.state_dict()[name])
    assert not (tmp_path / "ran").exists()

    def refusal():
        with pytest.raises(api.InputError) as caught:
            api.segment("rim", piece, model=folder)
        return str(caught.value)

    batch_norm = {"encoder.stages.0.0.convs.0.norm.running_mean": torch.zeros(16)}
    for weights in (published.plain_unet(SMALL, 3).state_dict(), network.state_dict() | batch_norm, {}):
        torch.save(stored | {"network_weights": weights}, path)
        assert "do not fit its plans.json" in refusal()
    path.write_bytes(path.read_bytes()[:-200])
    assert "incomplete or damaged" in refusal()
    zipfile.ZipFile(path, "w").close()
    assert "incomplete or damaged" in refusal()
