"""Settings of this computer rather than of the scene, shown below every tab."""

from prostate_pancreas_ai.models.device import DEVICES

from ..logic.runtime import Runtime
from .form import PATH_SIGNALS, Form


class ComputerSettings:
    def __init__(self, parent: Form) -> None:
        self._runtime, form = Runtime(), parent.section("This computer")
        self.device = form.choice(
            "Device", "", DEVICES, "Where the models run. If a GPU fails, the CPU finishes, and the result says so."
        )
        self.python = form.path(
            "External Python",
            "",
            "A Python of your own that has this project installed, as for CUDA or Apple silicon.",
            folder=False,
        )
        self.device.currentIndex = max(self.device.findData(self._runtime.device), 0)
        self.python.currentPath = self._runtime.externalPython
        self.device.connect("currentIndexChanged(int)", self._store)
        for signal in PATH_SIGNALS:
            self.python.connect(signal, self._store)

    def _store(self) -> None:
        self._runtime.device, self._runtime.externalPython = self.device.currentData, self.python.currentPath
