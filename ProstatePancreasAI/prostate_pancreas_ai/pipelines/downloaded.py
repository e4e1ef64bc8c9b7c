"""Pipelines whose weights are a publisher's files."""

from pathlib import Path

from ..core.progress import Progress, silent
from ..models.published import Published
from ..models.unet.folds import Folds
from .base import Pipeline
from .others import load_once


class Downloaded(Pipeline):
    """The card lists the checkpoints by their places among the publisher's files."""

    is_ours = False
    weights_folder: Path

    def _folds_in(self, folder: Path) -> Folds:
        self.weights_folder = folder
        paths = [folder / name for name in self.card.preprocessing["checkpoints"]]
        return load_once(self.card, paths, lambda: Folds(self.card, paths))

    def open_model(self, download: bool, progress: Progress) -> Folds:  # type: ignore[override]
        return self._folds_in(Published(self.card).folder(self._tried, download, progress))

    def take_copies(self, place: Path, progress: Progress = silent) -> bool:
        """Install it from files that were brought here. True if the reference case was among them, and has run."""
        return Published(self.card).take_copies(place, self._tried, progress)

    def _tried(self, folder: Path, case: list[Path], progress: Progress) -> float:
        trial = type(self)(self.card)
        trial._model = trial._folds_in(folder)  # type: ignore[assignment]
        return trial.reference_figure(case, lambda done, step: progress(done, f"Checking the download. {step}"))

    def reference_figure(self, case: list[Path], progress: Progress) -> float:
        """What it makes of the publisher's reference case."""
        raise NotImplementedError
