"""Review reads its cohort inside Slicer, which lacks the readers of NIfTI-2 and .xlsx. They are plain Python, so the
worker's copies serve, for whatever Slicer's own Python does not have.
"""

import json
import subprocess
import sys
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from prostate_pancreas_ai.core.errors import PpaiError

from .process import childEnvironment
from .runtime import Runtime

_LENT = ("nibabel", "openpyxl", "et_xmlfile", "typing_extensions")


@cache
def _pathsOf(command: tuple[str, ...]) -> list[str]:
    flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    printed = subprocess.run([*command, "--paths"], capture_output=True, env=childEnvironment(), creationflags=flags)
    return json.loads(printed.stdout.splitlines()[-1]) if printed.returncode == 0 else []


class _WorkersPackages:
    def __init__(self) -> None:
        self.command: tuple[str, ...] = ()

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return PathFinder.find_spec(name, _pathsOf(self.command)) if name in _LENT else None


_FINDER = _WorkersPackages()


def lendReaders(runtime: Runtime) -> None:
    """Until `returnReaders`, so that other extensions do not take these packages for installed."""
    try:
        _FINDER.command = tuple(runtime.workerCommand())
    except PpaiError:
        return  # a review without a model needs no runtime
    if _FINDER not in sys.meta_path:
        sys.meta_path.append(_FINDER)


def returnReaders() -> None:
    if _FINDER in sys.meta_path:
        sys.meta_path.remove(_FINDER)
