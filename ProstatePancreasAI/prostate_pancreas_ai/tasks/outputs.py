"""The folder that a classification writes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.files import PathLike, check_output, write_json

RESULT_NAME = "result.json"
RESEARCH_ONLY = "For research only; not a diagnosis."


def check_folder(output: PathLike | None, names: Iterable[str], overwrite: bool, inputs: tuple[Any, ...]) -> None:
    if output is None:
        return
    if Path(output).is_file():
        raise InputError(f"{output} is a file. Give a folder for the results.")
    for name in (RESULT_NAME, *names):
        check_output(Path(output, name), overwrite, inputs)


def finish_folder(folder: Path, summary: dict[str, Any], written: Iterable[str], possible: Iterable[str]) -> None:
    """The summary goes last, and an earlier run's files never stand beside it."""
    for name in set(possible) - set(written):
        (folder / name).unlink(missing_ok=True)
    write_json(folder / RESULT_NAME, {"format_version": 1, **summary})
