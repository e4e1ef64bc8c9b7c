from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from ...anatomy.legend_option import Labels
from ...core.files import PathLike
from ...core.hybrid_names import TISSUE_MAPS
from ...core.task import Flag, Options
from .common import (
    Download,
    FigureOut,
    Image,
    ImageSource,
    MarkupsSource,
    MaskSource,
    Model,
    Overwrite,
    Series,
    reads,
    switch,
    writes,
)

if TYPE_CHECKING:
    from ...imaging.volume import Volume

_ABOUT_MAPS = f"for HBR-Net-18, images named {', '.join(TISSUE_MAPS)}; in 0 to 1, 1e-3 mm2/s and ms"
OneSequence = Annotated[ImageSource | None, reads("a file or a series' folder, instead of the study's")]


@dataclass(frozen=True)
class ClassifyProstateOptions(Options):
    """Find, outline and score lesions, or score marked findings"""

    command = "classify prostate"
    function = "classify_prostate"

    study: Annotated[
        PathLike | None, reads("a DICOM study with T2, ADC and high b", "STUDY_FOLDER", positional=True)
    ] = None
    output: Annotated[PathLike | None, writes("a folder for the maps and tables", "DIR", "folder", required=True)] = (
        None
    )
    _: KW_ONLY
    t2: OneSequence = None
    adc: OneSequence = None
    high_b: OneSequence = None
    maps: Annotated[PathLike | dict[str, "Volume"] | None, reads(_ABOUT_MAPS, "DIR")] = None
    findings: Annotated[
        MarkupsSource | MaskSource | None, reads("points, or a mask of segments, to score", "MARKUPS.mrk.json")
    ] = None
    mask: Annotated[MaskSource | None, reads("your own gland mask, instead of the AI's")] = None
    labels: Labels = None
    model: Annotated[
        PathLike | Sequence[PathLike] | None,
        Flag("repeat it, or give all, to see models side by side", "NAME", repeated=True),
    ] = None
    psa: Annotated[float | None, Flag("in ng/ml, for the PSA density", parse=float, per_case=True)] = None
    whole_outlines: Annotated[bool, switch("outline every lesion to its edge, even beyond 3 ml in all")] = False
    features: Annotated[bool, switch("also write features.csv")] = False
    figure: FigureOut = None
    download: Download = False
    series: Annotated[str | int | None, Flag("which T2 of the study to take", "NUMBER", per_case=True)] = None
    overwrite: Overwrite = False


@dataclass(frozen=True)
class ClassifyPancreasOptions(Options):
    """Score each slice of the pancreas on CT, and the scan"""

    command = "classify pancreas"
    function = "classify_pancreas"

    image: Image
    output: Annotated[
        PathLike | None, writes("a folder for the maps, the plot and the table", "DIR", "folder", required=True)
    ] = None
    _: KW_ONLY
    mask: Annotated[MaskSource | None, reads("your own pancreas mask, instead of the AI's")] = None
    labels: Labels = None
    model: Model = None
    steps: Annotated[bool, switch("also write each preprocessing step as a volume")] = False
    series: Series = None
    overwrite: Overwrite = False
