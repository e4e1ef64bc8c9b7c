"""The published models' architectures and file layouts, with weights made here. No published weight is used."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import torch
from dynamic_network_architectures.architectures.unet import PlainConvUNet
from scipy import ndimage

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.resample import resample
from prostate_pancreas_ai.imaging.volume import bounding_box, to_axial, turned_grid
from prostate_pancreas_ai.models.catalogue import shipped_folder

CT = {"percentile_00_5": -150.0, "percentile_99_5": 250.0, "mean": 50.0, "std": 100.0}
NARROW = {"features": 8, "most_features": 16, "strides": [[1, 1, 1], [2, 2, 2], [2, 2, 2]], "window": [16, 24, 32]}
TOTALSEG_6_MM = "Dataset298_TotalSegmentator_total_6mm_1559subj/nnUNetTrainer_4000epochs_NoMirroring__nnUNetPlans__3d_fullres/fold_0/checkpoint_final.pth"  # noqa: E501


def card_of(name):
    return json.loads((shipped_folder() / name / "model.json").read_text())


def _kernels(shape):
    return shape.get("kernels", [[3, 3, 3]] * len(shape["strides"]))


def plain_unet(shape, classes):
    stages = len(shape["strides"])
    features = [min(shape["features"] * 2**stage, shape["most_features"]) for stage in range(stages)]
    return PlainConvUNet(
        *(1, stages, features, torch.nn.Conv3d, _kernels(shape), shape["strides"], 2, classes, 2, True),
        *(torch.nn.InstanceNorm3d, {"affine": True}, None, None, torch.nn.LeakyReLU, {"inplace": True}),
    )


def write_nnunet(path, network, shape, spacing, labels, mirrored=None):
    """`path` is a fold's checkpoint. The plans are in the words of nnU-Net 2.1, as the published ones are."""
    path.parent.mkdir(parents=True, exist_ok=True)
    stages = len(shape["strides"])
    configuration = {
        "preprocessor_name": "DefaultPreprocessor",
        "patch_size": shape["window"],
        "spacing": spacing,
        "normalization_schemes": ["CTNormalization"],
        "use_mask_for_norm": [False],
        "UNet_class_name": "PlainConvUNet",
        "UNet_base_num_features": shape["features"],
        "unet_max_num_features": shape["most_features"],
        "n_conv_per_stage_encoder": [2] * stages,
        "n_conv_per_stage_decoder": [2] * (stages - 1),
        "num_pool_per_axis": [],
        "pool_op_kernel_sizes": shape["strides"],
        "conv_kernel_sizes": _kernels(shape),
    }
    for kind, order in (("data", 3), ("seg", 1), ("probabilities", 1)):
        configuration[f"resampling_fn_{kind}"] = "resample_data_or_seg_to_shape"
        how = {"is_seg": kind == "seg", "order": order, "order_z": 0, "force_separate_z": None}
        configuration[f"resampling_fn_{kind}_kwargs"] = how
    plans = {
        "dataset_name": path.parents[2].name,
        "plans_name": "nnUNetPlans",
        "image_reader_writer": "SimpleITKIO",
        "transpose_forward": [0, 1, 2],
        "transpose_backward": [0, 1, 2],
        "label_manager": "LabelManager",
        "foreground_intensity_properties_per_channel": {"0": CT},
        "configurations": {"3d_fullres": configuration},
    }
    numbered = {name: value for value, name in enumerate(labels)}
    dataset = {"channel_names": {"0": "CT"}, "labels": numbered, "file_ending": ".nii.gz"}
    (path.parents[1] / "plans.json").write_text(json.dumps(plans))
    (path.parents[1] / "dataset.json").write_text(json.dumps(dataset))
    checkpoint = {
        "network_weights": network.state_dict(),
        "logging": {"mean_fg_dice": [np.float32(0.5)]},
        "init_args": {"configuration": "3d_fullres", "device": torch.device("cuda")},
        "trainer_name": "nnUNetTrainer",
        "inference_allowed_mirroring_axes": mirrored,
    }
    torch.save(checkpoint, path)


def abdomen(data):
    """A real CT in coarser voxels, with a simulated tumor. Its labels: 1 pancreas, 2 tumor, 3 whatever is bright."""
    scan, gland = (to_axial(api.read_volume(data / f"abdomen_whole/nih_0001{end}.nii.gz")) for end in ("", "_mask"))
    near = scan.grid.box_within(scan.grid.region(bounding_box(gland.array)).corners(), 24)
    grid = turned_grid(scan.grid.region((near[0], *scan.grid.box[1:])), "SPL", (2.6, 1.9, 1.9))
    hu, labels = resample(scan, grid).astype(np.int16), resample(gland, grid, nearest=True).astype(np.uint8)
    depth = ndimage.distance_transform_edt(labels, grid.spacing)
    is_tumor = ndimage.distance_transform_edt(depth < depth.max(), grid.spacing) < 12
    hu[is_tumor] = -20
    labels[is_tumor] = 2
    labels[(hu > 190) & (labels == 0)] = 3
    return api.Volume(hu, grid.affine), labels


def _fit(network, examples, loss, steps):
    network = network.to(memory_format=torch.channels_last_3d)
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.03, total_steps=steps, pct_start=0.1)
    for _ in range(steps):
        inputs, wanted = examples()
        optimiser.zero_grad()
        loss(network(inputs), wanted).backward()
        optimiser.step()
        schedule.step()
    return network.eval()


def trained_on(scan, labels, axes, spacing, steps):
    """It learns this one scan by heart, around the gland."""
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    grid = turned_grid(scan.grid, axes, spacing)
    hu = resample(scan, grid).clip(CT["percentile_00_5"], CT["percentile_99_5"])
    wanted = resample(scan.with_array(labels), grid, nearest=True)
    inputs, wanted = (np.pad(array, 24) for array in ((hu - CT["mean"]) / CT["std"], wanted))
    centre = np.array([(part.start + part.stop) // 2 for part in bounding_box(wanted == 1)])

    def examples():
        # Two, since torch takes a far slower convolution for one.
        corners = centre - np.array(NARROW["window"]) // 2 + random.integers((-4, -5, -9), (5, 6, 10), (2, 3))
        boxes = [tuple(map(slice, starts, starts + NARROW["window"])) for starts in corners]
        windows, answers = (torch.tensor(np.stack([array[box] for box in boxes])) for array in (inputs, wanted))
        windows[1], answers[1] = windows[1].flip(0), answers[1].flip(0)
        return windows.float()[:, None], answers.long()

    def loss(logits, wanted):
        return torch.nn.functional.cross_entropy(logits, wanted, torch.tensor([1.0, 3, 10, 1]))

    return _fit(plain_unet(NARROW, 4), examples, loss, steps)


def with_labels(network, labels, learned):
    """The same network with an output for each label. `learned` names its own four; the others never win."""
    wider = plain_unet(NARROW, len(labels))
    state = network.state_dict()
    for name in [name for name in state if "seg_layers" in name]:
        own = state[name]
        state[name] = torch.full((len(labels), *own.shape[1:]), 0.0 if name.endswith("weight") else -30.0)
        state[name][[labels.index(label) for label in learned]] = own
    wider.load_state_dict(state)
    return wider


def nudged(network, by=0.01):
    """Another fold."""
    with torch.no_grad():
        for weight in network.parameters():
            weight *= 1 + by * torch.randn_like(weight)
    return network


def picai_network(features):
    from monai.networks.nets import UNet

    return UNet(3, 3, 2, features, card_of("picai-unet")["network"]["strides"])


def picai_trained_on(scans, features, steps):
    """It learns to mark what is brightest on high b and darkest on ADC, in the middle of the scans."""
    torch.manual_seed(0)
    t2 = to_axial(scans[0])
    whole = turned_grid(t2.grid, "SPL", (3, 0.5, 0.5))
    middle = zip(np.array(whole.shape) // 2, (4, 48, 48), strict=True)
    grid = whole.region(tuple(slice(at - half, at + half) for at, half in middle))
    channels = np.stack([resample(scan, grid) for scan in scans], dtype=np.float32)
    channels = (channels - channels.mean((1, 2, 3), keepdims=True)) / channels.std((1, 2, 3), keepdims=True)
    odd = channels[2] - channels[1]
    example = [
        torch.tensor(np.stack([one, one[..., ::-1]])).float() for one in (channels, odd > np.percentile(odd, 95))
    ]

    def loss(logits, wanted):
        return torch.nn.functional.binary_cross_entropy_with_logits(logits[:, 1], wanted)

    return _fit(picai_network(features), lambda: example, loss, steps)


def zipped(folder, into):
    return Path(shutil.make_archive(into / folder.name, "zip", folder.parent, folder.name))


def own_card(name, folder, files, case=(), address="http://127.0.0.1:1", **changes):
    """The shipped card, for these files at this address. Returns its folder, which serves as the model."""

    def listed(paths, kind):
        contents = {path.name: path.read_bytes() for path in paths}
        return [
            {"url": f"{address}/{name}", "bytes": len(content), "checksum": hashlib.new(kind, content).hexdigest()}
            for name, content in contents.items()
        ]

    card = card_of(name)
    source = card["source"]
    source["files"] = listed(files, "md5" if len(source["files"][0]["checksum"]) == 32 else "sha256")
    source["reference"]["files"] = listed(case, "sha256")
    for entry, change in changes.items():
        (source if entry == "reference" else card)[entry] |= change
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.json").write_text(json.dumps(card))
    return folder
