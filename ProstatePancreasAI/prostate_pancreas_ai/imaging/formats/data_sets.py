"""The Medical Segmentation Decathlon's scans with several sequences in one 4D file."""

from pathlib import Path

from ...core.errors import InputError, private
from ...core.files import read_json
from ..sequences import sequence_named
from ..volume import Volume
from .image_files import read_frames


def channel_names(scan: Path) -> list[str]:
    """In their order, as the dataset.json above a scan's folder names them."""
    folder = scan.absolute().parent
    described = folder.parent / "dataset.json"
    if not folder.name.startswith("images") or not described.is_file():
        return []
    description = read_json(described)
    names = description.get("modality") or description.get("channel_names")
    if not isinstance(names, dict):
        return []
    return [str(names.get(str(index), "")) for index in range(len(names))]


def read_channel(path: Path, wanted: str | int | None) -> Volume:
    """The channel of this name, or else the T2 or CT."""
    names, frames = channel_names(path), read_frames(path)
    if len(frames) == 1:
        # nnU-Net has the same dataset.json, and a file for each channel.
        return frames[0]
    if wanted is None:
        found = [name for name in names if sequence_named(name) == "T2" or name.upper() == "CT"]
    else:
        found = [name for name in names if name.casefold() == str(wanted).casefold()]
    if len(frames) != len(names) or len(found) != 1:
        raise InputError(
            f"{private(path)} is a 4D series of {len(frames)} volumes, and its dataset.json names "
            f"{', '.join(names)}: not one {wanted or 'T2 or CT'} among as many. Export the volume that you want."
        )
    return frames[names.index(found[0])].noting(f"Of the channels {', '.join(names)}, {found[0]} was taken.")
