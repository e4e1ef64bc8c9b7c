"""The folder that a classification writes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..core.files import PathLike, check_output, write_json
from ..core.ownership import check_replaceable, own_folder, remove_ours
from ..migrations.receipts import adopt_results

RESULT_NAME = "result.json"
RESEARCH_ONLY = "For research only; not a diagnosis."
FORMAT_VERSION = 1


def check_folder(output: PathLike | None, names: Iterable[str], overwrite: bool, inputs: tuple[Any, ...] = ()) -> None:
    """Refuse, before the work, a folder where one of `names` could not be written."""
    if output is None:
        return
    paths = [Path(output, name) for name in (RESULT_NAME, *names)]
    with own_folder(output, [source for source in inputs if isinstance(source, str | Path)], lock=False):
        adopt_results(Path(output), paths)
        check_replaceable(*paths)
    for path in paths:
        check_output(path, overwrite)


def finish_folder(folder: Path, summary: dict[str, Any], written: Iterable[str], possible: Iterable[str]) -> None:
    """The summary goes last, and an earlier run's files never stand beside it."""
    with own_folder(folder):
        for name in set(possible) - set(written):
            remove_ours(folder / name)
        write_json(folder / RESULT_NAME, {"format_version": FORMAT_VERSION, **summary})
