"""One button that makes the chosen model the default, and the offer of a published model on the first pancreas."""

from collections.abc import Callable

import qt
import slicer

from prostate_pancreas_ai.anatomy.targets import PANCREAS
from prostate_pancreas_ai.models.card import ModelCard
from prostate_pancreas_ai.models.catalogue import find_model
from prostate_pancreas_ai.models.defaults import chosen_defaults, defaults_by_role, role_of
from prostate_pancreas_ai.models.published import download_text

from ..logic.job import Result
from ..logic.models import startMakingDefault
from ..logic.runtime import runtimeFor
from .form import Form, plainLabel, scrollTo
from .model_choice import ModelChoice
from .panel import Panel

OFFER_SETTING = "ProstatePancreasAI/PublishedOfferAnswered"
_MARGIN_PIXELS = 20


class DefaultModel:
    def __init__(self, panel: Panel, form: Form, choice: ModelChoice) -> None:
        self._panel = panel
        self._choice = choice
        (self.button,) = form.buttons(
            ("Make it my default", "For new work, in Slicer and in the ppai command.", lambda: self.make(choice.chosen))
        )

    def addAdvancedRows(self, advanced: Form) -> None:
        tip = "The publisher's files, for a computer without a network. Make it my default then takes these."
        self.copies = advanced.path("Copied weights", "Models.Copies", tip, folder=True)

    def refresh(self, card: ModelCard | None) -> None:
        """`card` is that of the chosen model."""
        role = role_of(card) if card and not card.published_name else None
        self.button.visible = bool(role and defaults_by_role().get(role) != self._choice.chosen)
        self._panel.allow(self.button)

    def make(self, model: str, then: Callable[[], None] = lambda: None) -> None:
        panel, entry = self._panel, find_model(model)
        terms = download_text(entry.card)
        card = entry.card
        copies = self.copies.currentPath if terms else ""
        verb = f"Install, from the files in {copies}," if copies else "Download"
        question = "\n\n".join([f"{verb} {card.name}?", f"{terms}.", card.performance, *card.limits[:1]])
        if terms and not slicer.util.confirmOkCancelDisplay(question):
            panel.status.text = "Nothing was downloaded."
            return

        def done(result: Result) -> None:
            panel.settings.modelsChanged()
            self._choice.choose(entry.key)
            panel.say(result.summary["notes"])
            then()

        def start() -> None:
            panel.watch(startMakingDefault(panel.logic.runtime, entry.key, bool(terms) and not copies, copies), done)

        panel.withRuntime(runtimeFor(entry.key, panel.logic.runtime), start)


class PublishedOffer:
    """It comes with each of our model's pancreases until the user has answered."""

    def __init__(self, form: Form, default: DefaultModel, segmentAgain: Callable[[], None]) -> None:
        self._default = default
        self._segmentAgain = segmentAgain
        group = form.group()
        self.widget = group.widget
        self.label = group.add("", plainLabel())
        self.acceptButton, self.declineButton = group.buttons(
            ("Use TotalSegmentator", "Make it your default, and segment this scan again.", self._accept),
            ("Keep ours", "It stays in the list of models.", self._answered),
        )
        self.widget.visible = False

    def afterResultOf(self, model: str) -> None:
        is_open = not qt.QSettings().value(OFFER_SETTING) and PANCREAS.name not in chosen_defaults()
        self.widget.visible = is_open and model == PANCREAS.default_model
        terms = download_text(find_model(PANCREAS.published_model).card)
        self.label.text = "TotalSegmentator learned from far more CTs than our model. " + (
            f"It is a download: {terms}." if terms else "Its weights are on this computer already."
        )
        if self.widget.visible:
            scrollTo(self.acceptButton, _MARGIN_PIXELS)

    def _answered(self) -> None:
        qt.QSettings().setValue(OFFER_SETTING, "yes")
        self.widget.visible = False

    def _accept(self) -> None:
        def again() -> None:
            self._answered()
            self._segmentAgain()

        self._default.make(PANCREAS.published_model, again)
