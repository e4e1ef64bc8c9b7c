"""Write a model's card and README anew around the weights that it has."""

from dataclasses import replace
from pathlib import Path

from ..core.errors import InputError, needs_extra, private
from ..core.ownership import check_replaceable
from ..core.wording import counted
from ..migrations.training import adopt_model_folder
from ..models.card import CARD_NAME, ModelCard
from ..models.seen import FINGERPRINTS
from .card_text import described
from .model_folder import trained_card, write_readme
from .options import TrainOptions
from .recipes.registry import RECIPES, load_module, recipe_name
from .run_setup import Setup
from .scans import Scan


def _model_to_describe(options: TrainOptions) -> ModelCard:
    card = trained_card(Path(options.output))
    if card is None or recipe_name(card) not in RECIPES:
        raise InputError(f"{private(options.output)} holds no model that ppai train made. Leave out --card-only.")
    if "from" in card.training:
        raise InputError(f"{card.name} was fine-tuned, and its card can be written only by that run.")
    if (card.licence or card.limits) and "command" not in card.training and not options.overwrite:
        raise InputError(f"The licence and limits of {card.name} were typed in, and would be lost. Pass --overwrite.")
    bare = TrainOptions(options.recipe, options.data, options.output, also=options.also, card_only=True)
    if replace(options, overwrite=False).words() != bare.words() or options.recipe not in (None, recipe_name(card)):
        raise InputError("The recipe and its settings come from the card. With --card-only, give only the data.")
    if options.data is None and RECIPES[recipe_name(card)].needs_data:
        raise InputError(
            f"The card of {card.name} is written from the cohort that it learned from. Give it with --data."
        )
    return card


def _validation_patients(card: ModelCard, setup: Setup, scans: list[Scan]) -> set[str]:
    """As the card records them, or else drawn again from its seed."""
    if "validation_fingerprints" in card.training:
        return {scan.patient for scan in scans if scan.fingerprint in card.training["validation_fingerprints"]}
    return setup.validation_patients(scan.patient for scan in scans if scan.split != "val")


def _check_same_data(card: ModelCard, scans: list[Scan], validation: set[str]) -> None:
    count = len({scan.patient for scan in scans} - validation)
    if FINGERPRINTS in card.training:
        is_same = {scan.fingerprint for scan in scans} == set(card.training[FINGERPRINTS])
    else:
        is_same = count == card.training.get("patients", card.results.get("patients"))
    if not is_same:
        raise InputError(
            f"These {counted(count, 'patient')} are not the ones that {card.name} learned from. "
            "Give the data of its training command."
        )


def rewrite_card(options: TrainOptions) -> ModelCard:
    """The weights, the results and every setting that bears on an output stay as they are."""
    folder = Path(options.output)
    card = _model_to_describe(options)
    recipe = RECIPES[recipe_name(card)]
    record = card.training.get("run", card.training)
    with needs_extra("torch", "Writing a card"):
        module = load_module(recipe.module)
    about = module.about(card) if recipe.patches else module.ABOUT
    also = () if recipe.patches else tuple(map(str, options.also))
    setup = Setup(Path(options.data or ""), record["seed"], record.get("validation_fraction", 0), False, also)
    scans = []
    validation = set()
    if recipe.needs_data:
        candidates = [scan for scan in about.scans(setup, card.organ) if scan.split not in ("test", "check")]
        validation = _validation_patients(card, setup, candidates)
        scans = [scan for scan in candidates if scan.split != "val" or scan.patient in validation or recipe.patches]
        _check_same_data(card, scans, validation)
    adopt_model_folder(folder)
    check_replaceable(folder / CARD_NAME)
    card = described(card, about, setup, scans, validation)
    card.write(folder)
    write_readme(folder, card)
    return card
