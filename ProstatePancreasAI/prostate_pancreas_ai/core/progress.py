"""Long tasks report through one callback: a fraction from 0 to 1 and what is happening."""

from collections.abc import Callable

Progress = Callable[[float, str], None]


class Notice(str):
    """A message to be read before the job ends, which the next one must not replace."""


def silent(fraction: float, message: str) -> None:
    pass


def part_of(progress: Progress, start: float, stop: float) -> Progress:
    return lambda fraction, message: progress(start + fraction * (stop - start), message)
