"""The folder that a classification writes."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.files import PathLike, check_output, read_versioned, write_json
from ..core.ownership import adopt_unless_newer, check_replaceable, has_receipts, own_folder, remove_ours

RESULT_NAME = "result.json"
RESEARCH_ONLY = "For research only; not a diagnosis."
FORMAT_VERSION = 1


def check_folder(output: PathLike | None, names: Iterable[str], overwrite: bool, inputs: tuple[Any, ...] = ()) -> None:
    """Refuse, before the work, a folder where one of `names` could not be written."""
    if output is None:
        return
    summary = Path(output, RESULT_NAME)
    paths = [summary, *(Path(output, name) for name in names)]
    with own_folder(output, [one for one in inputs if isinstance(one, str | Path)], lock=False):
        if not has_receipts(Path(output)):
            # Up to 0.2.0, the only sign of our run is its summary, which was written last.
            with suppress(InputError):
                read_versioned(summary, FORMAT_VERSION)
                adopt_unless_newer(summary, *paths)
        check_replaceable(*paths)
    for path in paths:
        check_output(path, overwrite)


def finish_folder(folder: Path, summary: dict[str, Any], written: Iterable[str], possible: Iterable[str]) -> None:
    """The summary goes last, and an earlier run's files never stand beside it."""
    with own_folder(folder):
        for name in set(possible) - set(written):
            remove_ours(folder / name)
        write_json(folder / RESULT_NAME, {"format_version": FORMAT_VERSION, **summary})
