"""The three MONAI bundles' architectures and file layouts, with made-up weights. No published weight is used."""

import json

import numpy as np
import torch
from monai import transforms
from monai.data import MetaTensor
from monai.networks import nets

from prostate_pancreas_ai import Volume


def write_bundle(folder, network, weights_name, labels):
    (folder / "models").mkdir(parents=True, exist_ok=True)
    (folder / "configs").mkdir()
    torch.save(network.state_dict(), folder / "models" / weights_name)
    outputs = {"pred": {"channel_def": dict(enumerate(labels))}}
    (folder / "configs/metadata.json").write_text(json.dumps({"network_data_format": {"outputs": outputs}}))
    (folder / "configs/inference.json").write_text(json.dumps({"imports": ["$raise SystemExit('a config ran')"]}))
    return folder


def as_monai_loads(scan):
    return MetaTensor(scan.array.T[None].astype(np.float32), affine=np.diag([-1.0, -1, 1, 1]) @ scan.affine)


def on_grid(scan, spacing, *steps):
    return transforms.Compose([transforms.Orientation("RAS", labels=None), transforms.Spacing(spacing), *steps])(
        as_monai_loads(scan)
    )


def fit_last_layer(network, layer, inputs, labels, values):
    """Least squares on the random features, which is enough to tell the phantom's parts apart."""
    seen = []
    hook = layer.register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    with torch.no_grad():
        network.eval()(inputs.as_tensor()[None])
        hook.remove()
        features, wanted = seen[0][0].flatten(1).T[::7], labels.as_tensor().round().flatten()[::7]
        rows = torch.cat([features, torch.ones(len(features), 1)], 1).double()
        layer.weight.zero_(), layer.bias.fill_(-50)
        for index, value in enumerate(values):
            solution = torch.linalg.lstsq(
                rows, 20.0 * (1 + 2 * (index == 2)) * (wanted == index).double()[:, None], driver="gelsd"
            ).solution[:, 0]
            layer.weight[value, :, 0, 0, 0], layer.bias[value] = solution[:-1], solution[-1]


def abdomen():
    """A synthetic CT with a gland, a dark mass in it, and far off a speck as bright as the gland."""
    z, y, x = 2.0 * np.indices((60, 70, 120))
    labels = (np.hypot(np.hypot(z - 60, y - 60), x - 70) < 24).astype(np.uint8)
    labels[np.hypot(np.hypot(z - 60, y - 60), x - 78) < 11] = 2
    hu = np.choose(labels, [20, 199, 90]).astype(np.float32)
    hu[np.hypot(np.hypot(z - 60, y - 80), x - 190) < 8] = 199
    hu[:, :4], hu[:, -3:] = -200, -200
    return Volume(hu, np.diag([2.0, 2, 2, 1])), labels


def whole_body(folder):
    torch.manual_seed(0)
    network = nets.SegResNet(3, 32, 1, 105, dropout_prob=0.2, blocks_down=(1, 2, 2, 4), blocks_up=(1, 1, 1))
    scan, labels = abdomen()
    pad = transforms.SpatialPad(96, mode="replicate")
    inputs = on_grid(scan, 3.0, transforms.NormalizeIntensity(nonzero=True), transforms.ScaleIntensity(-1, 1), pad)
    with torch.no_grad():
        # Without the blocks' random spread, a voxel's features follow its own density.
        for name, weight in network.named_parameters():
            weight *= 0.02 if "conv2" in name or "up_samples" in name else 1
        network.conv_final[0].bias.uniform_(-4, 4)
    fit_last_layer(network, network.conv_final[2].conv, inputs, on_grid(scan.with_array(labels > 0), 3.0, pad), (0, 10))
    names = ["background", *(f"structure_{at}" if at != 10 else "pancreas" for at in range(1, 105))]
    return write_bundle(folder / "wholeBody_ct_segmentation", network, "model_lowres.pt", names)


def dints(folder):
    torch.manual_seed(0)
    # The cheapest topology: one path that stays at the first depth.
    code = {
        "node_a": np.zeros((13, 4), int),
        "arch_code_a": np.zeros((12, 10), int),
        "arch_code_c": np.zeros((12, 10), int),
    }
    code["node_a"][:, 0], code["arch_code_a"][:, 0] = 1, 1
    space = nets.TopologyInstance(
        [code["arch_code_a"], code["arch_code_c"]], 1, num_blocks=12, num_depths=4, device="cpu"
    )
    network = nets.DiNTS(space, 1, 3, use_downsample=True, node_a=torch.from_numpy(code["node_a"]))
    scan, labels = abdomen()
    near, pad = np.s_[8:53, 8:53, 13:58], transforms.SpatialPad(96)
    inputs = on_grid(scan.cropped(near), 1.0, transforms.ScaleIntensityRange(-87, 199, 0, 1, clip=True), pad)
    wanted = on_grid(scan.with_array(labels).cropped(near), 1.0, pad)
    fit_last_layer(network, network.stem_finals[-1], inputs, wanted, (0, 1, 2))
    bundle = write_bundle(
        folder / "pancreas_ct_dints_segmentation", network, "model.pt", ["background", "pancreas", "pancreatic tumor"]
    )
    path = bundle / "models/search_code_18590.pt"
    torch.save(code, path, _use_new_zipfile_serialization=False)
    # As NumPy 1 wrote it.
    path.write_bytes(path.read_bytes().replace(b"numpy._core", b"numpy.core"))
    return bundle


def prostate(folder):
    torch.manual_seed(0)
    network = nets.UNet(
        3, 1, 3, (16, 32, 64, 128, 256, 512), (2,) * 5, num_res_units=4, norm="batch", dropout=0.15
    ).eval()
    with torch.no_grad():
        network.model[2][1].conv[0].conv.bias += torch.tensor([0.0, 0.6, 0.1])
    return write_bundle(
        folder / "prostate_mri_anatomy", network, "model.pt", ["background", "central gland", "peripheral zone"]
    ), network
