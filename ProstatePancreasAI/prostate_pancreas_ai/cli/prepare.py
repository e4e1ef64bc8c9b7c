"""ppai correct-bias, ppai enhance and ppai tissue-maps."""

from pathlib import Path
from typing import Any

from ..core.progress import Progress
from ..core.wording import result_lines
from .arguments import BIAS_METHODS, Answer, Options, command, pick

_N4_OPTIONS = {
    "shrink": (int, "shrink factor (default 4)"),
    "levels": (int, "fitting levels (default 4)"),
    "iterations": (int, "for each level (default 50)"),
    "convergence": (float, "threshold (default 0.001)"),
    "fwhm": (float, "of the field's distribution (default 0.15)"),
}


def _answer(options: Options, summary: dict[str, Any]) -> Answer:
    return Answer({"output": str(options.output), **summary}, [*result_lines(summary), f"Wrote {options.output}"])


def _correct_bias(options: Options, progress: Progress) -> Answer:
    from ..tasks.correct_bias import correct_bias

    settings = pick(options, "method", "field", "uncertainty", "mask", "model", "series", "overwrite")
    n4 = {name: value for name, value in pick(options, *_N4_OPTIONS).items() if value is not None}
    return _answer(options, correct_bias(options.image, options.output, progress=progress, **settings, **n4).summary())


def _enhance(options: Options, progress: Progress) -> Answer:
    from ..imaging.enhancement import enhance

    enhance(options.image, options.steps, options.output, **pick(options, "series", "overwrite"))
    return _answer(options, {"steps": options.steps})


def _tissue_maps(options: Options, progress: Progress) -> Answer:
    from ..tasks.tissue_maps import tissue_maps

    settings = pick(options, "method", "mask", "model", "overwrite")
    return _answer(
        options, tissue_maps(options.series, options.table, options.output, progress=progress, **settings).summary()
    )


def register(commands: Any) -> None:
    bias = command(commands, "correct-bias", "Correct an MRI's bias field", _correct_bias)
    bias.add_image()
    bias.add_output("OUT", "the corrected image: .nii.gz, .nrrd, .mha")
    bias.add_argument(
        "--method",
        choices=BIAS_METHODS,
        default="n4",
        help="n4 suits any MRI (default); hadamard is for axial prostate MRI",
    )
    bias.add_argument("--field", type=Path, help="also write the field")
    bias.add_argument("--uncertainty", metavar="FILE", type=Path, help="hadamard: also write the log field's deviation")
    bias.add_argument("--mask", type=Path, help="N4: estimate the field only here")
    bias.add_model()
    for name, (kind, description) in _N4_OPTIONS.items():
        bias.add_argument(f"--{name}", type=kind, help=f"N4: {description}")

    enhance = command(commands, "enhance", "Preview enhancement steps as a volume", _enhance, networks=False)
    enhance.add_image()
    enhance.add_output("OUT", ".nii.gz, .nrrd or .mha")
    enhance.add_argument(
        "--steps",
        nargs="+",
        required=True,
        metavar="STEP",
        help="brightness, gamma, stretch, threshold, morphology; or as in gamma=1.5",
    )

    maps = command(commands, "tissue-maps", "Fit six tissue maps to a multi-b, multi-echo series", _tissue_maps)
    maps.add_argument(
        "series", metavar="SERIES", type=Path, help="a 4D file, or a folder of the volumes that the table names"
    )
    maps.add_argument("--table", type=Path, required=True, help="a CSV with columns b and te, one row for each volume")
    maps.add_output("DIR", "a folder for the maps")
    maps.add_argument(
        "--method",
        choices=("autoencoder", "least-squares"),
        help="default: the autoencoder where it knows the protocol",
    )
    maps.add_argument("--mask", type=Path, help="fit only here")
    maps.add_model()
