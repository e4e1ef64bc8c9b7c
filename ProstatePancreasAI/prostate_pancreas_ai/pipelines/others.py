"""What the pipelines for other projects' models share: labels matched by meaning, and weights that need torch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..anatomy.targets import target_of
from ..core.errors import InputError, needs_extra
from ..core.files import stamp
from ..models.device import wanted_device
from ..models.meanings import left_out
from .base import Pipeline

_KEPT = 2
_MOST_NAMED = 12
_loaded: dict[tuple[str, ...], Any] = {}


class OthersPipeline(Pipeline):
    is_ours = False

    def check_labels(self) -> None:
        card, organ = self.card, target_of(self.card.organ)
        if not set(self.structures) - {"tumor"}:
            raise InputError(
                f"No label of {card.name} means the {card.organ} or a part of it: "
                f"{', '.join(map(str, card.labels[:12]))}. Name them as in {', '.join((organ.whole, *organ.parts))}."
            )

    @property
    def notes(self) -> list[str]:
        """What to say about the model with each of its results."""
        labels = left_out(self.card.labels, self.card.organ)
        more = f" and {len(labels) - _MOST_NAMED} more" if len(labels) > _MOST_NAMED else ""
        note = (
            f"Of what {self.card.name} draws, these are no part of the {self.card.organ} that we know by name, and "
            f"were left out: {', '.join(labels[:_MOST_NAMED])}{more}."
        )
        return [note] if labels else []

    def load_once(self, folder: Path | None, build: Callable[[], Any]) -> Any:
        """A batch builds the network once, and again only if its files or the device change."""
        key = (repr(self.card), str(folder), str(stamp(folder)), wanted_device())
        if key not in _loaded:
            if len(_loaded) >= _KEPT:
                del _loaded[next(iter(_loaded))]
            with needs_extra(self.extra, self.card.name):
                _loaded[key] = build()
        return _loaded[key]
