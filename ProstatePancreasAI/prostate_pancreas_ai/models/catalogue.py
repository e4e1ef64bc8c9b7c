"""Finding models by name or folder."""

from pathlib import Path

from ..errors import InputError
from ..files import PathLike
from .card import CARD_NAME, ModelCard


def shipped_folder() -> Path:
    package = Path(__file__).resolve().parents[1]
    installed = package / "shipped_models"
    return installed if installed.is_dir() else package.parents[1] / "models"


def list_models() -> list[ModelCard]:
    return [ModelCard.read(path.parent) for path in sorted(shipped_folder().glob(f"*/{CARD_NAME}"))]


def model_folder(name_or_folder: PathLike) -> Path:
    given = Path(name_or_folder)
    for folder in (shipped_folder() / given, given.parent if given.name == CARD_NAME else given):
        if (folder / CARD_NAME).is_file():
            return folder.absolute()
    names = ", ".join(card.name for card in list_models())
    raise InputError(f"{given} is neither a shipped model ({names}) nor a folder that holds a {CARD_NAME}.")
