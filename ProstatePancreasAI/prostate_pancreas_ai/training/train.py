"""From a recipe and a cohort to a whole model folder: weights, card and README."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..anatomy.legend_option import legends_of_first_and_further
from ..anatomy.targets import target_of
from ..cohort.case import Cohort
from ..cohort.cases import read_cohort
from ..core.errors import InputError, PpaiError, needs_extra, private
from ..core.ownership import own_folder
from ..core.progress import Notice, Progress, part_of
from ..core.task import task
from ..migrations.training import adopt_model_folder, clear_pancreas_run
from ..models.card import ModelCard
from ..models.catalogue import Entry, find_model, remember_model
from ..models.seen import models_in
from .card_only import rewrite_card
from .card_text import usual_validation_fraction
from .evaluation.evaluate import for_card, measure
from .evaluation.selection import has_test_rows
from .model_folder import check_free, discard_unfinished, publish, start_staging, work_folder
from .options import TrainOptions
from .recipes.registry import FINE_TUNING, RECIPES, STRUCTURES, recipe_name
from .recipes.structures.cases import with_cases_chosen
from .results import TrainedModel
from .run_setup import Setup
from .scans import list_scans

_TRAINING_SHARE = 0.97


def _starting_point(options: TrainOptions) -> Entry | None:
    if not options.from_model:
        return None
    base = find_model(options.from_model)
    own = recipe_name(base.card)
    if own not in FINE_TUNING:
        raise InputError(
            f"{base.card.name} cannot be fine-tuned. Start from {', '.join(FINE_TUNING)}, or a model made from one."
        )
    if options.recipe not in (None, own):
        raise InputError(f"{base.card.name} was made by the recipe {own}, not {options.recipe}. Leave out the recipe.")
    if Path(options.output).resolve() in [model.folder.resolve() for model in models_in(base)]:
        raise InputError(
            f"{private(options.output)} holds the model to start from. Choose another folder for the new one."
        )
    return base


def _setup(options: TrainOptions, name: str | None, base: Entry | None) -> Setup:
    if name not in RECIPES:
        lacking = f"There is no recipe {name}" if name else "Give --from MODEL or a recipe"
        raise InputError(f"{lacking}. The recipes are {', '.join(RECIPES)}.")
    fraction = options.validation_fraction
    fraction = usual_validation_fraction(bool(base)) if fraction is None else fraction
    if (options.steps is not None and options.steps < 1) or options.seed < 0 or not 0 <= fraction < 1:
        raise InputError("Give at least 1 step, a seed of 0 or more, and a validation fraction from 0 to under 1.")
    if options.data is None and RECIPES[name].needs_data:
        raise InputError(f"The recipe {name} needs a cohort. Give it with --data.")
    if options.grid if RECIPES[name].patches else options.enhance or options.unfreeze or options.pixels:
        raise InputError(
            "--enhance, --unfreeze and --pixels are for the recipes that score findings or glands, "
            "and --grid for prostate-vit."
        )
    if options.labels and (RECIPES[name].patches or not RECIPES[name].needs_data):
        raise InputError(f"The recipe {name} reads no label maps. Leave out --labels.")
    if options.networks < 1 or (options.networks > 1 and not RECIPES[name].takes_networks):
        raise InputError("--networks is for the recipe prostate-zones, and takes 1 or more.")
    if options.organ and name != STRUCTURES:
        raise InputError(f"The recipe {name} has structures of its own. Leave out --organ.")
    also = tuple(map(str, options.also))
    legend, also_legends = legends_of_first_and_further(options.labels, also)
    cohort = replace(read_cohort(options.data or ""), legend=legend) if legend else None
    return Setup(
        Path(options.data or ""),
        options.seed,
        fraction,
        options.pretrained and not base,
        also=also,
        without=tuple(sorted(options.without)),
        cache=work_folder(Path(options.output)),
        grid=tuple(options.grid or ()),
        cohort=cohort,
        base=base,
        networks=options.networks,
        also_legends=also_legends,
        organ=target_of(options.organ).name if options.organ else "",
    )


def _with_test_results(card: ModelCard, setup: Setup, staged: Path, progress: Progress) -> ModelCard:
    """A test row that cannot be scored must not cost the training. The model is then kept, unmeasured."""
    needs_data = RECIPES[recipe_name(card)].needs_data
    if card.results or (needs_data and not has_test_rows(list_scans(setup.cohort or setup.data, card.organ))):
        return card
    try:
        return replace(card, results=for_card(measure(Entry(staged, card), setup.cohort or setup.data, None, progress)))
    except PpaiError as error:
        progress(1.0, Notice(f"The test rows could not be scored: {error}"))
        return card


def _trained(name: str, setup: Setup, options: TrainOptions, progress: Progress) -> ModelCard:
    folder = Path(options.output)
    staged = start_staging(folder)
    if method := RECIPES[name].patches:
        with needs_extra("torch", "Training"):
            from .recipes.findings.patch_classifiers import PatchRun, train_patch_classifier

        steps = options.steps or RECIPES[name].steps
        unfreeze = method.unfreeze if options.unfreeze is None else options.unfreeze
        run = PatchRun(
            name, steps, setup.seed, setup.without, tuple(options.enhance), unfreeze, setup.also, options.pixels
        )
        return train_patch_classifier(run, setup, folder.absolute().name, staged, progress)
    with needs_extra("torch", "Training"):
        from .fine_tune import fine_tune
        from .model_run import Places, run_recipe

    places = Places(folder, staged)
    if name == STRUCTURES:
        setup = with_cases_chosen(setup, progress)
    if setup.base:
        return fine_tune(setup, options.steps, places, options.overwrite, progress)
    card = run_recipe(name, setup, options.steps, places, options.overwrite, part_of(progress, 0, _TRAINING_SHARE))
    return _with_test_results(card, setup, staged, part_of(progress, _TRAINING_SHARE, 1))


def train_on(options: TrainOptions, progress: Progress, cohort: Cohort | None = None) -> ModelCard:
    """`cohort` stands for `options.data`, where the caller has read it already."""
    folder = Path(options.output)
    base = _starting_point(options)
    name = recipe_name(base.card) if base else options.recipe
    setup = _setup(options, name, base)
    setup = replace(setup, cohort=cohort or setup.cohort)
    assert name
    origins = [model.folder for model in models_in(base)] if base else []
    with own_folder(folder, [*setup.also, *origins]):
        adopt_model_folder(folder)
        check_free(folder, options.overwrite)
        clear_pancreas_run(folder, options.restart)
        if options.restart:
            discard_unfinished(folder)
        card = _trained(name, setup, options, progress)
        publish(folder, card)
    return card


@task(TrainOptions)
def train(options: TrainOptions, progress: Progress) -> TrainedModel:
    """Train on the cohort's `train` rows, and measure on its `test` rows. Repeating an interrupted call resumes it.

    With `from_model`, that model is fine-tuned, judged against the new one, and the recipe may be None.
    """
    if options.card_only:
        return TrainedModel.of(rewrite_card(options))
    card = train_on(options, progress)
    if options.from_model or options.recipe == STRUCTURES:
        # Where the home folder is read-only, as on many clusters, the model is still there under its path.
        with suppress(InputError):
            remember_model(options.output)
    return TrainedModel.of(card)
