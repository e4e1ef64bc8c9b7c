"""The list of models for a task, with the research models and the user's own folder under Advanced."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import qt

from prostate_pancreas_ai.anatomy.targets import PANCREAS, PROSTATE
from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.core.hybrid_names import DEFAULT_FINDINGS_MODEL, DEFAULT_LESION_MODEL
from prostate_pancreas_ai.models.card import ITSELF, ModelCard
from prostate_pancreas_ai.models.catalogue import Entry, companion, find_model, remember_model
from prostate_pancreas_ai.models.defaults import chosen_defaults

from .advice import forPanel
from .form import Form, plainLabel, setAvailable, setChoices
from .settings import Settings

_USES = {
    PROSTATE.default_model: "Prostate zones, on T2 MRI",
    PANCREAS.default_model: "Pancreas, on CT",
    DEFAULT_FINDINGS_MODEL: "Prostate lesions, on T2, ADC and high b",
}
_PANCREAS_SCORE = "Pancreatic tumor, on CT"
_INTERVAL = re.compile(r" \((95% interval|[-+\d.]+ to [-+\d.]+)\)")


@dataclass(frozen=True)
class Offer:
    key: str
    title: str
    isResearch: bool


def offerOf(entry: Entry) -> Offer:
    """The models for everyday work are named by their use."""
    card = entry.card
    if not entry.is_shipped:
        return Offer(entry.key, f"{card.name}: {card.description}", False)
    if "files" in card.source:
        return Offer(entry.key, card.description, False)
    use = _PANCREAS_SCORE if (card.task, card.organ) == ("classification", "pancreas") else _USES.get(entry.key)
    return Offer(entry.key, use or card.description, use is None and entry.key not in chosen_defaults().values())


def withoutIntervals(performance: str) -> str:
    return _INTERVAL.sub("", performance)


def _withHelpers(entry: Entry) -> list[ModelCard]:
    """The model, and those whose work goes into its result."""
    card = entry.card
    finder = [DEFAULT_LESION_MODEL] if card.preprocessing.get("level") == "finding" else []
    return [card, *(companion(entry, name).card for name in (*card.cascade, *finder) if name != ITSELF)]


def _inFull(card: ModelCard) -> str:
    facts = {"Measured": card.performance, "Trained on": card.training_data, "Licence": card.licence}
    lines = [f"{card.name}: {card.description}", *(f"{title}: {text}" for title, text in facts.items() if text)]
    return "\n\n".join([*lines, *map(forPanel, card.limits)])


class ModelChoice:
    def __init__(
        self, form: Form, settings: Settings, prefix: str, offers: Callable[[], list[Offer]], tip: str
    ) -> None:
        self._settings = settings
        self._prefix = prefix
        self._findOffers = offers
        self._offers = offers()
        self._listed: dict[str, str] = {}
        self.box = form.choice("Model", "", {}, tip)
        self._list()
        settings.beforeShowing(self._list)
        settings.bindChoice(f"{prefix}.Model", self.box)
        self.about = form.add("", plainLabel())

    def addAdvancedRows(self, advanced: Form, tip: str) -> None:
        self.research = advanced.flag(
            "List the research models too", f"{self._prefix}.Research", "Other methods, for comparing them."
        )
        self.folder = advanced.path(
            "Own model", f"{self._prefix}.Folder", f"{tip} It is used instead of the model above.", folder=True
        )
        (self.keepButton,) = advanced.buttons(("Add to the list", "Offer this folder's model from now on.", self._keep))

    def addDetails(self, form: Form) -> None:
        self.details = form.section("About this model").add("", qt.QPlainTextEdit(), "From the model's card.")
        self.details.readOnly = True

    @property
    def chosen(self) -> str:
        return self.folder.currentPath or self.box.currentData

    def choose(self, key: str) -> None:
        self.folder.currentPath = ""
        self._settings.node.SetParameter(f"{self._prefix}.Model", key)

    def relist(self) -> None:
        self._offers = self._findOffers()

    def _list(self) -> None:
        stored, research = (self._settings.node.GetParameter(f"{self._prefix}.{key}") for key in ("Model", "Research"))
        wanted = [offer for offer in self._offers if not offer.isResearch or research == "True" or offer.key == stored]
        titles = {offer.key: offer.title for offer in sorted(wanted, key=lambda offer: offer.isResearch)}
        if titles != self._listed:
            self._listed = titles
            setChoices(self.box, titles)

    def describe(self, alreadyShown: str, standIn: str = "") -> ModelCard | None:
        """Show what is known of the chosen model, or what is wrong with its folder, and return its card."""
        card = None
        details = ""
        try:
            entry = find_model(standIn or self.chosen)
            card = entry.card
            details = "\n\n\n".join(map(_inFull, _withHelpers(entry)))
            self.about.text = "" if standIn else withoutIntervals(card.performance)
        except (InputError, OSError) as error:
            self.about.text = forPanel(str(error))
        self.about.visible = self.about.text not in alreadyShown
        if details != self.details.plainText:
            self.details.plainText = details
        self.box.enabled = not self.folder.currentPath
        setAvailable(self.keepButton, "" if card and self.folder.currentPath else "Choose a model's folder first.")
        return card

    def _keep(self) -> None:
        key = remember_model(self.folder.currentPath).key
        self._settings.modelsChanged()
        self.choose(key)
