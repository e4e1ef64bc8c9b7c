"""What an nnU-Net's plans.json and dataset.json say about one trained configuration."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.files import read_json
from .architectures import NnunetLayout
from .checkpoint import Checkpoint

NORMALISATIONS = ("CTNormalization", "ZScoreNormalization", "NoNormalization", "RescaleTo01Normalization")
_NETWORKS = ("PlainConvUNet", "ResidualEncoderUNet")
_SLOPES = {"torch.nn.LeakyReLU": 0.01, "torch.nn.ReLU": 0.0}
_USUAL_ARGUMENTS = {
    *("n_stages", "features_per_stage", "conv_op", "kernel_sizes", "strides", "conv_bias", "norm_op", "norm_op_kwargs"),
    *("n_conv_per_stage", "n_blocks_per_stage", "n_conv_per_stage_decoder", "dropout_op", "dropout_op_kwargs"),
    *("nonlin", "nonlin_kwargs"),
}
_USUAL_STEPS = {
    "preprocessor_name": "DefaultPreprocessor",
    "resampling_fn_data": "resample_data_or_seg_to_shape",
    "resampling_fn_probabilities": "resample_data_or_seg_to_shape",
}


class _NeedsTorch(InputError):
    pass


@dataclass(frozen=True)
class Resampling:
    order: int = 3
    order_z: int = 0
    force_separate_z: bool | None = False
    is_seg: bool = False


@dataclass(frozen=True)
class Plans:
    layout: NnunetLayout
    window: tuple[int, ...]
    """Three sizes. A 2D network's is one slice thick."""
    spacing: list[float]
    transposition: list[int]
    normalisations: list[tuple[str, bool, dict[str, float]]]
    """For each channel: the scheme, whether it keeps to the voxels that are not zero, and the training statistics."""
    to_network: Resampling
    from_network: Resampling
    mirrored_axes: tuple[int, ...]
    region_values: list[int]
    """Where the outputs are overlapping regions: the label that each is painted with, in turn."""


def results_folder(checkpoint: Path) -> Path:
    return checkpoint.parents[1] if checkpoint.parent.name.startswith("fold_") else checkpoint.parent


def misfit(folder: Path) -> InputError:
    return InputError(
        f"The checkpoints in {folder} do not fit its plans.json and dataset.json. A trainer that builds a "
        "network of its own cannot be loaded; export that network to ONNX."
    )


def _configuration(plans: dict[str, Any], name: str) -> dict[str, Any]:
    own = plans["configurations"][name]
    return _configuration(plans, own["inherits_from"]) | own if "inherits_from" in own else own


def _architecture(configuration: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Plans from before nnU-Net 2.4 describe it in other words."""
    if "architecture" not in configuration:
        return configuration["UNet_class_name"], {
            "strides": configuration["pool_op_kernel_sizes"],
            "n_conv_per_stage": configuration["n_conv_per_stage_encoder"],
            "n_conv_per_stage_decoder": configuration["n_conv_per_stage_decoder"],
        }
    architecture = configuration["architecture"]
    package, _, name = architecture["network_class_name"].rpartition(".")
    return name if package.startswith("dynamic_network_architectures.") else "", architecture["arch_kwargs"]


def _layout(configuration: dict[str, Any]) -> NnunetLayout | None:
    name, arguments = _architecture(configuration)
    norm = arguments.get("norm_op_kwargs", {"affine": True}) or {}
    activation = arguments.get("nonlin", "torch.nn.LeakyReLU")
    is_usual = (
        name in _NETWORKS
        and arguments.keys() <= _USUAL_ARGUMENTS
        and ".InstanceNorm" in str(arguments.get("norm_op", ".InstanceNorm"))
        and norm.get("affine")
        and not norm.get("track_running_stats")
        and activation in _SLOPES
        and all(isinstance(stride, list) and set(stride) <= {1, 2} for stride in arguments["strides"])
    )
    if not is_usual:
        return None
    strides = [[1, *stride][-3:] for stride in arguments["strides"]]
    blocks = arguments.get("n_blocks_per_stage") or arguments["n_conv_per_stage"]
    decoder = arguments["n_conv_per_stage_decoder"]
    return NnunetLayout(
        strides,
        [blocks] * len(strides) if isinstance(blocks, int) else blocks,
        [decoder] * (len(strides) - 1) if isinstance(decoder, int) else decoder,
        is_residual=name == "ResidualEncoderUNet",
        slope=(arguments.get("nonlin_kwargs") or {}).get("negative_slope", _SLOPES[activation]),
        epsilon=norm.get("eps", 1e-5),
    )


def read_plans(checkpoint: Path) -> Plans:
    folder = results_folder(checkpoint)
    stored = Checkpoint(checkpoint).entries
    plans, dataset = read_json(folder / "plans.json"), read_json(folder / "dataset.json")
    try:
        configuration = _configuration(plans, stored["init_args"]["configuration"])
        if configuration.get("previous_stage"):
            raise InputError(f"{folder} is the second half of a cascade. Give the 3d_fullres or 3d_lowres folder.")
        layout, schemes = _layout(configuration), configuration["normalization_schemes"]
        has_usual_steps = _USUAL_STEPS.items() <= configuration.items() and set(schemes) <= set(NORMALISATIONS)
        if layout is None or not has_usual_steps:
            raise _NeedsTorch(f"{folder} is no plain or residual nnU-Net with the usual preprocessing.")
        statistics = plans["foreground_intensity_properties_per_channel"]
        lacking = 3 - len(configuration["patch_size"])
        has_regions = any(isinstance(value, list) and len(value) > 1 for value in dataset["labels"].values())
        return Plans(
            layout,
            (1, *configuration["patch_size"])[-3:],
            configuration["spacing"],
            plans["transpose_forward"],
            [(name, configuration["use_mask_for_norm"][at], statistics[str(at)]) for at, name in enumerate(schemes)],
            Resampling(**configuration["resampling_fn_data_kwargs"]),
            Resampling(**configuration["resampling_fn_probabilities_kwargs"]),
            tuple(axis + lacking for axis in stored.get("inference_allowed_mirroring_axes") or ()),
            dataset["regions_class_order"] if has_regions else [],
        )
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise misfit(folder) from error


def needs_torch(checkpoint: Path) -> bool:
    """Any other fault is reported once the model is loaded."""
    try:
        read_plans(checkpoint)
    except InputError as error:
        return isinstance(error, _NeedsTorch)
    return False
