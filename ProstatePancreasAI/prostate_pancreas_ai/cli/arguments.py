"""What the commands have in common."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from ..core.errors import InputError
from ..core.progress import Progress
from ..models.device import DEVICES

ORGAN_NAMES = ("prostate", "pancreas")
BIAS_METHODS = ("n4", "hadamard")
MASK_FORMATS = ".seg.nrrd with names and colours; a label map (.nii.gz, .nrrd, .mha); or .dcm, a DICOM SEG"
Options = argparse.Namespace


class Answer(NamedTuple):
    data: dict[str, Any]
    lines: list[str]
    problem: str = ""
    """Part of the work failed; the rest is in `data`."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See: {self.prog} --help")

    def add_image(self) -> None:
        self.add_argument(
            "image", metavar="IMAGE", type=Path, help="a NIfTI, NRRD or MetaImage file, or a DICOM folder"
        )
        self.add_argument("--series", metavar="NUMBER", help="which series of a DICOM study to take")

    def add_output(self, metavar: str, description: str, required: bool = True, default: Any = None) -> None:
        self.add_argument(
            "-o", "--output", metavar=metavar, type=Path, help=description, required=required, default=default
        )
        self.add_argument("--overwrite", action="store_true", help="replace existing output")

    def add_download(self) -> None:
        self.add_argument("--download", action="store_true", help="fetch what the model needs from huggingface.co")

    def add_model(self, **settings: Any) -> None:
        self.add_argument("--model", metavar="NAME_OR_FOLDER", help="a model other than the default", **settings)


def command(
    commands: Any,
    name: str,
    description: str,
    handler: Callable[[Options, Progress], Answer],
    long_running: bool = False,
    networks: bool = True,
) -> Parser:
    parser = commands.add_parser(name, help=description, description=description)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    about_device = "default: PPAI_DEVICE, or auto, which uses a GPU if there is one"
    parser.add_argument("--device", choices=DEVICES, help=about_device if networks else argparse.SUPPRESS)
    parser.set_defaults(handler=handler, long_running=long_running)
    return parser


def pick(options: Options, *names: str) -> dict[str, Any]:
    """Options that the Python API takes under the same names."""
    return {name: getattr(options, name) for name in names}
