"""Progress on standard error, and plain tables."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..core.advice import sentences
from ..core.progress import Notice, Progress, silent

_LOG_EVERY_SECONDS = 10


def _as_json(fraction: float, message: str) -> None:
    notice = {"notice": True} if isinstance(message, Notice) else {}
    print(json.dumps({"progress": fraction, "message": message, **notice}), file=sys.stderr, flush=True)


def asking_to_download(run: Callable[[bool], Any], agreed: bool) -> Any:
    """`run` is told whether it may download. On a terminal, the user is asked once that is needed."""
    from ..models.hub import DownloadNeeded

    try:
        return run(agreed)
    except DownloadNeeded as needed:
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            raise
        print(f"\r{sentences(str(needed))[0]} Download it now? [y/N] ", end="", file=sys.stderr, flush=True)
        if input().strip().lower() not in ("y", "yes"):
            raise
    return run(True)


@contextmanager
def progress_display(long_running: bool) -> Iterator[Progress]:
    """A bar on a terminal, JSON lines for Slicer, and an occasional line in a long job's log."""
    last = time.monotonic()

    def log(fraction: float, message: str) -> None:
        nonlocal last
        if fraction >= 1 or isinstance(message, Notice) or time.monotonic() - last > _LOG_EVERY_SECONDS:
            last = time.monotonic()
            print(f"{fraction:4.0%} {message}", file=sys.stderr, flush=True)

    if os.environ.get("PPAI_PROGRESS") == "json":
        yield _as_json
    elif not sys.stderr.isatty():
        yield log if long_running else silent
    else:
        from tqdm import tqdm

        with tqdm(total=1.0, leave=False, bar_format="{percentage:3.0f}% |{bar:30}| {remaining} {desc}") as bar:

            def show(fraction: float, message: str) -> None:
                if isinstance(message, Notice):
                    bar.write(message, sys.stderr)
                else:
                    bar.set_description_str(message, refresh=False)
                bar.update(fraction - bar.n)

            yield show


def table(rows: Sequence[Sequence[Any]]) -> list[str]:
    cells = [
        ["-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value) for value in row]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells]
