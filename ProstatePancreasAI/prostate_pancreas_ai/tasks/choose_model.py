"""Install a published model, and make a model the default."""

from pathlib import Path

from ..core.errors import InputError
from ..core.files import PathLike
from ..core.progress import Progress, silent
from ..models.catalogue import find_model, remember_model
from ..models.defaults import LESIONS, choose_default, role_of
from ..models.published import Published, download_text
from ..pipelines.downloaded import Downloaded
from ..pipelines.registry import open_pipeline, open_segmenter


def install_model(
    model: PathLike, download: bool = False, copies: PathLike | None = None, progress: Progress = silent
) -> list[str]:
    """Returns what the user should know. `copies` is a folder with the publisher's files, for a computer offline."""
    pipeline = open_pipeline(model)
    main, name = pipeline.main, pipeline.card.name
    if copies is None:
        is_checked = bool(download_text(main.card) and Published(main.card).reference_files)
        pipeline.load(download, progress)
    elif isinstance(main, Downloaded):
        is_checked = main.take_copies(Path(copies), progress)
    else:
        raise InputError(f"{name} is not installed from copied files. Give its folder as the model.")
    if is_checked:
        return [f"{name} is installed, and gave its publisher's answer on their reference case."]
    if copies is not None:
        return [f"{name} is installed. Its reference case was not among the files, so only the checksums were checked."]
    return [f"{name} is ready."]


def role_for(model: PathLike) -> str:
    card = find_model(model).card
    role = role_of(card)
    if role is None:
        raise InputError(
            f"{card.name} cannot be a default. That takes a model that segments one scan, or scores prostate lesions."
        )
    if role != LESIONS:
        open_segmenter(role, model)
    return role


def make_default(model: PathLike) -> str:
    """For its organ, or for prostate lesions. Its weights must be on this computer."""
    entry, role = find_model(model), role_for(model)
    open_pipeline(entry).load()
    choose_default(role, remember_model(entry.key))
    return f"{entry.card.name} is the default for the {role}. Batches and reviews that have begun keep their models."
