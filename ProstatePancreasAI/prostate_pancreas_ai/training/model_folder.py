"""A model's folder, inside `own_folder`: what in it is ours, and how a finished model moves in."""

import shutil
from contextlib import suppress
from pathlib import Path

from ..core.errors import InputError, private
from ..core.files import write_text
from ..core.ownership import BOOKKEEPING, check_replaceable, is_ours, move_in, remove_ours
from ..models.card import CARD_NAME, ModelCard
from ..pipelines.findings.scorers import TUNED_WEIGHTS
from .card_text import readme
from .recipes.registry import CHECKPOINT_NAME, CURVE_NAME, recipe_name

README_NAME = "README.md"
CURVE_PICTURES = ("learning_curve.png", "learning_curve.svg")
MODEL_FILES = (CARD_NAME, "model.onnx", TUNED_WEIGHTS, *CURVE_PICTURES)
_RUN_FILES = (CHECKPOINT_NAME, CURVE_NAME)


def work_folder(folder: Path) -> Path:
    """For what an unfinished run has prepared."""
    return folder / BOOKKEEPING / "training"


def staging_folder(folder: Path) -> Path:
    return work_folder(folder) / "model"


def trained_card(folder: Path) -> ModelCard | None:
    """The folder's card, if `ppai train` made it."""
    with suppress(InputError):
        card = ModelCard.read(folder)
        return card if recipe_name(card) else None
    return None


def with_parts(folder: Path) -> list[Path]:
    """The folder, and the subfolders of the other networks that its card lists."""
    card = trained_card(folder)
    names = (*card.cascade, *card.ensemble) if card else ()
    inside = [folder / name for name in names if (folder / name).resolve().parent == folder.resolve()]
    return [folder, *(inner for part in inside if part.is_dir() for inner in with_parts(part))]


def check_free(folder: Path, overwrite: bool) -> None:
    """Refuse, before any training, a folder in which the model would replace anything but ours."""
    if (folder / CARD_NAME).exists() and not trained_card(folder):
        raise InputError(f"{private(folder)} holds a {CARD_NAME} that ppai train did not write. Choose another folder.")
    if folder.is_file():
        raise InputError(f"{private(folder)} is a file, where a part of the model goes. Choose another folder.")
    check_replaceable(*(folder / name for name in (*MODEL_FILES, *_RUN_FILES)))
    if (folder / CARD_NAME).exists() and not overwrite:
        raise InputError(f"{private(folder)} already holds a model. Choose another folder or pass --overwrite.")


def _clear(folder: Path) -> None:
    """Only for folders under our own bookkeeping, where a killed run may have left drafts without receipts."""
    remove_ours(folder)
    shutil.rmtree(folder, ignore_errors=True)


def discard_unfinished(folder: Path) -> None:
    for checkpoint in (folder / CHECKPOINT_NAME, *folder.glob(f"*/{CHECKPOINT_NAME}")):
        remove_ours(checkpoint)
    _clear(work_folder(folder))


def start_staging(folder: Path) -> Path:
    _clear(staging_folder(folder))
    return staging_folder(folder)


def write_readme(folder: Path, card: ModelCard) -> None:
    """A person's own README stays. The card says all that ours would."""
    path = folder / README_NAME
    if not path.exists() or is_ours(path):
        write_text(path, readme(card))


def publish(folder: Path, card: ModelCard) -> None:
    """Move the staged model into place. The card comes last, so that it never describes other weights."""
    staged = staging_folder(folder)
    card.write(staged)
    names = [path.relative_to(staged) for path in staged.rglob("*") if path.is_file()]
    check_replaceable(*(folder / name for name in names))
    for old in with_parts(folder):
        is_retrained = (old / CHECKPOINT_NAME).exists()
        for name in MODEL_FILES if is_retrained else (*MODEL_FILES, CURVE_NAME):
            remove_ours(old / name)
    for path in sorted(names, key=lambda path: path == Path(CARD_NAME)):
        move_in(staged / path, folder / path)
    write_readme(folder, card)
    discard_unfinished(folder)
