"""The settings under which ITK reads and writes for us. They are undone afterwards, since Slicer shares ITK."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import SimpleITK as sitk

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


def itk_cause(error: RuntimeError) -> str:
    return str(error).strip().splitlines()[-1].rpartition("): ")[2].strip(" .")[:160]
