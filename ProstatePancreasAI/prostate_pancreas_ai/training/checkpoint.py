"""The state of an unfinished run. torch is imported only once there is a file to read or write."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

from .. import __version__
from ..core.errors import InputError, private
from ..core.files import check_format_version
from ..migrations.checkpoints import with_format_version

FORMAT_VERSION = 1


class CurvePoint(TypedDict):
    step: int
    loss: float
    validation: float | None
    device: str | None


Curve = list[CurvePoint]


def _read(path: Path) -> dict[str, Any]:
    from ..networks.tensor_files import load_tensors

    stored = load_tensors(path)
    if not isinstance(stored, dict) or not {"run", "curve"} <= stored.keys():
        raise InputError(f"{private(path)} is not a checkpoint of ppai train. Move it away, or choose another folder.")
    stored = with_format_version(stored)
    check_format_version(path, stored, FORMAT_VERSION)
    return stored


def saved_run(path: Path) -> str:
    """What identifies the run that a checkpoint is for. Empty if the file is not one of our checkpoints."""
    if path.is_file():
        with suppress(InputError):
            return str(_read(path)["run"])
    return ""


def _other_run(folder: Path, release: str | None) -> InputError:
    if release == __version__:
        return InputError(
            f"{private(folder)} holds an unfinished run with other data or settings. "
            "Repeat that command to resume it, pass --restart to discard it, or choose another folder."
        )
    # Its very command may no longer resume it, since recipes and shipped models change between releases.
    return InputError(
        f"{private(folder)} holds an unfinished run that another release began, with other data, settings, network "
        "or starting weights than this command has now. Finish it with that release, pass --restart to discard it, "
        "or choose another folder."
    )


def restore_checkpoint(path: Path, run: str, parts: Mapping[str, Any]) -> Curve:
    """Load each part's state, and return the learning curve so far."""
    stored = _read(path)
    if stored["run"] != run:
        raise _other_run(path.parent, stored["release"])
    try:
        for name, part in parts.items():
            part.load_state_dict(stored[name])
    except (RuntimeError, ValueError, KeyError) as error:
        raise _other_run(path.parent, None) from error
    return list(stored["curve"])


def save_checkpoint(path: Path, run: str, parts: Mapping[str, Any], curve: Curve) -> None:
    from ..networks.tensor_files import save_tensors

    states = {name: part.state_dict() for name, part in parts.items()}
    save_tensors({"format_version": FORMAT_VERSION, "release": __version__, "run": run, "curve": curve, **states}, path)
