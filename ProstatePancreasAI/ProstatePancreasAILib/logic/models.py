"""The user's default models, and installing published ones."""

from pathlib import Path

from prostate_pancreas_ai.cli.models import ModelsOptions

from .job import Job
from .runtime import Runtime, runtimeFor


def startMakingDefault(runtime: Runtime, model: str, download: bool = False, copies: str = "") -> Job:
    """The weights are first fetched, or taken from the folder `copies`, and checked."""
    options = ModelsOptions(default=model, download=download, copies=Path(copies) if copies else None)
    return runtimeFor(model, runtime).start(lambda _: options)
