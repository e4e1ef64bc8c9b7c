"""Which processor the networks run on, and the fall back to the CPU."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from ..core.errors import InputError, PpaiError

DEVICES = {"auto": "Automatic", "cpu": "CPU", "gpu": "GPU"}
CPU = "cpu"
Answer = TypeVar("Answer")
_chosen: ContextVar[str | None] = ContextVar("device", default=None)


def wanted_device() -> str:
    name = (_chosen.get() or os.environ.get("PPAI_DEVICE") or "auto").lower()
    if name not in DEVICES:
        raise InputError(f"There is no device {name!r}. Choose one of {', '.join(DEVICES)}.")
    return name


@contextmanager
def on_device(name: str | None) -> Iterator[None]:
    """Within this block, run on "auto", "cpu" or "gpu". None leaves the choice to PPAI_DEVICE."""
    token = _chosen.set(name)
    try:
        wanted_device()
        yield
    finally:
        _chosen.reset(token)


class Placement:
    """Runs work on a GPU for as long as that succeeds, and from then on on the CPU."""

    def __init__(self, find_gpu: Callable[[], str | None]) -> None:
        wanted = wanted_device()
        self._gpu = None if wanted == CPU else find_gpu()
        self.description = "GPU" if self._gpu else "CPU, because no GPU was found" if wanted == "gpu" else "CPU"

    def run(self, work: Callable[[str], Answer]) -> Answer:
        """`work` is given the runtime's name for the GPU, or CPU."""
        if self._gpu:
            try:
                return work(self._gpu)
            except PpaiError:
                raise
            except Exception:  # drivers and runtimes raise many kinds
                self._gpu = None
                self.description = "CPU, because the GPU failed"
        return work(CPU)


def most_telling(descriptions: list[str]) -> str:
    """Of several models' devices, the one to report: a fall back must not go unsaid."""
    return max(descriptions, key=lambda description: (len(description), description))
