"""TotalSegmentator's two outputs, read by name: a folder of organ files, and one file with a label table."""

import gzip
import struct
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from ...anatomy.structures import key_for_name
from ...core.errors import InputError, private
from ..segments import MAX_LABELS, Segment, Segmentation
from .suffixes import image_stem, image_suffix

_NIFTI = (".nii", ".nii.gz")
_HEADER_BYTES, _MOST_EXTENSION_BYTES = 348, 1_000_000


def _extensions(path: Path) -> list[bytes]:
    """Of a NIfTI-1 file. Read here, since ITK skips them and Slicer has no nibabel."""
    with (gzip.open if image_suffix(path) == ".nii.gz" else open)(path, "rb") as stream:
        header = stream.read(_HEADER_BYTES + 4)
        order = next((mark for mark in "<>" if struct.unpack_from(f"{mark}i", header)[0] == _HEADER_BYTES), None)
        if order is None or len(header) <= _HEADER_BYTES or not header[_HEADER_BYTES]:
            return []
        (voxels_at,) = struct.unpack_from(f"{order}f", header, 108)
        rest = stream.read(int(min(max(voxels_at - len(header), 0), _MOST_EXTENSION_BYTES)))
    extensions = []
    while len(rest) >= 8 and (size := struct.unpack_from(f"{order}i", rest)[0]) >= 8:
        extensions.append(rest[8:size])
        rest = rest[size:]
    return extensions


def label_table(path: Path) -> dict[int, str]:
    """The names that a readable NIfTI file gives its values, if any."""
    tables = [text for text in _extensions(path) if b"<LabelTable" in text] if image_suffix(path) in _NIFTI else []
    if not tables:
        return {}
    try:
        labels = ElementTree.fromstring(tables[-1].rstrip(b"\0")).iter("Label")
        return {int(label.attrib["Key"]): (label.text or "").strip() for label in labels}
    except (ElementTree.ParseError, KeyError, ValueError, LookupError) as error:
        raise InputError(f"{private(path)} has a damaged label table. Make the file again.") from error


def with_table_names(labels: Segmentation, path: Path) -> Segmentation:
    """A plain label map, with the names from its own table."""
    table = label_table(path)
    # One organ cut out of such a file is saved as 1 and keeps the table, in which 1 is the spleen.
    holds_only_one = [segment.value for segment in labels.segments] == [1]
    is_cut_out = len(table) > 1 and holds_only_one and key_for_name(table.get(1, "")) in (None, "spleen")
    return labels if is_cut_out else labels.named(table)


def organ_files(folder: Path) -> list[Path]:
    """The files of a folder that has one for each structure, named after it. Empty for any other folder."""
    files = sorted(path for path in folder.iterdir() if image_suffix(path) in _NIFTI and not path.name.startswith("."))
    return files if any(key_for_name(image_stem(path)) for path in files) else []


def read_organ_files(files: list[Path], read: Callable[[Path], Segmentation]) -> Segmentation:
    """One file is in memory at a time. An empty file, written for an organ out of view, gives no segment."""
    if len(files) > MAX_LABELS:
        raise InputError(f"{private(files[0].parent)} holds more than {MAX_LABELS} masks. Give a folder with fewer.")
    grid = None
    segments: list[Segment] = []
    for path in files:
        name = image_stem(path)
        try:
            drawn = read(path)
            if len(drawn.segments) > 1:
                raise InputError(f"{private(path)} holds several labels, but each file of a folder is one structure.")
        except InputError:
            if key_for_name(name):
                raise
            continue  # the scan, or a file of all labels, kept beside the organs
        grid = grid or drawn.grid
        if not drawn.grid.matches(grid):
            raise InputError(
                f"{private(path)} lies on another grid than the masks beside it. Give one scan's folder, or one file."
            )
        segments += [replace(segment, name=name, value=len(segments) + 1) for segment in drawn.segments]
    assert grid is not None
    return Segmentation(grid, tuple(segments))
