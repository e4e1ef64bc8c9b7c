"""Cards for other projects' model folders, made from their JSON alone."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..anatomy.structures import plain_name
from ..anatomy.targets import PRESETS, structure_key
from ..core.errors import InputError
from ..core.files import read_json
from .card import ModelCard
from .meanings import declared_target, meanings, modality_of, named_labels
from .unet.plans import needs_torch

_CHECKPOINTS = ("checkpoint_final.pth", "checkpoint_best.pth")
_UNFINISHED = "checkpoint_latest.pth"
_SEQUENCES = {"adc": "adc", "high_b": "dwi|hbv|high_?b|b_?\\d{3,4}"}
UNMEASURED = "Another project's model, which has not been measured here."


def bundle_root(folder: Path) -> Path | None:
    """The MONAI bundle that this folder is, or is a part of."""
    root = folder.parent if folder.name in ("models", "configs") else folder
    return root if (root / "configs/metadata.json").is_file() or any(root.glob("models/model*.pt")) else None


def bundle_card(folder: Path, known: list[ModelCard]) -> ModelCard:
    """A bundle's own configs evaluate Python, so it is recognised by its labels and run from our card."""
    path = folder / "configs/metadata.json"
    if not path.is_file():
        raise InputError(f"{folder} lacks configs/metadata.json. Copy the whole bundle.")
    try:
        (output,) = read_json(path)["network_data_format"]["outputs"].values()
        names = [str(output["channel_def"][str(channel)]) for channel in range(len(output["channel_def"]))]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} does not name the network's output channels. Copy the whole bundle.") from error
    for card in known:
        target = declared_target(card)
        if meanings(names, target) == meanings(card.labels, target):
            if missing := [name for name in card.files if not (folder / name).is_file()]:
                raise InputError(f"{folder} lacks {' and '.join(missing)}. Copy the whole bundle.")
            return replace(card, source={})
    listed = ", ".join(card.source["repository"] for card in known)
    raise InputError(f"{folder} is none of the MONAI bundles that can be run ({listed}). Export it to ONNX instead.")


def is_nnunet(folder: Path) -> bool:
    signs = ("plans.json", "fold_*", "*__*__*/plans.json", "*__*__*/fold_*", "checkpoint_*.pth", "Dataset*/*__*__*")
    return folder.name.startswith("fold_") or any(next(folder.glob(sign), None) for sign in signs)


def _results_folder(folder: Path) -> Path:
    if folder.name.startswith("fold_"):
        return folder.parent
    inner = sorted(path for pattern in ("*__*__*", "Dataset*/*__*__*") for path in folder.glob(pattern))
    if len(inner) > 1:
        listed = ", ".join(path.relative_to(folder).as_posix() for path in inner)
        raise InputError(f"{folder} holds several trained configurations: {listed}. Give the folder of one.")
    return inner[0] if inner else folder


def _checkpoint_of(fold: Path) -> Path | None:
    """A fold that was stopped early has only its best checkpoint, and a published one may have another name."""
    if usual := [fold / name for name in _CHECKPOINTS if (fold / name).is_file()]:
        return usual[0]
    others = [path for path in sorted(fold.glob("*.pth")) if path.name != _UNFINISHED]
    if len(others) > 1:
        raise InputError(f"{fold} holds {', '.join(path.name for path in others)}. Give the file that should run.")
    return others[0] if others else None


def _checkpoints(given: Path, results: Path) -> list[Path]:
    """As nnU-Net does: the numbered folds together."""
    for pattern in [given.name] if given.name.startswith("fold_") else ["fold_[0-9]*", "fold_all"]:
        if found := [path for fold in sorted(results.glob(pattern)) if (path := _checkpoint_of(fold))]:
            return found
    raise InputError(f"{given} lacks a trained fold: fold_N/{_CHECKPOINTS[0]}. Finish the training, or copy it whole.")


def _label_names(dataset: dict[str, Any]) -> list[str]:
    """By value. With regions, a value stands for the last region that is painted with it."""
    labels = {name: value for name, value in dataset["labels"].items() if name not in ("background", "ignore")}
    values = dataset.get("regions_class_order") or [
        value[0] if isinstance(value, list) else value for value in labels.values()
    ]
    named = {0: "background"} | dict(zip(map(int, values), labels, strict=True))
    if max(named) > 1000:
        raise ValueError("a label's value is above 1000")
    return [named.get(value, "") for value in range(max(named) + 1)]


def _organ(folder: Path, labels: list[str], channel: str) -> str:
    """The one preset that it draws on that modality, or else its first structure."""
    suited = [
        preset.organ
        for preset in PRESETS.values()
        if set(meanings(labels, preset)) - {None, "tumor"} and modality_of(channel) in (None, preset.modality)
    ]
    if len(suited) == 1:
        return suited[0]
    if not (names := named_labels(labels)):
        raise InputError(f"The labels in {folder / 'dataset.json'} name no structure. Name each by what it is.")
    return structure_key(names[0])


def _sequence(folder: Path, channel: str) -> str:
    for name, pattern in _SEQUENCES.items():
        if re.search(pattern, plain_name(channel)):
            return name
    raise InputError(f"{folder} also takes a channel named {channel}. Only ADC and high b can go beside the scan.")


def nnunet_card(given: Path, checkpoint: Path | None = None) -> ModelCard:
    """`given` is a data set's results folder, one configuration's, or one fold's. `checkpoint` then runs alone."""
    results = _results_folder(given)
    if missing := [name for name in ("dataset.json", "plans.json") if not (results / name).is_file()]:
        raise InputError(f"{results} lacks {' and '.join(missing)}. Copy the whole nnU-Net results folder.")
    dataset = read_json(results / "dataset.json")
    plans = read_json(results / "plans.json")
    try:
        labels = _label_names(dataset)
        by_index = dataset.get("channel_names") or dataset["modality"]
        channels = [str(by_index[str(index)]) for index in range(len(by_index))]
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise InputError(f"{results / 'dataset.json'} lacks usable labels or channel_names.") from error
    name = str(plans.get("dataset_name") or results.parent.name)
    # TotalSegmentator turns its input to RAS itself, outside nnU-Net.
    turned = "reorient" in str(plans.get("image_reader_writer")).lower() or "totalseg" in name.lower()
    checkpoints = [checkpoint] if checkpoint else _checkpoints(given, results)
    names = ", ".join(dict.fromkeys(path.name for path in checkpoints))
    folds = ", ".join(path.parent.name for path in checkpoints)
    return ModelCard(
        name=name,
        description=f"nnU-Net, {results.name.rpartition('__')[2]}",
        task="segmentation",
        organ=_organ(results, labels, channels[0]),
        pipeline="nnunet-torch" if needs_torch(checkpoints[0]) else "nnunet",
        inputs=[channels[0], *(_sequence(results, channel) for channel in channels[1:])],
        labels=labels,
        preprocessing={"checkpoints": list(map(str, checkpoints)), "to_ras": turned},
        threshold=0.5,
        weights="",
        results={"summary": f"{UNMEASURED} It runs {names} of {folds}."},
    )
