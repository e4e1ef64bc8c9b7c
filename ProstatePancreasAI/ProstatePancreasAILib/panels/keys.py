"""Keyboard shortcuts. They belong to the main window, so that they can also work in the Segment Editor."""

from collections.abc import Callable, Collection
from typing import Any

import qt
import slicer

from ..scene.case import moduleIsOpen
from ..scene.editor import isBeingEdited


class Shortcuts:
    def __init__(self, segmentation: Callable[[], Any]) -> None:
        """The keys act on our tab, and in the Segment Editor while that holds `segmentation`."""
        self.tabIsOpen = False
        self._segmentation = segmentation
        self._shortcuts: list[Any] = []

    def set(self, actions: dict[str, Callable[[], Any]], repeating: Collection[str] = ()) -> None:
        """A held key acts again only if it is one of `repeating`, or slips through Qt's filter."""
        for shortcut in self._shortcuts:
            shortcut.disconnect("activated()")
            shortcut.setParent(None)
        window = slicer.util.mainWindow()
        self._shortcuts = [self._add(window, keys, actions[keys], keys in repeating) for keys in actions if window]

    def _add(self, window: Any, keys: str, action: Callable[[], Any], repeats: bool) -> Any:
        def pressed() -> None:
            onOurTab = self.tabIsOpen and moduleIsOpen()
            if onOurTab or isBeingEdited(self._segmentation()):
                action()

        shortcut = qt.QShortcut(window)
        shortcut.setKey(qt.QKeySequence(keys))
        shortcut.autoRepeat = repeats
        shortcut.connect("activated()", pressed)
        return shortcut
