"""Finding models by name or folder: the shipped ones, the user's own, and other projects' layouts."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError
from ..core.files import PathLike, read_versioned, write_json
from .card import CARD_NAME, ModelCard
from .layouts import bundle_card, bundle_root, is_nnunet, nnunet_card

ALL_FINDING_MODELS = "all"
_LIST_FORMAT_VERSION = 1
_WEIGHTS = (".onnx", ".pt", ".pth", ".ts")


@dataclass(frozen=True)
class Entry:
    folder: Path
    card: ModelCard
    file: Path | None = None
    """The checkpoint that the user picked among several."""

    @property
    def is_shipped(self) -> bool:
        return self.folder.parent == shipped_folder()

    @property
    def key(self) -> str:
        """What finds this model again."""
        return self.card.name if self.is_shipped else str(self.file or self.folder)


def shipped_folder() -> Path:
    package = Path(__file__).resolve().parents[1]
    installed = package / "shipped_models"
    return installed if installed.is_dir() else package.parents[1] / "models"


def user_folder() -> Path:
    return Path(os.environ.get("PPAI_HOME") or Path.home() / ".ppai").absolute()


def shipped_models() -> list[Entry]:
    return [Entry(path.parent, ModelCard.read(path.parent)) for path in sorted(shipped_folder().glob(f"*/{CARD_NAME}"))]


def own_models() -> list[Entry]:
    """A listed folder that has gone, as on an unplugged disk, is left out until it returns."""
    entries = []
    for pointer in (user_folder() / "listed").glob("*.json"):
        with suppress(InputError, OSError):
            entries.append(_at(Path(read_versioned(pointer, _LIST_FORMAT_VERSION, "folder")["folder"])))
    return sorted(entries, key=lambda entry: (entry.card.name, entry.folder))


def listed_models() -> list[Entry]:
    return shipped_models() + own_models()


def list_models() -> list[ModelCard]:
    return [entry.card for entry in listed_models()]


def _pointer(folder: Path) -> Path:
    return user_folder() / "listed" / f"{hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]}.json"


def remember_model(model: PathLike) -> Entry:
    """Put a model in the list. Its folder stays where it is."""
    entry = find_model(model)
    if not entry.is_shipped:
        write_json(_pointer(Path(entry.key)), {"format_version": _LIST_FORMAT_VERSION, "folder": entry.key})
    return entry


def forget_model(model: PathLike) -> None:
    pointer = _pointer(Path(find_model(model).key))
    if not pointer.exists():
        raise InputError(f"{model} is not among the models that you added.")
    pointer.unlink()


def _in_folder(folder: Path) -> Entry:
    if (folder / CARD_NAME).is_file():
        return Entry(folder, ModelCard.read(folder))
    if root := bundle_root(folder):
        return Entry(root, bundle_card(root, [entry.card for entry in shipped_models() if entry.card.published_name]))
    if is_nnunet(folder):
        return Entry(folder, nnunet_card(folder))
    if network := next(folder.glob("*.onnx"), None):
        raise InputError(f"{folder} lacks a {CARD_NAME} that describes {network.name}. See docs/other-models.md.")
    raise InputError(
        f"{folder} holds no model. It lacks a {CARD_NAME}, an nnU-Net's plans.json and fold folders, "
        "or a MONAI bundle's configs/metadata.json and models folder."
    )


def _at(path: Path) -> Entry:
    """A model's folder, or a file in it. Weights that were named are the ones that run, or else are refused."""
    if not path.is_file():
        return _in_folder(path)
    if path.suffix == ".pth" and not (path.parent / CARD_NAME).is_file() and is_nnunet(path.parent):
        return Entry(path.parent, nnunet_card(path.parent, path), path)
    entry = _in_folder(path.parent)
    if path.suffix in _WEIGHTS and path != entry.folder / entry.card.weights:
        runs = entry.card.weights or "other models"
        raise InputError(f"{entry.card.name} runs {runs}, and not {path.name}. Give its folder to use it as it is.")
    return entry


def find_model(name_or_folder: PathLike) -> Entry:
    given = Path(name_or_folder)
    if (shipped_folder() / given / CARD_NAME).is_file():
        return _in_folder((shipped_folder() / given).absolute())
    if given.exists():
        return _at(given.resolve() if given.is_dir() else given.parent.resolve() / given.name)
    listed = listed_models()
    named = [entry for entry in listed if str(given) in (entry.card.name, entry.card.published_name)]
    if len(named) > 1:
        raise InputError(
            f"Several models are named {given}: {', '.join(entry.key for entry in named)}. Give the folder."
        )
    if not named:
        raise InputError(f"{given} is neither a model ({', '.join(entry.card.name for entry in listed)}) nor a folder.")
    return named[0]


def companion(entry: Entry, name: str) -> Entry:
    """A model that a card lists in its cascade or ensemble: inside its folder, or in the list.

    An ensemble's members, and copies of MONAI bundles, may also lie beside it.
    """
    for parent in (entry.folder, entry.folder.parent) if name in entry.card.ensemble else (entry.folder,):
        if (parent / name / CARD_NAME).is_file():
            return _in_folder((parent / name).resolve())
    found = find_model(name)
    beside = entry.folder.parent / found.card.published_name
    return _in_folder(beside) if found.card.published_name and bundle_root(beside) else found
