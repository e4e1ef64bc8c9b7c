"""Assist's controls inside a Segment Editor, whose volume, segment, masking and undo it then uses."""

import qt

from .assist import AssistPanel
from .assist_controls import AssistOptions, PromptButtons, SpreadButtons, StatusLine
from .form import Form, scrollTo

_LAID_OUT_MS = 100
_STATUS_PIXELS = 55


class EffectControls:
    def __init__(self, assist: AssistPanel) -> None:
        self.assist = assist
        self.widget = qt.QWidget()
        form = Form(self.widget, assist.settings, assist.guard)
        form.layout.setContentsMargins(0, 0, 0, 0)
        # The editor's own controls leave little room on a laptop, so what is used most comes first.
        self.buttons = PromptButtons(form, assist)
        self.spreading = SpreadButtons(form, assist)
        self.status = StatusLine(form, assist)
        self.options = AssistOptions(form, assist)
        self._timer = qt.QTimer()
        self._timer.interval = _LAID_OUT_MS
        self._timer.connect("timeout()", self._scroll)

    def comeIntoView(self) -> None:
        """Once the editor has made room for them."""
        self._timer.start()

    def _scroll(self) -> None:
        self._timer.stop()
        scrollTo(self.spreading.spreadButton, _STATUS_PIXELS)
