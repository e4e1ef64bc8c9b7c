"""The further scans of a case, which a model may take as channels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..anatomy.structures import plain_name
from ..core.columns import CHANNEL
from ..imaging.formats.data_sets import channel_names
from ..imaging.sequences import sequence_named
from .case import Case


def _key(name: str) -> str:
    kind = "diffusion" if name.lower() in ("hbv", "high_b") else sequence_named(name)
    return {"ADC": "adc", "diffusion": "high_b"}.get(kind or "", CHANNEL + plain_name(name))


def further_scans(case: Case) -> dict[str, Path]:
    """As the cohort's columns name them, or as the dataset.json of nnU-Net or the Decathlon does."""
    image = case.image or Path()
    names = channel_names(image) if case.image else []
    found: dict[str, Path] = {}
    if "_0000." in image.name:
        for index, name in enumerate(names[1:], 1):
            # nnU-Net calls every CT channel "CT".
            key = _key(name) if names.count(name) == 1 else f"{CHANNEL}{index}"
            found[key] = image.with_name(image.name.replace("_0000.", f"_{index:04}."))
    elif names[1:]:
        main = case.series or next((name for name in names if sequence_named(name) == "T2" or name.upper() == "CT"), "")
        found = {CHANNEL + plain_name(name): image for name in names if name != main}
    return found | case.others


def further_options(case: Case, inputs: Sequence[str]) -> dict[str, Any]:
    """The options of `segment` for those of a model's inputs that the case has."""
    scans = {name: path for name, path in further_scans(case).items() if name in inputs[1:]}
    channels = {name.removeprefix(CHANNEL): scans.pop(name) for name in list(scans) if name.startswith(CHANNEL)}
    return {**scans, **({"channels": channels} if channels else {})}
