"""Keyboard shortcuts. They belong to the main window, so that they can also work in the Segment Editor."""

from collections.abc import Callable, Collection
from typing import Any

import qt
import slicer

from ..scene.editor import isBeingEdited
from ..scene.modules import moduleIsOpen, moduleSelector

_OURS = "ProstatePancreasAI.Undo"
_UNDO = ("Ctrl+Z", "Z")


class Shortcuts:
    def __init__(self, segmentation: Callable[[], Any]) -> None:
        """The keys act on our tab, and in the Segment Editor while that holds `segmentation`."""
        self.tabIsOpen = False
        self.everywhere = False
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
            if self.everywhere or onOurTab or isBeingEdited(self._segmentation()):
                action()

        shortcut = qt.QShortcut(window)
        shortcut.setKey(qt.QKeySequence(keys))
        shortcut.autoRepeat = repeats
        shortcut.connect("activated()", pressed)
        return shortcut


class UndoKeys:
    """Undo on our own tabs, and in a Segment Editor while it is a prompt that is to be taken back.

    Qt ignores a key that has two owners, so the editor's are switched off for that long.
    """

    def __init__(self, undo: Callable[[], None], redo: Callable[[], None], hasPrompts: Callable[[], bool]) -> None:
        self._hasPrompts = hasPrompts
        self._window = slicer.util.mainWindow()
        self._isDisplacing = False
        self._shortcuts: dict[str, Any] = {}
        if self._window:
            self._shortcuts = {"Ctrl+Z": self._add("Ctrl+Z", undo), "Z": self._add("Z", undo)}
            self._shortcuts |= {keys: self._add(keys, redo) for keys in ("Ctrl+Y", "Ctrl+Shift+Z")}
            moduleSelector().connect("moduleSelected(QString)", self.update)

    def _add(self, keys: str, action: Callable[[], None]) -> Any:
        shortcut = qt.QShortcut(self._window)
        shortcut.setKey(qt.QKeySequence(keys))
        shortcut.objectName, shortcut.enabled = _OURS, False
        shortcut.connect("activated()", action)
        return shortcut

    def update(self) -> None:
        inEditor = not moduleIsOpen() and self._hasPrompts()
        for keys, shortcut in self._shortcuts.items():
            shortcut.enabled = (moduleIsOpen() and keys != "Z") or (inEditor and keys in _UNDO)
        self._displace(inEditor)

    def _displace(self, isWanted: bool) -> None:
        """Found anew each time, since the editor deletes its shortcuts whenever it is left."""
        if not (self._window and (isWanted or self._isDisplacing)):
            return
        self._isDisplacing = isWanted
        for other in self._window.findChildren("QShortcut"):
            if other.objectName != _OURS and other.key.toString() in _UNDO:
                other.enabled = not isWanted

    def cleanup(self) -> None:
        self._displace(False)
        for shortcut in self._shortcuts.values():
            shortcut.disconnect("activated()")
            shortcut.setParent(None)
        if self._window:
            moduleSelector().disconnect("moduleSelected(QString)", self.update)
        self._shortcuts, self._window = {}, None
