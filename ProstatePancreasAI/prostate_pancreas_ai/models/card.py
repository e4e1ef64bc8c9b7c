"""model.json: everything that the engine knows about a model."""

from dataclasses import MISSING, asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from ..anatomy.structures import plain_name
from ..core.errors import InputError
from ..core.files import read_versioned, write_json
from ..migrations.cards import with_parts_listed

FORMAT_VERSION = 1
CARD_NAME = "model.json"
ITSELF = "."
"""In a cascade or an ensemble: the card's own network."""
_USUAL = {"description": "An ONNX model", "task": "segmentation", "inputs": ["scan"], "threshold": 0.5}
Settings = TypeVar("Settings")


@dataclass(frozen=True)
class ModelCard:
    name: str
    description: str
    task: str
    organ: str
    pipeline: str
    """Which of the engine's procedures feeds the network and reads its answer."""
    inputs: list[str]
    labels: list[str]
    """The meaning of each output channel."""
    preprocessing: dict[str, Any]
    threshold: float
    weights: str = "model.onnx"
    sha256: str = ""
    plausibility: dict[str, Any] = field(default_factory=dict)
    cascade: list[str] = field(default_factory=list)
    """Models that run in turn, each on the Prediction of the one before."""
    ensemble: list[str] = field(default_factory=list)
    """Models whose probabilities are averaged. This card's pipeline and threshold then decide."""
    network: dict[str, Any] = field(default_factory=dict)
    """For a MONAI state dict: the architecture, its arguments, and any file that defines it."""
    source: dict[str, Any] = field(default_factory=dict)
    """For weights that are not in the folder: the publisher's repository on huggingface.co, or a list of files."""
    simulated: bool = False
    licence: str = ""
    training_data: str = ""
    training: dict[str, Any] = field(default_factory=dict)
    results: dict[str, Any] = field(default_factory=dict)
    limits: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> "ModelCard":
        path = folder / CARD_NAME
        stored = with_parts_listed(read_versioned(path, FORMAT_VERSION))
        if stored.setdefault("pipeline", "sliding-window") == "sliding-window":
            # These cards are typed by hand, so they say only what cannot be guessed.
            networks = [network.name for network in folder.glob("*.onnx")]
            stored = _USUAL | {"name": folder.name} | ({"weights": networks[0]} if len(networks) == 1 else {}) | stored
        for entry in fields(cls):
            if entry.name not in stored:
                if entry.default is MISSING and entry.default_factory is MISSING:
                    raise InputError(f"{path} lacks the entry {entry.name!r}.")
                continue
            kind: Any = getattr(entry.type, "__origin__", entry.type)
            if not isinstance(stored[entry.name], (int, float) if kind is float else kind):
                raise InputError(f"{path}: the entry {entry.name!r} must be a {kind.__name__}.")
        if not all(isinstance(name, str) for name in (*stored.get("cascade", ()), *stored.get("ensemble", ()))):
            raise InputError(f"{path}: a cascade or an ensemble must list models by name.")
        stored["organ"] = plain_name(stored["organ"])
        return cls(**{entry.name: stored[entry.name] for entry in fields(cls) if entry.name in stored})

    def write(self, folder: Path) -> None:
        write_json(folder / CARD_NAME, {"format_version": FORMAT_VERSION, **asdict(self)})

    def settings(self, kind: type[Settings]) -> Settings:
        """The preprocessing and plausibility entries, as the dataclass that a pipeline declares."""
        try:
            return kind(**self.preprocessing, **self.plausibility)
        except TypeError as error:
            raise InputError(f"The model.json of {self.name} does not suit {self.pipeline}: {error}.") from error

    @property
    def published_name(self) -> str:
        """The repository's name without its owner; empty for a model that is not from huggingface.co."""
        return self.source.get("repository", "/").split("/")[1]

    @property
    def files(self) -> tuple[str, ...]:
        return (*filter(None, [self.network.get("search_code")]), self.weights)

    @property
    def identity(self) -> dict[str, str]:
        return {"name": self.name, "sha256": self.sha256, "performance": self.performance}

    @property
    def performance(self) -> str:
        """The measured results in one sentence, which travels with every output."""
        measured = self.results.get("summary", "Not measured on held-out patients.")
        return f"This model was trained on simulated data. {measured}" if self.simulated else str(measured)
