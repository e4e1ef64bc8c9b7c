"""What a model draws: its target, its modality, and what each of its labels stands for."""

import re

from ..anatomy.structures import counts_towards, plain_name
from ..anatomy.targets import PRESETS, Target, structure_key, target_of, target_with
from .card import ModelCard

_NO_STRUCTURE = re.compile(r"background|bg|other|\d*")


def named_labels(labels: list[str]) -> list[str]:
    """Without the background, and those that are only numbered."""
    return [str(label) for label in labels if not _NO_STRUCTURE.fullmatch(plain_name(str(label)))]


def declared_target(card: ModelCard) -> Target:
    """The preset that the card names as its organ, or else all of its labels, with its organ first."""
    if card.organ in PRESETS:
        return PRESETS[card.organ]
    organ = structure_key(card.organ)
    labels = sorted(named_labels(card.labels), key=lambda label: structure_key(label) != organ)
    return target_with(labels or [card.organ])


def asked_target(card: ModelCard, asked: str) -> Target:
    """A card's organ stands for all that it declares."""
    return declared_target(card) if plain_name(asked) == card.organ else target_of(asked)


def modality_of(channel: str) -> str | None:
    """By the name of a model's first input."""
    name = plain_name(channel)
    if "ct" in name.split("_"):
        return "CT"
    return "MR" if re.search("(^|_)(mr|t[12]|adc|dwi|flair)", name) else None


def _meaning(label: str, target: Target) -> str | None:
    key = structure_key(label)
    if key != "tumor" and key in target.structures:
        return key
    # A pancreatic tumor is none of the prostate's.
    if target.is_preset and any(other[:7] in label.lower() for other in PRESETS if other != target.organ):
        return None
    whole = counts_towards(key) or ""
    return whole if target.covers(whole) or whole in target.others else None


def meanings(labels: list[str], target: Target) -> list[str | None]:
    """For each label, the structure of the target that it is, or None for the background and all else."""
    return [_meaning(str(label), target) for label in labels]


def output_values(labels: list[str], target: Target) -> dict[str, int]:
    """The structures that a model draws, with their values in a plain label map: ours, wherever we have one."""
    drawn = set(meanings(labels, target))
    parts = target.parts if drawn & set(target.healthy_parts) else ()
    order = [*target.structures, target.whole] if parts else [target.whole, *target.others]
    return {key: value for value, key in enumerate(dict.fromkeys([*order, "tumor"]), 1) if key in drawn}


def channel_groups(labels: list[str], target: Target) -> list[list[int]]:
    """The network's channels for everything else, then for each structure that we keep."""
    meant = meanings(labels, target)
    keys = (None, *output_values(labels, target))
    return [[channel for channel, meaning in enumerate(meant) if meaning == key] for key in keys]


def left_out(labels: list[str], target: Target) -> list[str]:
    """The labels that stand for none of the target's structures."""
    unused = [label for label in labels[1:] if _meaning(str(label), target) is None]
    return [str(label) for label in dict.fromkeys(unused) if label not in ("", "background", "other")]
