"""Measures of masks. The package's `measure` names both this folder and the task, so calling the folder runs it."""

import importlib
import inspect
import sys
from types import ModuleType
from typing import Any


def _task() -> Any:
    return importlib.import_module("..tasks.measure", __name__).measure


class _AlsoTheTask(ModuleType):
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return _task()(*arguments, **keywords)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(_task())


sys.modules[__name__].__class__ = _AlsoTheTask
