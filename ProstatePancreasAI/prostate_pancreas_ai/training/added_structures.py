"""What a fine-tuned model has no output for is learned by a further network, which runs after it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from ..anatomy.structures import structure_of
from ..anatomy.targets import structure_key, target_of
from ..cohort.case import Cohort
from ..cohort.channels import further_scans
from ..cohort.labelled import read_case
from ..core.progress import Notice, Progress
from ..core.wording import MEASURED_AS_PART, counted, listed
from ..models.card import ITSELF, ModelCard
from ..models.catalogue import Entry, companion
from ..models.seen import models_in
from .model_run import Places, prepare_run
from .recipes.registry import STRUCTURES
from .run_setup import Setup


def _counts(base: Entry, cohort: Cohort) -> Counter[str]:
    """In how many train masks each structure lies that the model's own networks do not learn."""
    own = [model for model in models_in(base) if model.card.pipeline != STRUCTURES]
    # The pancreas's network learns the spleen, but draws it for nobody.
    wanted = target_of(cohort.organ).others if cohort.organ else ()
    outputs = {label for model in own for label in model.card.labels} - set(wanted)
    counts: Counter[str] = Counter()
    for case in cohort.rows("train"):
        labelled = read_case(case, cohort, base.card.organ)
        names = {*labelled.inside, *labelled.outside}
        if labelled.lesions is not None and labelled.lesions.any():
            names.add("tumor")
        counts.update({structure_key(name) for name in names} - outputs)
    return counts


class AddedStructures:
    def __init__(self, setup: Setup, is_wanted: bool) -> None:
        assert setup.base
        self._setup = setup
        self._base = base = setup.base
        self._counts = _counts(base, setup.cohort) if setup.cohort else Counter()
        self.names = [key for key in sorted(self._counts) if is_wanted and key != "tumor" and not key.isdecimal()]

    def _titles(self, keys: list[str]) -> str:
        return listed(f"{structure_of(key).title} ({counted(self._counts[key], 'mask')})" for key in keys)

    @property
    def caveats(self) -> list[str]:
        if not (others := sorted(self._counts.keys() - set(self.names))):
            return []
        return [
            f"Not learned, since {self._base.card.name} has no output for it: {self._titles(others)}. "
            + ("The recipe prostate-lesions learns lesions." if "tumor" in others else "The recipe structures can.")
        ]

    def prepare(
        self, steps: int | None, places: Places, overwrite: bool, progress: Progress
    ) -> Callable[[ModelCard, Progress], ModelCard]:
        """What it returns trains the further network, and adds it to the fine-tuned model's card."""
        cohort = self._setup.cohort
        if not self.names or not cohort:
            return lambda card, _: card
        note = (
            f"{self._base.card.name} has no output for {self._titles(self.names)}, so a further network learns that. "
            f"To save its time, pass --without {STRUCTURES}."
        )
        progress(0.0, Notice(note))
        earlier = companion(self._base, STRUCTURES) if STRUCTURES in self._base.card.cascade else None
        # A later stage gets only the first scan.
        channels = {name for case in cohort.cases for name in further_scans(case) if case.split in ("train", "test")}
        setup = replace(
            self._setup,
            cohort=replace(cohort, organ=self._base.card.organ),
            base=earlier,
            pretrained=not earlier,
            validation_fraction=0,
            also=(),
            without=() if earlier else tuple(sorted(channels)),
            organ=",".join(self.names),
        )
        stage = places / STRUCTURES
        run = prepare_run(STRUCTURES, setup, steps, stage, overwrite, progress)

        def train(card: ModelCard, progress: Progress) -> ModelCard:
            results = {"summary": f"{MEASURED_AS_PART} {card.name}."}
            replace(run(progress), task="refinement", results=results).write(stage.staged)
            return replace(card, cascade=list(dict.fromkeys([*(card.cascade or [ITSELF]), STRUCTURES])))

        return train
