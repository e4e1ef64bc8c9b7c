"""Long tasks report through one callback: a fraction from 0 to 1 and what is happening."""

from collections.abc import Callable

Progress = Callable[[float, str], None]


def silent(fraction: float, message: str) -> None:
    pass


def part_of(progress: Progress, start: float, stop: float) -> Progress:
    return lambda fraction, message: progress(start + fraction * (stop - start), message)
