from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from ...anatomy.legend_option import GivenLabels
from ...anatomy.structures import plain_name
from ...core.columns import CHANNEL
from ...core.files import PathLike
from ...core.task import Flag, Options
from .common import (
    BIAS_METHODS,
    Download,
    FigureOut,
    Image,
    ImageSource,
    MarkupsSource,
    MaskOut,
    MaskSource,
    Model,
    Overwrite,
    Series,
    reads,
    switch,
    writes,
)

FurtherImage = Annotated[ImageSource | None, reads("for a model of your own that was trained with it")]


@dataclass(frozen=True)
class SegmentOptions(Options):
    """Segment the prostate on T2 MRI, the pancreas on CT, or what another model draws"""

    command = "segment"
    function = "segment"

    organ: Annotated[
        str,
        Flag(
            "prostate, pancreas, or what --model draws: its organ, or some of its labels, as in liver,spleen",
            "TARGET",
            positional=True,
        ),
    ]
    image: Image
    output: MaskOut = None
    _: KW_ONLY
    model: Model = None
    roi: Annotated[MarkupsSource | None, reads("search only inside this Markups ROI", "BOX.mrk.json")] = None
    mask: Annotated[MaskSource | None, reads("pancreas: your own mask, to add a tumor or neighbours to")] = None
    labels: Annotated[GivenLabels, Flag("what the values of --mask mean", "LEGEND", repeated=True, per_case=True)] = (
        None
    )
    threshold: Annotated[
        float | None, Flag("the probability at the organ's edge; lower gives larger masks", parse=float)
    ] = None
    candidate: Annotated[bool, switch("pancreas: you know that there is a tumor; outline the likeliest one")] = False
    tumor_at: Annotated[
        MarkupsSource | None, reads("pancreas: outline the tumor at this Markups point", "POINT.mrk.json")
    ] = None
    neighbours: Annotated[bool, switch("pancreas: also draw the vessels and organs around it")] = False
    anyway: Annotated[bool, switch("pancreas: give a draft, marked as doubtful, of a scan that is declined")] = False
    correct_bias: Annotated[
        str | None, Flag("correct an MRI first (default hadamard)", choices=BIAS_METHODS, bare="hadamard")
    ] = None
    uncertainty: Annotated[PathLike | None, writes("also write how unsure the model is, from 0 to 1", "FILE")] = None
    figure: FigureOut = None
    adc: FurtherImage = None
    high_b: FurtherImage = None
    channels: Annotated[
        Mapping[str, ImageSource] | Sequence[str],
        Flag("a further scan that your own model takes", "NAME=FILE", name="--channel", repeated=True, per_case=True),
    ] = ()
    download: Download = False
    series: Series = None
    overwrite: Overwrite = False

    @property
    def further_scans(self) -> dict[str, ImageSource | None]:
        """By the names that they have among a model's inputs."""
        given = self.channels
        pairs = given.items() if isinstance(given, Mapping) else (text.partition("=")[::2] for text in given)
        channels = {CHANNEL + plain_name(name).removeprefix(CHANNEL): source or None for name, source in pairs}
        return {"adc": self.adc, "high_b": self.high_b, **channels}

    @property
    def wants_tumor(self) -> bool:
        return self.candidate or self.tumor_at is not None
