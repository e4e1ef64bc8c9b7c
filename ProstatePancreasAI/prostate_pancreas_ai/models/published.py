"""Weights that a card lists by address and checksum: found on disk, or fetched once with consent and then checked."""

import hashlib
import os
import shutil
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from ..core.errors import InputError
from ..core.files import safe_name
from ..core.locks import locked
from ..core.progress import Notice, Progress, part_of, silent
from .card import ModelCard
from .catalogue import user_folder
from .download import download, matches
from .hub import DownloadNeeded

Answer = Callable[[Path, list[Path], Progress], float]
"""From the weights' folder and the reference case's files to the figure that the card expects."""


@dataclass(frozen=True)
class RemoteFile:
    url: str
    bytes: int
    checksum: str

    @property
    def name(self) -> str:
        return Path(urlsplit(self.url).path).name

    def copy_in(self, place: Path) -> Path | None:
        """Under any name, since browsers rename what they save. A file stands for its folder."""
        files = (place if place.is_dir() else place.parent).iterdir()
        alike = (path for path in files if path.is_file() and path.stat().st_size == self.bytes)
        return next((path for path in alike if matches(path, self.checksum)), None)


class Published:
    def __init__(self, card: ModelCard) -> None:
        self.card = card
        try:
            self.files = [RemoteFile(**entry) for entry in card.source["files"]]
            self._reference = card.source.get("reference", {})
            self.reference_files = [RemoteFile(**entry) for entry in self._reference.get("files", ())]
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"The source in the model.json of {card.name} must list url, bytes and checksum."
            ) from error
        version = hashlib.sha256("".join(file.checksum for file in self.files).encode()).hexdigest()[:8]
        self._home = user_folder() / "downloads" / f"{safe_name(card.name)}-{version}"

    @property
    def terms(self) -> str:
        files = [*self.files, *self.reference_files]
        megabytes = sum(file.bytes for file in files) / 1e6
        hosts = " and ".join(dict.fromkeys(str(urlsplit(file.url).hostname) for file in files))
        return f"{megabytes:,.0f} MB from {hosts}, {self.card.licence}"

    @property
    def consent_text(self) -> str:
        return f"This needs the model {self.card.name} ({self.terms})."

    @property
    def _offline_advice(self) -> str:
        return f"Without a network, copy the files that its README lists: ppai models --get {self.card.name} --from DIR"

    def found(self) -> Path | None:
        """Our checked download, or else the folder in which the publisher's own tool keeps the weights."""
        theirs = [Path(os.path.expandvars(place)).expanduser() for place in self.card.source.get("kept_in", ())]
        names = self.card.preprocessing["checkpoints"]
        places = (self._home / "weights", *theirs)
        return next((place for place in places if all((place / name).is_file() for name in names)), None)

    def folder(self, answer: Answer, agreed: bool = False, progress: Progress = silent) -> Path:
        if found := self.found():
            return found
        if not agreed:
            raise DownloadNeeded(f"{self.consent_text} Pass --download to fetch it. {self._offline_advice}")
        files = [*self.files, *self.reference_files]
        paths = [self._home / "files" / file.name for file in files]
        self._home.mkdir(parents=True, exist_ok=True)
        with locked(self._home / ".lock", wait_seconds=-1):
            if found := self.found():
                return found
            progress(0.0, Notice(f"Downloading {self.card.name}: {self.terms}."))
            for index, (file, path) in enumerate(zip(files, paths, strict=True)):
                share = part_of(progress, 0.6 * index / len(files), 0.6 * (index + 1) / len(files))
                try:
                    download(file.url, path, file.bytes, file.checksum, self.card.name, share)
                except InputError as error:
                    raise InputError(f"{error.wording} {self._offline_advice}") from error
            count = len(self.files)
            return self._keep(paths[:count], paths[count:], answer, part_of(progress, 0.6, 1))

    def take_copies(self, place: Path, answer: Answer, progress: Progress = silent) -> bool:
        """Whether the reference case was among them, and so has run."""
        if not place.exists():
            raise InputError(f"{place} does not exist.")
        copies = [file.copy_in(place) for file in self.files]
        if lacking := [file for file, copy in zip(self.files, copies, strict=True) if copy is None]:
            raise InputError(f"{place} holds no file with the checksum of {lacking[0].name}. Copy {lacking[0].url}")
        case = [copy for file in self.reference_files if (copy := file.copy_in(place))]
        case = case if len(case) == len(self.reference_files) else []
        self._home.mkdir(parents=True, exist_ok=True)
        with locked(self._home / ".lock", wait_seconds=-1):
            self._keep(list(filter(None, copies)), case, answer, progress)
        return bool(case)

    def _keep(self, files: list[Path], case: list[Path], answer: Answer, progress: Progress) -> Path:
        """The downloaded files outlast an interrupted or failed check, so that they need not be fetched again."""
        draft, weights = self._home / "unchecked", self._home / "weights"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        try:
            for file, path in zip(self.files, files, strict=True):
                if file.name.endswith(".zip"):
                    with zipfile.ZipFile(path) as archive:
                        archive.extractall(draft)
                else:
                    shutil.copyfile(path, draft / file.name)
            if case:
                self._check(answer(draft, case, progress))
            shutil.rmtree(weights, ignore_errors=True)
            draft.rename(weights)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(self._home / "files", ignore_errors=True)
        return weights

    def _check(self, figure: float) -> None:
        expected = self._reference["expected"]
        if not abs(figure - expected) <= self._reference["tolerance"]:
            raise InputError(
                f"{self.card.name} is refused: on its publisher's reference case, {self._reference['figure']} is "
                f"{figure:.3f} here, and should be {expected:.3f}. Please report this. If it ran on a GPU, try the CPU."
            )


def download_text(card: ModelCard) -> str:
    """The size and licence of a published model that is not on this computer yet. Otherwise empty."""
    return Published(card).terms if "files" in card.source and not Published(card).found() else ""
