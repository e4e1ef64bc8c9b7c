"""Legends in files: nnU-Net's or the Decathlon's dataset.json, ITK-SNAP's label file, and Slicer's colour table."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError, private
from ..core.files import read_json
from ..core.sheets import read_text
from ..core.table import Row, read_table
from .legend import Legend, legend_of

_DATA_SET = "dataset.json"
_NUMBER = r"\s+[\d.]+"
# IDX R G B A VIS MSH "LABEL"
_ITK_SNAP_LINE = re.compile(rf'(\d+)(?:{_NUMBER}){{6}}\s+"(.*)"')
# value name R G B A
_COLOUR_TABLE_LINE = re.compile(rf"(\d+)\s+(.+?)(?:{_NUMBER}){{4}}")


def _entries_of_data_set(labels: dict[str, Any]) -> list[tuple[Any, Any]]:
    """The Decathlon maps values to names, and nnU-Net names to values."""
    if all(key.isdecimal() for key in labels):
        return list(labels.items())
    regions = {name: values if isinstance(values, list) else [values] for name, values in labels.items()}
    # Where regions nest, as a tumor does in its organ, a value takes the name of the smallest.
    names: dict[str, str] = {}
    for name in sorted(regions, key=lambda name: len(regions[name]), reverse=True):
        names |= {str(value): name for value in regions[name]}
    return list(names.items())


def _read_data_set(path: Path, labels: Any) -> Legend:
    if not isinstance(labels, dict):
        raise InputError(f"{private(path)}: labels must map names to values.")
    return legend_of(_entries_of_data_set(labels), private(path))


def _terminology_in(row: Row) -> str:
    def code(kind: str) -> str:
        return "^".join(row.text(f"{kind}_{part}") for part in ("codingscheme", "codevalue", "codemeaning"))

    if not row.text("type_codevalue"):
        return ""
    return "~".join(["", code("category"), code("type"), code("typemodifier"), "", "^^", "^^"])


def _read_colour_csv(path: Path) -> Legend:
    rows = read_table(path, ("labelvalue",))
    legend = legend_of(((row.text("labelvalue"), row.text("name")) for row in rows), private(path))
    return replace(legend, terminologies={int(float(row.text("labelvalue"))): _terminology_in(row) for row in rows})


def _read_lines(path: Path) -> Legend:
    entries = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        text = line.strip()
        if not text or text.startswith("#"):
            continue
        match = _ITK_SNAP_LINE.fullmatch(text) or _COLOUR_TABLE_LINE.fullmatch(text)
        if not match:
            raise InputError(
                f"{private(path)}, line {number}, is no line of an ITK-SNAP label file or a Slicer colour table. "
                "Export the file again."
            )
        entries.append((match[1], match[2]))
    return legend_of(entries, private(path))


def read_legend_file(path: Path) -> Legend:
    suffix = path.suffix.lower()
    if suffix == ".json":
        return _read_data_set(path, read_json(path).get("labels"))
    return _read_colour_csv(path) if suffix in (".csv", ".tsv", ".xlsx") else _read_lines(path)


def legend_in(folder: Path) -> Legend | None:
    path = folder / _DATA_SET
    labels = read_json(path).get("labels") if path.is_file() else None
    return _read_data_set(path, labels) if labels else None


def legend_beside(mask: Path) -> Legend | None:
    """nnU-Net copies it among its predictions, and a data set keeps it above labelsTr."""
    folder = mask.absolute().parent
    is_in_data_set = folder.name in ("labelsTr", "labelsTs", "labelsVa", "labels", "masks")
    return legend_in(folder) or (legend_in(folder.parent) if is_in_data_set else None)


def legend_of_lesions(mask: Path) -> Legend:
    """For a file that was given as lesions. A dataset.json beside it that knows no lesion is about other masks."""
    legend = legend_beside(mask)
    return legend if legend and "tumor" in legend.keys else Legend({})
