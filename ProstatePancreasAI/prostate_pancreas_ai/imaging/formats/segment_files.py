"""Masks on disk: plain label maps, and Slicer's .seg.nrrd with names, colours, terminology and overlap."""

from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path

import numpy as np

from ...anatomy.legend import Legend
from ...anatomy.legend_files import legend_beside
from ...anatomy.legend_option import LegendSource, read_legend
from ...anatomy.structures import plain_name
from ...core.errors import InputError, private
from ...core.files import PathLike
from ..alignment import on_lattice
from ..decisions import only_kept
from ..segments import EMPTY_BOX, MAX_LABELS, Mask, Segment, Segmentation
from ..volume import Grid, Volume, bounding_box
from .image_files import read_image_file, write_image_file
from .mitk import LABEL_GROUPS, read_label_groups
from .suffixes import image_suffix, is_study
from .totalsegmentator import organ_files, read_organ_files, with_table_names


def segmentation_of_labels(volume: Volume, name: str) -> Segmentation:
    filled = bounding_box(volume.array) or EMPTY_BOX
    labels = volume.array[filled]
    values = np.unique(labels[labels != 0])
    if not np.isfinite(values).all():
        raise InputError(f"{name} holds NaN or infinite values, so it is not a mask. Set them to 0.")
    if values.size and np.abs(values - np.round(values)).max() > 1e-3:
        raise InputError(f"{name} holds fractions, like a probability map. Threshold it to make a mask.")
    if labels.dtype.kind == "f":
        labels = np.round(labels)
        values = np.unique(labels[labels != 0])
    if len(values) > MAX_LABELS or (values < 0).any():
        raise InputError(
            f"{name} looks like an image, not a mask: it has negative values or more than {MAX_LABELS} different ones."
        )
    segments = tuple(Segment("", Mask.of(labels == value, filled), int(value)) for value in values)
    return Segmentation(volume.grid, segments, volume.notes)


def _unscaled(volume: Volume, header: dict[str, str]) -> Volume:
    """nibabel saves floats under an integer header with a slope, so a label comes back within half a step."""
    step = abs(float(header.get("scl_slope", 1)))
    if volume.array.dtype.kind != "f" or not 0 < step < 0.9:
        return volume
    rounded = volume.array.round()
    return volume.with_array(rounded) if np.abs(volume.array - rounded).max() <= 0.51 * step else volume


def _plain_labels(volume: Volume, header: dict[str, str], path: Path) -> Segmentation:
    return segmentation_of_labels(_unscaled(volume, header), private(path))


def _read_segment(header: dict[str, str], prefix: str, layers: np.ndarray, index: int) -> Segment:
    tags = dict(tag.split(":", 1) for tag in header.get(prefix + "Tags", "").split("|") if ":" in tag)
    value = int(header.get(prefix + "LabelValue", 1))
    layer = layers[..., int(header.get(prefix + "Layer", index))]
    red, green, blue = map(float, header.get(prefix + "Color", "0.5 0.5 0.5").split())
    terminology = tags.pop("TerminologyEntry", "")
    name = header.get(prefix + "Name", "")
    # A segment made from a label map is named after its value, and stored under another.
    meant = int(name) if name.isdecimal() else value
    return Segment(
        "" if name.isdecimal() else name, Mask.of(layer == value), meant, terminology, (red, green, blue), tags
    )


def _read_segments(volume: Volume, header: dict[str, str], path: Path) -> Segmentation:
    prefixes = takewhile(lambda prefix: prefix + "ID" in header, (f"Segment{index}_" for index in count()))
    layers = volume.array if volume.array.ndim == 4 else volume.array[..., None]
    try:
        segments = [_read_segment(header, prefix, layers, index) for index, prefix in enumerate(prefixes)]
    except (ValueError, IndexError) as error:
        raise InputError(
            f"{private(path)} has a damaged segment description ({private(error, 'a bad value')}). "
            "Save it again from Slicer."
        ) from error
    if len({segment.value for segment in segments}) < len(segments):
        # Each layer counts from 1.
        segments = [
            replace(segment, value=value) if segment.name else segment for value, segment in enumerate(segments, 1)
        ]
    return only_kept(Segmentation(Grid(layers.shape[:3], volume.affine), tuple(segments)))


def _read_file(path: Path, like: Grid | None) -> Segmentation:
    if path.is_dir() and (files := organ_files(path)):
        return read_organ_files(files, lambda file: _plain_labels(*read_image_file(file), file))
    if is_study(path):
        from ..dicom.masks import read_dicom_mask  # pydicom is slow to import

        return read_dicom_mask(path, like)
    volume, header = read_image_file(path, layers=True)
    if "Segment0_ID" in header:
        return _read_segments(volume, header, path)
    if LABEL_GROUPS in header:
        return read_label_groups(volume, header, path)
    return with_table_names(_plain_labels(volume, header, path), path)


def read_segmentation(
    source: PathLike | Segmentation, like: Grid | None = None, labels: LegendSource | None = None
) -> Segmentation:
    """Its values are named by `labels`, by the file itself, or by a dataset.json beside it, in that order.

    An RTSTRUCT has no voxels of its own; it gets those of `like`, where that has the same planes.
    """
    drawn = source if isinstance(source, Segmentation) else _read_file(Path(source), like)
    if labels is not None:
        legend = labels if isinstance(labels, Legend) else replace(read_legend(labels), replaces="any names")
        return drawn.with_legend(legend)
    if isinstance(source, Segmentation) or not all(segment.is_unnamed for segment in drawn.segments):
        return drawn
    beside = legend_beside(Path(source))
    return drawn.with_legend(beside) if beside else drawn


def read_onto(source: PathLike | Segmentation, grid: Grid) -> Segmentation:
    return on_lattice(read_segmentation(source, grid), grid)


def write_segmentation(segmentation: Segmentation, path: Path) -> None:
    """A name ending in .seg.nrrd keeps everything; any other gives a plain label map."""
    grid = segmentation.grid
    if image_suffix(path) != ".seg.nrrd":
        write_image_file(Volume(segmentation.label_map(), grid.affine), path)
        return
    header = {
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    layers = [np.zeros(grid.shape, np.min_scalar_type(len(segmentation.segments)))]
    identifiers: set[str] = set()
    for index, segment in enumerate(segmentation.segments):
        box = segment.mask.box
        voxels = segment.mask.voxels
        layer = next((at for at, labels in enumerate(layers) if not labels[box][voxels].any()), len(layers))
        if layer == len(layers):
            layers.append(np.zeros_like(layers[0]))
        layers[layer][box][voxels] = index + 1
        identifier = segment.key or plain_name(segment.label) or "segment"
        while identifier in identifiers:
            identifier += f"_{index + 1}"
        identifiers.add(identifier)
        tags = {**segment.tags, "TerminologyEntry": segment.terminology}
        fields = {
            "ID": identifier,
            "Name": segment.label,
            "NameAutoGenerated": "0",
            "Color": " ".join(map(str, segment.color or (0.5, 0.68, 0.5))),
            "ColorAutoGenerated": "0",
            "LabelValue": str(index + 1),
            "Layer": str(layer),
            "Extent": " ".join(f"{part.start} {part.stop - 1}" for part in box[::-1]),
            "Tags": "".join(f"{name}:{value.replace('|', '/')}|" for name, value in tags.items() if value),
        }
        header |= {f"Segment{index}_{name}": value for name, value in fields.items()}
    write_image_file(Volume(layers[0] if len(layers) == 1 else np.stack(layers, -1), grid.affine), path, header)
