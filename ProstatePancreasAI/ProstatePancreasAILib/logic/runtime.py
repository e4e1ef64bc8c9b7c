"""The packages that the engine needs, kept in a private folder so that Slicer's own never change."""

import hashlib
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import qt
import slicer

from prostate_pancreas_ai.core.errors import InputError, PpaiError
from prostate_pancreas_ai.models.catalogue import extra_for

from .job import Job, Result, answerOf
from .process import ChildProcess

BASE_PACKAGES = (
    "numpy>=1.26",
    "scipy>=1.13",
    "SimpleITK>=2.4",
    "pydicom>=2.4",
    "highdicom>=0.22",
    "onnxruntime>=1.19",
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
)
EXTRA_PACKAGES = {
    "torch": (
        "torch>=2.6",
        "monai>=1.4",
        "onnx>=1.17",
        "safetensors",
        "huggingface_hub>=1.2",
        "transformers>=5",
        "scikit-learn>=1.5",
        "imbalanced-learn",
        "skl2onnx",
    ),
    "nnunet": ("torch>=2.6", "nnunetv2>=2.5"),
}
EXTERNAL_PYTHON_SETTING, DEVICE_SETTING = "ProstatePancreasAI/ExternalPython", "ProstatePancreasAI/Device"
_WORKER = Path(__file__).resolve().parents[1] / "worker.py"
_NETWORK_SIGNS = ("NewConnectionError", "ConnectTimeout", "ProxyError", "SSLError", "Connection refused")


class Runtime:
    def __init__(self, packages: tuple[str, ...] = BASE_PACKAGES, size: str = "about 160 MB") -> None:
        self.packages, self._size = packages, size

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
        digest = hashlib.sha256(repr(self.packages).encode()).hexdigest()[:8]
        name = f"{sys.implementation.cache_tag}-{platform.machine()}-{digest}"
        return Path(slicer.app.slicerUserSettingsFilePath).absolute().parent / "ProstatePancreasAI" / name

    def isInstalled(self) -> bool:
        return bool(self.externalPython) or self.folder.is_dir()

    def consentText(self) -> str:
        return (
            f"This needs Python packages that pip will download ({self._size}) into\n{self.folder}\n\n"
            "Slicer's own packages are not changed, and no scan leaves this computer. Install them now?"
        )

    def install(self) -> Job:
        """The folder appears only when pip has succeeded, so an interrupted install can simply be repeated."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        prefix = f"{self.folder.name}-unfinished-"
        for abandoned in self.folder.parent.glob(f"{prefix}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        staging = tempfile.TemporaryDirectory(prefix=prefix, dir=self.folder.parent, ignore_cleanup_errors=True)

        def prepare(folder: Path) -> list[str]:
            options = ["--prefer-binary", "--no-input", "--disable-pip-version-check", "--retries", "2"]
            return [
                _slicerPython(),
                "-m",
                "pip",
                "install",
                *options,
                "--target",
                str(folder / "packages"),
                *self.packages,
            ]

        def finish(process: ChildProcess, folder: Path) -> None:
            if process.exitCode():
                raise PpaiError(
                    f"The packages were not installed: {_pipCause(process.log())} Slicer is unchanged; try again."
                )
            if not self.folder.exists():
                (folder / "packages").rename(self.folder)

        return Job(prepare, finish, message="Installing packages", folder=staging)

    def command(self, arguments: Iterable[Any]) -> list[str]:
        if not self.isInstalled():
            raise PpaiError("The runtime is not installed. Use the panel once, or call logic.runtime.install().wait().")
        if self.externalPython and not shutil.which(self.externalPython):
            raise InputError(
                f"The external Python {self.externalPython} is not a program. Correct or clear that setting."
            )
        python, packages = (self.externalPython, "") if self.externalPython else (_slicerPython(), str(self.folder))
        return [python, str(_WORKER), packages, *map(str, arguments), f"--device={self.device}", "--json"]

    def start(
        self,
        arguments: Callable[[Path], list[Any]],
        finish: Callable[[dict[str, Any], Path], Any] = lambda summary, _: Result(None, summary),
        inputs: Iterable[Any] = (),
    ) -> Job:
        """Run `ppai` with the arguments made for a scratch folder, and hand its answer to `finish`."""
        return Job(
            lambda folder: self.command(arguments(folder)),
            lambda process, folder: finish(answerOf(process), folder),
            inputs,
        )


def runtimeWith(extra: str) -> Runtime:
    return Runtime((*BASE_PACKAGES, *EXTRA_PACKAGES[extra]), "about 500 MB; several GB on Linux")


def runtimeFor(model: str, base: Runtime) -> Runtime:
    """`base`, unless the model needs more."""
    return runtimeWith(extra) if model and (extra := extra_for(model)) else base


def _slicerPython() -> str:
    python = shutil.which("PythonSlicer")
    if python is None:
        raise PpaiError("PythonSlicer was not found on the PATH. Start Slicer through its launcher.")
    return python


def _pipCause(log: str) -> str:
    if any(sign in log for sign in _NETWORK_SIGNS):
        return "the package index cannot be reached. Check the network or proxy."
    return next((line.strip() for line in reversed(log.splitlines()) if line.strip()), "pip was interrupted.")
