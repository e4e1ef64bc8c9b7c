"""Options that several tasks have."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Union

from ...core.files import PathLike
from ...core.task import Flag

if TYPE_CHECKING:
    from ...imaging.formats.markups import Markups
    from ...imaging.segments import Segmentation
    from ...imaging.volume import Volume

BIAS_METHODS = ("n4", "hadamard")
MASK_FORMATS = (
    ".seg.nrrd with names and colours; a label map (.nii.gz, .nrrd, .mha); .dcm, a DICOM SEG; .rtstruct.dcm; or .stl"
)

# Python may give the thing itself in place of its file.
ImageSource = Union[PathLike, "Volume"]
MaskSource = Union[PathLike, "Segmentation"]
MarkupsSource = Union[PathLike, "Markups"]


def reads(help: str = "", metavar: str | None = None, positional: bool = False) -> Flag:
    """A file or folder that belongs to one case."""
    return Flag(help, metavar, Path, positional=positional, per_case=True)


def writes(help: str, metavar: str, kind: Literal["file", "folder"] = "file", required: bool = False) -> Flag:
    return Flag(help, metavar, Path, writes=kind, required=required, per_case=True)


def switch(help: str) -> Flag:
    return Flag(help, parse=bool)


Image = Annotated[ImageSource, reads("a NIfTI, NRRD or MetaImage file, or a DICOM folder", "IMAGE", positional=True)]
Series = Annotated[str | int | None, Flag("which series of a DICOM study to take", "NUMBER", per_case=True)]
MaskOut = Annotated[PathLike | None, writes(MASK_FORMATS, "OUT", required=True)]
FigureOut = Annotated[PathLike | None, writes("also draw the case: .png, .svg or .pdf", "FILE")]
Model = Annotated[PathLike | None, Flag("a model other than the default", "NAME_OR_FOLDER")]
Download = Annotated[bool, switch("fetch what the model needs from its publisher")]
Overwrite = Annotated[bool, switch("replace existing output")]
OrganOfScans = Annotated[
    str | None, Flag("prostate, pancreas or any structures; by default, prostate for MRI and pancreas for CT", "TARGET")
]
