"""The packages that the engine needs, kept in a private folder so that Slicer's own never change."""

import hashlib
import os
import platform
import shutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import qt
import slicer

from prostate_pancreas_ai.core.errors import InputError, PpaiError
from prostate_pancreas_ai.core.task import Options
from prostate_pancreas_ai.measure.radiomics import RADIOMICS_LIBRARY
from prostate_pancreas_ai.pipelines.registry import extra_for

from . import workers
from .install import install
from .job import Job, Result, errorFrom, workFolder
from .process import lastJsonLine
from .workers import WARM, Request

BASE_PACKAGES = (
    "numpy>=1.26",
    "scipy>=1.13",
    "SimpleITK>=2.4",
    "pydicom>=3",
    "highdicom>=0.28",
    "onnxruntime>=1.21",
    "onnx>=1.17",
    "surface-distance>=0.1",
    "jinja2>=3.1",
    "tqdm>=4.66",
    "loky>=3.4",
    "pillow>=10.1",
    "filelock>=3.13",
    "matplotlib>=3.8",
    "scikit-image>=0.24",
    "nibabel>=5.2",
    "charset-normalizer>=3.3",
    "openpyxl>=3.1",
    "XlsxWriter>=3.2.2",
    "safetensors>=0.4",
    "huggingface_hub>=1.2",
)
EXTRA_PACKAGES = {
    "torch": (
        "torch>=2.11",
        "monai>=1.4",
        "transformers>=5",
        "scikit-learn>=1.5",
        "imbalanced-learn",
        "skl2onnx",
    ),
    "nnunet": ("torch>=2.11", "nnunetv2>=2.5"),
    "radiomics": ("numpy>=2.1.1", "scipy>=1.14.1"),
}
EXTERNAL_PYTHON_SETTING, DEVICE_SETTING = "ProstatePancreasAI/ExternalPython", "ProstatePancreasAI/Device"
_WORKER = Path(__file__).resolve().parents[1] / "worker.py"
# PyPI's torch for Windows has no CUDA. Without the exact build, pip would take PyPI's once that is the newer.
_CUDA_TORCH = ("--extra-index-url", "https://download.pytorch.org/whl/cu130", "torch==2.11.0+cu130")


class Runtime:
    def __init__(
        self, packages: tuple[str, ...] = BASE_PACKAGES, size: str = "about 240 MB", alone: tuple[str, ...] = ()
    ) -> None:
        """The packages in `alone` come without their dependencies."""
        self.packages, self._size, self._alone = packages, size, alone

    @property
    def externalPython(self) -> str:
        """A Python of the user's own that has the packages already. Nothing is ever installed into it."""
        return str(qt.QSettings().value(EXTERNAL_PYTHON_SETTING) or "")

    @externalPython.setter
    def externalPython(self, path: str) -> None:
        qt.QSettings().setValue(EXTERNAL_PYTHON_SETTING, path)

    @property
    def device(self) -> str:
        """auto, cpu or gpu."""
        return str(qt.QSettings().value(DEVICE_SETTING) or "auto")

    @device.setter
    def device(self, name: str) -> None:
        qt.QSettings().setValue(DEVICE_SETTING, name)

    @property
    def folder(self) -> Path:
        """One for each interpreter and package list, because pip cannot update such a folder in place."""
        digest = hashlib.sha256(repr(self.packages + self._alone).encode()).hexdigest()[:8]
        name = f"{sys.implementation.cache_tag}-{platform.machine()}-{digest}"
        home = Path(slicer.app.slicerUserSettingsFilePath).absolute().parent
        if platform.system() == "Windows":
            # Slicer's settings are in the roaming profile, which is copied at each login.
            home = Path(os.environ["LOCALAPPDATA"])
        return home / "ProstatePancreasAI" / name

    @property
    def _hasTorch(self) -> bool:
        return any(package.startswith("torch") for package in self.packages)

    @property
    def _usesCudaIndex(self) -> bool:
        return self._hasTorch and platform.system() == "Windows" and shutil.which("nvidia-smi") is not None

    def isInstalled(self) -> bool:
        return bool(self.externalPython) or self.folder.is_dir()

    def checkInstallable(self) -> None:
        if self._hasTorch and platform.system() == "Darwin" and platform.machine() == "x86_64":
            raise InputError(
                "This needs torch, which cannot be installed into Slicer for macOS. Install this project with its "
                "torch extra into a Python of your own, and choose that as External Python under This computer."
            )

    def consentText(self) -> str:
        size = "about 3 GB, with CUDA from pytorch.org" if self._usesCudaIndex else self._size
        return (
            f"This needs Python packages that pip will download ({size}) into\n{self.folder}\n\n"
            "Slicer's own packages are not changed, and no scan leaves this computer. Install them now?"
        )

    def install(self) -> Job:
        self.checkInstallable()
        rounds = [[*(_CUDA_TORCH if self._usesCudaIndex else ()), *self.packages]]
        rounds += [["--no-deps", *self._alone]] if self._alone else []
        return install(_slicerPython(), rounds, self.folder)

    def workerCommand(self) -> list[str]:
        if not self.isInstalled():
            raise PpaiError("The runtime is not installed. Use the panel once, or call logic.runtime.install().wait().")
        if not self.externalPython:
            return [_slicerPython(), str(_WORKER), str(self.folder)]
        if not shutil.which(self.externalPython):
            raise InputError(
                f"The external Python {self.externalPython} is not a program. Correct or clear that setting."
            )
        # Slicer runs under Rosetta on Apple silicon, and a universal Python would follow it there.
        onAppleSilicon = platform.system() == "Darwin" and "ARM64" in platform.version()
        native = ["/usr/bin/arch", "-arm64", "-x86_64"] if onAppleSilicon else []
        return [*native, self.externalPython, str(_WORKER), ""]

    def words(self, arguments: Iterable[str]) -> list[str]:
        return [*arguments, f"--device={self.device}", "--json"]

    def start(
        self,
        options: Callable[[Path], Options],
        finish: Callable[[dict[str, Any], Path], Any] = lambda summary, _: Result(None, summary),
        inputs: Iterable[Any] = (),
        keepWarm: bool = True,
    ) -> Job:
        """Run the task whose options are made for a scratch folder, and hand its answer to `finish`."""
        command, scratch = self.workerCommand(), workFolder()
        try:
            words = self.words(options(Path(scratch.name)).words())
            worker = WARM.take(command)
        except BaseException:
            scratch.cleanup()
            raise

        def read(answer: dict[str, Any]) -> Any:
            summary = lastJsonLine(answer["printed"]) or {"error": "The worker was interrupted.", "exit_code": 1}
            if "error" in summary:
                raise errorFrom(summary)
            return finish(summary, Path(scratch.name))

        def release() -> None:
            scratch.cleanup()
            if keepWarm:
                WARM.keep(worker)
            else:
                worker.stop()

        return Request(worker, {"words": words, "idle_seconds": workers.IDLE_SECONDS}, read, inputs, release)


def runtimeWith(extra: str) -> Runtime:
    packages = (*BASE_PACKAGES, *EXTRA_PACKAGES[extra])
    if extra == "radiomics":
        return Runtime(packages, alone=(RADIOMICS_LIBRARY,))
    return Runtime(packages, "about 500 MB; several GB on Linux")


def runtimeFor(model: str, base: Runtime) -> Runtime:
    """`base`, unless the model needs more."""
    return runtimeWith(extra) if model and (extra := extra_for(model)) else base


def _slicerPython() -> str:
    python = shutil.which("PythonSlicer")
    if python is None:
        raise PpaiError("PythonSlicer was not found on the PATH. Start Slicer through its launcher.")
    return python
