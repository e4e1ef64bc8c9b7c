"""The list of models for a task, with the user's own folder as the alternative."""

from collections.abc import Callable

from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.models.card import ModelCard
from prostate_pancreas_ai.models.catalogue import Entry, find_model, remember_model

from .form import Form, plainLabel, setAvailable, setChoices
from .settings import Settings


def modelTitles(entries: list[Entry]) -> dict[str, str]:
    return {
        one.key: one.card.description if one.is_shipped else f"{one.card.name}: {one.card.description}"
        for one in entries
    }


class ModelChoice:
    def __init__(
        self, form: Form, settings: Settings, prefix: str, options: Callable[[], dict[str, str]], tip: str
    ) -> None:
        self._settings, self._prefix, self._options = settings, prefix, options
        self.box = form.choice("Model", f"{prefix}.Model", options(), tip)
        self.about = form.add("", plainLabel())

    def addFolderRow(self, advanced: Form, tip: str) -> None:
        self.folder = advanced.path(
            "Own model", f"{self._prefix}.Folder", f"{tip} It is used instead of the model above.", folder=True
        )
        (self.keepButton,) = advanced.buttons(("Add to the list", "Offer this folder's model from now on.", self._keep))

    @property
    def chosen(self) -> str:
        return self.folder.currentPath or self.box.currentData

    def choose(self, key: str) -> None:
        self.folder.currentPath, self.box.currentIndex = "", max(self.box.findData(key), 0)

    def relist(self) -> None:
        setChoices(self.box, self._options())

    def describe(self, alreadyShown: str, standIn: str = "") -> ModelCard | None:
        """Show what is known of the chosen model, or what is wrong with its folder, and return its card."""
        card = None
        try:
            card = find_model(standIn or self.chosen).card
            self.about.text = "" if standIn else card.performance
        except (InputError, OSError) as error:
            self.about.text = str(error)
        self.about.visible = self.about.text not in alreadyShown
        setAvailable(self.keepButton, "" if card and self.folder.currentPath else "Choose a model's folder first.")
        return card

    def _keep(self) -> None:
        key = remember_model(self.folder.currentPath).key
        self._settings.modelsChanged()
        self.choose(key)
