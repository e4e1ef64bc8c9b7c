"""The model folders and unfinished runs of earlier releases."""

from pathlib import Path

from ..core.errors import InputError, private
from ..core.files import content_hash
from ..core.ownership import adopt, has_receipts, is_ours, move_in, remove_ours
from ..models.card import CARD_NAME, ModelCard
from ..pipelines.findings.scorers import TUNED_WEIGHTS
from ..training.card_text import readme
from ..training.checkpoint import saved_run
from ..training.model_folder import CURVE_PICTURES, README_NAME, trained_card, with_parts, work_folder
from ..training.recipes.registry import CHECKPOINT_NAME, CURVE_NAME, SECOND_STAGE

_CURVE_HEADING = "\ufeffstep,loss,validation".encode()


def _files_of_model(folder: Path, card: ModelCard) -> list[Path]:
    """None of them, unless the weights are those that the card names."""
    files = [folder / CARD_NAME]
    if card.weights:
        weights = folder / card.weights
        if not weights.is_file() or content_hash(weights) != card.sha256:
            return []
        files.append(weights)
    if card.training.get("run", {}).get("unfreeze"):
        files.append(folder / TUNED_WEIGHTS)
    if "steps" in card.training:
        files += [folder / name for name in CURVE_PICTURES]
    page = folder / README_NAME
    if page.is_file() and page.read_bytes() == readme(card).encode():
        files.append(page)
    return files


def _proven_by_content(folder: Path) -> list[Path]:
    card = trained_card(folder)
    proven = _files_of_model(folder, card) if card else []
    if saved_run(folder / CHECKPOINT_NAME):
        proven.append(folder / CHECKPOINT_NAME)
    curve = folder / CURVE_NAME
    if proven and curve.is_file() and curve.read_bytes().startswith(_CURVE_HEADING):
        proven.append(curve)
    return proven


def _pancreas_folds(folder: Path) -> list[Path]:
    """Release 0.3.0 trained the pancreas, and its second stage, as two networks each."""
    return [*folder.glob("fold-[12]"), *folder.glob(f"{SECOND_STAGE}/fold-[12]")]


def adopt_model_folder(folder: Path) -> None:
    """Releases up to 0.2.0 left no receipts, and a copy may have lost them. Content shows which files are ours."""
    if has_receipts(folder):
        return
    places = {*with_parts(folder), folder / SECOND_STAGE, *_pancreas_folds(folder)}
    adopt(*(path for place in places for path in _proven_by_content(place)))
    for checkpoint in folder.glob("prepared/fold-?.pt"):
        if saved_run(checkpoint):
            move_in(checkpoint, work_folder(folder) / checkpoint.name)


def clear_pancreas_run(folder: Path, restart: bool) -> None:
    """No recipe resumes those networks, and a new run in their folder would discard them unasked."""
    unfinished = [fold for fold in _pancreas_folds(folder) if is_ours(fold / CHECKPOINT_NAME)]
    if unfinished and not restart:
        raise InputError(
            f"{private(folder)} holds an unfinished pancreas run of release 0.3.0. It cannot be resumed, since this "
            "release trains another network. Finish it with 0.3.0, pass --restart to discard it, or choose another "
            "folder."
        )
    for fold in unfinished:
        remove_ours(fold / CHECKPOINT_NAME)
        remove_ours(fold / CURVE_NAME)
        if not any(fold.iterdir()):
            fold.rmdir()


def run_without_fingerprints(folder: Path) -> str:
    """The identity of an unfinished run that release 0.2.0 or earlier began here, or else nothing.

    It is a hash of the settings and the patients' ids, without the hash of the scans that now follows a colon.
    """
    run = saved_run(folder / CHECKPOINT_NAME) or saved_run(work_folder(folder) / "fold-0.pt")
    return "" if ":" in run else run
