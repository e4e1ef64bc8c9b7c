"""Which of Slicer's modules is open."""

from functools import cache
from typing import Any

import slicer


@cache
def moduleSelector() -> Any:
    """Slicer searches all its windows each time, which is too slow for a moving mouse."""
    return slicer.util.moduleSelector()


def moduleIsOpen(name: str = "ProstatePancreasAI") -> bool:
    try:
        return moduleSelector().selectedModule == name
    except RuntimeError:  # there is no main window
        return False
