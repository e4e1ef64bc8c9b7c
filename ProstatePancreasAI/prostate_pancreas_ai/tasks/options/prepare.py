from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from ...core.files import PathLike
from ...core.task import Flag, Options
from .common import BIAS_METHODS, Image, MaskSource, Model, Overwrite, Series, reads, writes


@dataclass(frozen=True)
class CorrectBiasOptions(Options):
    """Correct an MRI's bias field"""

    command = "correct-bias"
    function = "correct_bias"

    image: Image
    output: Annotated[PathLike | None, writes("the corrected image: .nii.gz, .nrrd, .mha", "OUT", required=True)] = None
    _: KW_ONLY
    method: Annotated[
        str | None, Flag("default: hadamard for an axial prostate T2, and n4 for any other MRI", choices=BIAS_METHODS)
    ] = None
    field: Annotated[PathLike | None, writes("also write the field", "FILE")] = None
    uncertainty: Annotated[PathLike | None, writes("hadamard: also write the log field's deviation", "FILE")] = None
    mask: Annotated[MaskSource | None, reads("N4: estimate the field only here")] = None
    model: Model = None
    shrink: Annotated[int | None, Flag("N4: shrink factor (default 4)", parse=int)] = None
    levels: Annotated[int | None, Flag("N4: fitting levels (default 4)", parse=int)] = None
    iterations: Annotated[int | None, Flag("N4: for each level (default 50)", parse=int)] = None
    convergence: Annotated[float | None, Flag("N4: threshold (default 0.001)", parse=float)] = None
    fwhm: Annotated[float | None, Flag("N4: of the field's distribution (default 0.15)", parse=float)] = None
    series: Series = None
    overwrite: Overwrite = False

    @property
    def n4(self) -> dict[str, Any]:
        """Those of N4's parameters that were given."""
        names = ("shrink", "levels", "iterations", "convergence", "fwhm")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    @property
    def implied_methods(self) -> set[str]:
        """The one that was named, and those whose own options were given."""
        is_implied = {"n4": self.mask is not None or self.n4, "hadamard": self.uncertainty or self.model}
        return {method for method, is_used in is_implied.items() if is_used or method == self.method}


@dataclass(frozen=True)
class EnhanceOptions(Options):
    """Preview enhancement steps as a volume"""

    command = "enhance"
    function = "enhance"
    uses_networks = False

    image: Image
    steps: Annotated[
        Sequence[str], Flag("brightness, gamma, stretch, threshold, morphology; or as in gamma=1.5", "STEP", nargs="+")
    ]
    output: Annotated[PathLike | None, writes(".nii.gz, .nrrd or .mha", "OUT", required=True)] = None
    _: KW_ONLY
    series: Series = None
    overwrite: Overwrite = False


@dataclass(frozen=True)
class TissueMapsOptions(Options):
    """Fit six tissue maps to a multi-b, multi-echo series"""

    command = "tissue-maps"
    function = "tissue_maps"

    series: Annotated[
        PathLike, reads("a 4D file, or a folder of the volumes that the table names", "SERIES", positional=True)
    ]
    table: Annotated[PathLike, reads("a CSV with columns b and te, one row for each volume")]
    output: Annotated[PathLike | None, writes("a folder for the maps", "DIR", "folder", required=True)] = None
    _: KW_ONLY
    method: Annotated[
        str | None,
        Flag("default: the autoencoder where it knows the protocol", choices=("autoencoder", "least-squares")),
    ] = None
    mask: Annotated[MaskSource | None, reads("fit only here")] = None
    model: Model = None
    overwrite: Overwrite = False
