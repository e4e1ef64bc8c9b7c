"""The models that the user has chosen in place of ours. A batch or a review keeps those that it began with."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from ..anatomy.targets import PRESETS, Target
from ..core.errors import InputError, private
from ..core.files import PathLike, read_versioned, write_json
from ..core.hybrid_names import DEFAULT_FINDINGS_MODEL
from .card import ModelCard
from .catalogue import Entry, find_model, forget_model, user_folder

LESIONS = "prostate lesions"
"""The one role that is not an organ's name."""
_FORMAT_VERSION = 1
_in_force: ContextVar[Mapping[str, str] | None] = ContextVar("defaults", default=None)


def _path() -> Path:
    return user_folder() / "defaults.json"


def checked_defaults(stored: object, path: Path) -> dict[str, str]:
    if not isinstance(stored, dict) or not all(isinstance(model, str) for model in stored.values()):
        raise InputError(f"The default models in {path} are damaged. Restore that file.")
    return stored


def chosen_defaults() -> dict[str, str]:
    """The key of each model, by role."""
    if (in_force := _in_force.get()) is not None:
        return dict(in_force)
    path = _path()
    return checked_defaults(read_versioned(path, _FORMAT_VERSION).get("models"), path) if path.is_file() else {}


@contextmanager
def with_defaults(defaults: Mapping[str, str]) -> Iterator[None]:
    token = _in_force.set(defaults)
    try:
        yield
    finally:
        _in_force.reset(token)


def _default(role: str, ours: str) -> str:
    key = chosen_defaults().get(role, ours)
    if Path(key).is_absolute() and not Path(key).exists():
        raise InputError(
            f"The default model for the {role} has gone from {private(key, 'its folder')}. Bring it back, or choose "
            "another with: ppai models --default NAME"
        )
    return key


def default_segmenter(target: Target) -> str:
    return _default(target.name, target.default_model)


def default_lesion_model() -> str:
    return _default(LESIONS, DEFAULT_FINDINGS_MODEL)


def defaults_by_role() -> dict[str, str]:
    ours = {organ: preset.default_model for organ, preset in PRESETS.items()} | {LESIONS: DEFAULT_FINDINGS_MODEL}
    return ours | chosen_defaults()


def role_of(card: ModelCard) -> str | None:
    """What it can be the default for. A default needs nothing but the usual scans."""
    if card.task == "segmentation" and len(card.inputs) == 1:
        return card.organ
    if card.task == "classification" and card.organ == "prostate" and "t2" in card.inputs:
        return LESIONS
    return None


def _store(chosen: Mapping[str, str]) -> None:
    """Ours is never written down, so that a later release may ship another."""
    with with_defaults({}):
        ours = defaults_by_role()
    models = {name: key for name, key in chosen.items() if key != ours.get(name)}
    write_json(_path(), {"format_version": _FORMAT_VERSION, "models": models})


def choose_default(role: str, model: Entry) -> None:
    _store(chosen_defaults() | {role: model.key})


def remove_model(model: PathLike) -> None:
    """From the list. Where it was the default, ours is so again."""
    removed, chosen = find_model(model).key, chosen_defaults()
    forget_model(model)
    if removed in chosen.values():
        _store({role: key for role, key in chosen.items() if key != removed})
