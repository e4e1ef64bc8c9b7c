"""What another model's labels stand for among our structures."""

import re

from ..core.structures import ORGANS, key_for_name, plain_name

# Finer parts than ours. They are joined for a model's output only; in a comparison they stay apart.
_PARTS_OF = {
    "central_gland": r"(prostate_)?(cz|central_zone|afs|afms|anterior_(fibromuscular_)?stroma)",
    "pancreas": r"pancrea(s|tic)_(head|neck|body|tail|parenchyma)",
    "tumor": r"pdac|cs?pca|(pancrea(s|tic)|prostat(e|ic))_(lesion|mass|cancer|tumou?r|cyst)",
}


def meanings(labels: list[str], organ: str) -> list[str | None]:
    """For each label, the structure of this organ that it is, or None for the background and other organs."""
    own = (ORGANS[organ].whole, *ORGANS[organ].parts, "tumor")

    def meaning(label: str) -> str | None:
        finer = (key for key, pattern in _PARTS_OF.items() if re.fullmatch(pattern, plain_name(label)))
        key = key_for_name(label) or next(finer, None)
        of_another = any(other[:7] in label.lower() for other in ORGANS if other != organ)
        return key if key in own and not of_another else None

    return [meaning(str(label)) for label in labels]


def output_values(labels: list[str], organ: str) -> dict[str, int]:
    """The structures that a model draws, with their values in a plain label map: ours, wherever we have one."""
    drawn, whole, parts = set(meanings(labels, organ)), ORGANS[organ].whole, ORGANS[organ].parts
    has_parts = bool(drawn & (set(parts) - {"tumor"}))
    order = dict.fromkeys((*parts, whole, "tumor") if has_parts else (whole, "tumor"))
    return {key: value for value, key in enumerate(order, 1) if key in drawn}
