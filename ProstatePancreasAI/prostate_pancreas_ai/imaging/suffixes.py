"""What a file's name says about its format."""

from pathlib import Path

from ..errors import InputError

ITK_READERS = {
    ".nii.gz": "NiftiImageIO",
    ".nii": "NiftiImageIO",
    ".seg.nrrd": "NrrdImageIO",
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}
_SINGLE_FILE_SUFFIXES = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".mha")


def image_suffix(path: Path) -> str | None:
    return next((suffix for suffix in ITK_READERS if path.name.lower().endswith(suffix)), None)


def image_stem(path: Path) -> str:
    return path.name[: len(path.name) - len(image_suffix(path) or "")]


def check_image_output(path: Path) -> None:
    if not path.name.endswith(_SINGLE_FILE_SUFFIXES):
        raise InputError(f"Cannot write {path.name}: end the name in one of {', '.join(_SINGLE_FILE_SUFFIXES)}.")
