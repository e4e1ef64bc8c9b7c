"""The option --labels: a list, a file or a preset, for every source of masks or for one. This file needs no NumPy."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from ..core.errors import InputError, private
from ..core.files import PathLike
from ..core.task import Flag
from .legend import Legend, legend_of, parse_listing
from .legend_files import read_legend_file
from .legend_presets import LEGEND_PRESETS
from .targets import target_of

LegendSource = Legend | PathLike | Mapping[int, str]
GivenLabels = LegendSource | Sequence[LegendSource] | Mapping[str, LegendSource] | None
_HELP = f"what a mask's values mean: 1=tumor,4=pancreas, a label file, or a preset ({', '.join(LEGEND_PRESETS)})"
Labels = Annotated[GivenLabels, Flag(_HELP, "LEGEND", repeated=True)]
LabelsBySource = Annotated[
    GivenLabels,
    Flag(f"{_HELP}. SOURCE is reference, prediction, AI, a reader or a folder", "[SOURCE:]LEGEND", repeated=True),
]


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


_PRESETS = {_bare(name): legend for name, legend in LEGEND_PRESETS.items()}


def read_legend(source: LegendSource, organ: str | None = None) -> Legend:
    """With an organ, "decathlon" is enough for "decathlon-pancreas"."""
    if isinstance(source, Legend):
        return source
    if isinstance(source, Mapping):
        return legend_of(source.items())
    text = str(source)
    for name in (text, text + target_of(organ).organ if organ else text):
        if _bare(name) in _PRESETS:
            return _PRESETS[_bare(name)]
    if os.path.isfile(text):  # noqa: PTH113, since Path.is_file raises on a list that is too long for a file name
        return read_legend_file(Path(text))
    if "=" in text:
        return parse_listing(text)
    raise InputError(
        f"{private(text)} is no label file, no list such as 1=tumor,4=pancreas, and no preset. "
        f"The presets are {', '.join(LEGEND_PRESETS)}."
    )


def _split_off_source(given: Any, sources: Sequence[str]) -> tuple[str, LegendSource]:
    if not isinstance(given, str):
        return "", given
    for source in sources:
        if given.casefold().startswith(f"{source.casefold()}:"):
            return source, given[len(source) + 1 :]
    # One letter before the colon is a drive.
    addressed = re.match(r"([^=:]{2,}):", given)
    return (addressed[1], given) if addressed and not os.path.isfile(given) else ("", given)  # noqa: PTH113


def _entries(given: GivenLabels, sources: Sequence[str]) -> list[tuple[str, LegendSource]]:
    """Each legend with the source that it is for, or with "" if it is for all."""
    if given is None:
        return []
    if isinstance(given, Mapping) and not all(str(key).isdecimal() for key in given):
        return [(str(source), legend) for source, legend in given.items()]
    legends = given if isinstance(given, list | tuple) else [given]
    return [_split_off_source(legend, sources) for legend in legends]


def legends_by_source(given: GivenLabels, sources: Sequence[str], organ: str | None = None) -> dict[str, Legend]:
    """A legend for one source has the last word. One for all leaves alone the masks that name their structures."""
    legends: dict[str, Legend] = {}
    for source, legend in _entries(given, sources):
        if source and source not in sources:
            raise InputError(
                f"There is no source of masks named {private(source, 'so')}. "
                f"Choose among {private(', '.join(sources), 'those given')}."
            )
        if source in legends:
            raise InputError("The same masks are given two legends. Join the lists with a comma, or name each source.")
        legends[source] = replace(read_legend(legend, organ), replaces="any names")
    if for_all := legends.pop("", None):
        shared = replace(for_all, replaces="unknown names", is_shared=len(sources) > 1)
        return dict.fromkeys(sources, shared) | legends
    return legends


def legend_of_cohort(given: GivenLabels, organ: str | None = None) -> Legend | None:
    return legends_by_source(given, ["mask"], organ).get("mask")


def legends_of_first_and_further(given: GivenLabels, further: Sequence[str]) -> tuple[Legend | None, dict[str, Legend]]:
    """A legend that names no source serves the first cohort alone, since each numbers its masks in its own way."""
    entries = _entries(given, ["mask", *further])
    addressed = {source: legend for source, legend in entries if source not in ("", "mask")}
    first = {source: legend for source, legend in entries if source not in addressed}
    if len(addressed) + len(first) < len(entries):
        raise InputError("The same masks are given two legends. Join the lists with a comma, or name each source.")
    return legend_of_cohort(first or None), legends_by_source(addressed or None, further)


def legend_of_mask(given: GivenLabels, organ: str | None = None) -> Legend | None:
    """For a command with one mask, where it has the last word. A Legend keeps its own rank."""
    if isinstance(given, Legend):
        return given
    legend = legend_of_cohort(given, organ)
    return replace(legend, replaces="any names") if legend else None
