"""The user's default models, and installing published ones."""

from prostate_pancreas_ai.cli.models import ModelsOptions

from .job import Job
from .runtime import Runtime, runtimeFor


def startMakingDefault(runtime: Runtime, model: str, download: bool = False) -> Job:
    """With `download`, the weights are fetched and checked first."""
    return runtimeFor(model, runtime).start(lambda _: ModelsOptions(default=model, download=download))
