"""What another model's labels stand for among our structures."""

from ..anatomy.structures import counts_towards, key_for_name
from ..anatomy.targets import PRESETS, target_of


def meanings(labels: list[str], organ: str) -> list[str | None]:
    """For each label, the structure of this organ that it is, or None for the background and other organs."""
    own = (*target_of(organ).members, "tumor")

    def meaning(label: str) -> str | None:
        key = counts_towards(key_for_name(label))
        of_another = any(other[:7] in label.lower() for other in PRESETS if other != organ)
        return key if key in own and not of_another else None

    return [meaning(str(label)) for label in labels]


def output_values(labels: list[str], organ: str) -> dict[str, int]:
    """The structures that a model draws, with their values in a plain label map: ours, wherever we have one."""
    drawn, whole, parts = set(meanings(labels, organ)), target_of(organ).whole, target_of(organ).parts
    has_parts = bool(drawn & (set(parts) - {"tumor"}))
    order = dict.fromkeys((*parts, whole, "tumor") if has_parts else (whole, "tumor"))
    return {key: value for value, key in enumerate(order, 1) if key in drawn}


def left_out(labels: list[str], organ: str) -> list[str]:
    """The labels, other than the background, that stand for none of this organ's structures."""
    unknown = (str(label) for label, key in zip(labels[1:], meanings(labels, organ)[1:], strict=True) if key is None)
    return [label for label in dict.fromkeys(unknown) if label not in ("", "background", "other")]
