"""What a file's name says about its format."""

from pathlib import Path

from ...core.errors import InputError, private

ITK_READERS = {
    ".nii.gz": "NiftiImageIO",
    ".nii": "NiftiImageIO",
    ".seg.nrrd": "NrrdImageIO",
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}
RTSTRUCT = ".rtstruct.dcm"
NOT_DICOM = "Save it as .seg.nrrd instead."
WAYS_MADE = ("automatic", "semi-automatic", "manual")
_SINGLE_FILE_SUFFIXES = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".mha")


def image_suffix(path: Path) -> str | None:
    return next((suffix for suffix in ITK_READERS if path.name.lower().endswith(suffix)), None)


def image_stem(path: Path) -> str:
    suffix = image_suffix(path) or (path.suffix if is_dicom_name(path) or is_zip_name(path) else "")
    suffix = RTSTRUCT if path.name.lower().endswith(RTSTRUCT) else suffix
    return path.name[: len(path.name) - len(suffix)]


def is_label_map(path: Path) -> bool:
    return image_suffix(path) not in (None, ".seg.nrrd")


def is_zip_name(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def is_study(path: Path) -> bool:
    """Whether a scan at this path is read as DICOM: a folder, a zip, or a file in none of the other formats."""
    return path.is_dir() or (path.is_file() and not image_suffix(path))


def is_dicom_name(path: Path) -> bool:
    return path.suffix.lower() == ".dcm"


def is_rtstruct_name(path: Path) -> bool:
    """For an output. Any other .dcm is a SEG."""
    return path.name.lower().endswith(("rtstruct.dcm", "rtss.dcm"))


def is_stl_name(path: Path) -> bool:
    return path.suffix.lower() == ".stl"


def is_mask_name(path: Path) -> bool:
    return bool(image_suffix(path)) or is_dicom_name(path)


def check_image_output(path: Path, also: tuple[str, ...] = ()) -> None:
    if not path.name.lower().endswith(_SINGLE_FILE_SUFFIXES):
        raise InputError(
            f"Cannot write {private(path.name)}: end the name in one of {', '.join(_SINGLE_FILE_SUFFIXES + also)}."
        )
