"""The settings under which ITK reads and writes for us. They are undone afterwards, since Slicer shares ITK."""

import ctypes
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import SimpleITK as sitk

from .suffixes import image_stem, image_suffix

# Without this ITK refuses NIfTI files whose axes are not exactly at right angles.
_PERMISSIVE = "ITK_NIFTI_SFORM_PERMISSIVE"


@contextmanager
def quiet_itk() -> Iterator[None]:
    shown, was_set = sitk.ProcessObject.GetGlobalWarningDisplay(), _PERMISSIVE in os.environ
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    os.environ.setdefault(_PERMISSIVE, "1")
    try:
        yield
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(shown)
        if not was_set:
            os.environ.pop(_PERMISSIVE, None)


def _ascii_temporary_folder() -> str:
    folder = tempfile.gettempdir()
    if folder.isascii() or not hasattr(ctypes, "windll"):
        return folder
    short = ctypes.create_unicode_buffer(1024)
    ctypes.windll.kernel32.GetShortPathNameW(folder, short, len(short))
    return short.value or folder


@contextmanager
def itk_path(path: Path, writing: bool = False, suffix: str | None = None) -> Iterator[str]:
    """A name under which ITK reads or writes this very file, which may be that of a copy.

    ITK opens only ASCII names on Windows, goes by a suffix in lower case, and reads the voxels of a.nii when it
    is asked for a.nii.gz beside it. `suffix` is for a file whose name belies its content.
    """
    suffix = suffix or image_suffix(path) or path.suffix
    is_foreign = sys.platform == "win32" and not str(path).isascii()
    has_namesake = suffix == ".nii.gz" and not writing and path.with_suffix("").exists()
    if path.name.endswith(suffix) and not is_foreign and not has_namesake:
        yield str(path)
        return
    with tempfile.TemporaryDirectory(dir=_ascii_temporary_folder()) as folder:
        copy = Path(folder, f"image{suffix}")
        if not writing:
            shutil.copyfile(path, copy)
        if suffix in (".mhd", ".nhdr"):
            # The voxels are in a file of their own.
            for other in path.parent.iterdir():
                if other.name.startswith(f"{image_stem(path)}.") and other.name != copy.name:
                    shutil.copyfile(other, Path(folder, other.name))
        yield str(copy)
        if writing:
            shutil.copyfile(copy, path)


def itk_cause(error: RuntimeError) -> str:
    return str(error).strip().splitlines()[-1].rpartition("): ")[2].strip(" .")[:160]
