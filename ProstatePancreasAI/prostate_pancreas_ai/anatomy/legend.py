"""What the values of a mask mean, as someone declared it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ..core.errors import InputError, private
from .structures import key_for

BACKGROUND = "background"
IGNORE = "ignore"
"""nnU-Net's name for the voxels that nobody has labelled."""


@dataclass(frozen=True)
class Legend:
    names: Mapping[int, str]
    terminologies: Mapping[int, str] = field(default_factory=dict)
    """Slicer's tag, for the values that have a code."""
    preset: str = ""
    replaces: Literal["no names", "unknown names", "any names"] = "no names"
    """Which of a mask's own names give way to it."""
    is_shared: bool = False
    """It was given for several sources of masks at once, and may not suit each."""

    @property
    def keys(self) -> set[str]:
        """The structures in it that we know."""
        found = (key_for(name, self.terminologies.get(value, "")) for value, name in self.names.items())
        return {key for key in found if key}

    def listing(self) -> str:
        """As `--labels` takes it."""
        return ",".join(f"{value}={name}" for value, name in sorted(self.names.items()))

    def as_setting(self) -> list[list[Any]]:
        """For a batch's record."""
        return [[value, name] for value, name in sorted(self.names.items())]


def legend_of(entries: Iterable[tuple[Any, Any]], where: str = "The list of labels") -> Legend:
    """From values, as numbers or text, and their names. 0 is always the background."""
    names: dict[int, str] = {}
    for typed_value, typed_name in entries:
        digits = str(typed_value).strip().removesuffix(".0")
        name = str(typed_name).strip()
        if not re.fullmatch(r"\d{1,9}", digits) or not name:
            entry = private(f"{digits}={name}", "an entry")
            raise InputError(f"{where} has {entry}, but needs whole numbers with names, as in 1=tumor,4=pancreas.")
        if names.setdefault(int(digits), name) != name:
            raise InputError(f"{where} gives the value {int(digits)} two names. Keep one.")
    names.pop(0, None)
    if not names:
        raise InputError(f"{where} names no value above 0.")
    return Legend(names)


def parse_listing(text: str) -> Legend:
    """1=tumor,4=pancreas"""
    entries = [entry.partition("=") for entry in re.split(r"[,;]", text) if entry.strip()]
    return legend_of((value, name) for value, _, name in entries)
