"""Finding models by name or folder."""

from pathlib import Path

from ..errors import InputError
from ..files import PathLike
from .card import CARD_NAME, ModelCard
from .hub import BACKBONES

ALL_FINDING_MODELS = "all"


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


def finding_models() -> list[str]:
    return [card.name for card in list_models() if card.pipeline == "patch-features"]


def member_folders(folder: Path, card: ModelCard) -> list[Path]:
    """An ensemble's members lie beside it, or are shipped."""
    beside = [folder.parent / name for name in card.preprocessing.get("members") or ()]
    return [path if path.is_dir() else model_folder(path.name) for path in beside]


def backbones_of(model: PathLike) -> set[str]:
    """The pretrained backbones, which need torch and a download, that a model or its members use."""
    if model == ALL_FINDING_MODELS:
        return {name for one in finding_models() for name in backbones_of(one)}
    folder = model_folder(model)
    card = ModelCard.read(folder)
    own = {card.preprocessing.get("features", "")} & BACKBONES.keys()
    return own.union(*map(backbones_of, member_folders(folder, card)))
