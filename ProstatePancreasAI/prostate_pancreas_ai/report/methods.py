"""The sentences of a report that say how its masks came to be."""

from collections import Counter
from collections.abc import Iterable, Sequence

from .. import __version__
from ..core import statistics
from ..measure.options import MetricOptions
from ..review.stored.consensus import CONSENSUS_RULE
from ..review.stored.references import ADJUDICATED, AIDED, MAYBE_AIDED
from ..review.stored.verdicts import CONSENSUS
from .outcome import Made, Outcome

COPY_OF_AI = "copy of the AI's"
COPY_OF_READER = "copy of a reader's"
_HOW = {
    "automatic": "the unedited output of {by}",
    "guided": "the unedited output of {by}, within a region that a person gave",
    "edited": "edited or redrawn by a person, starting from the output of {by}",
    "assisted": "drawn or corrected by a person with AI assistance ({by})",
    "blind": "drawn by a reader who had not seen the AI's mask",
    "shown": "drawn by a reader who had been shown the AI's mask",
    "manual": "declared to be drawn by hand",
    "semi-automatic": "declared to have begun from the AI's mask",
    COPY_OF_AI: "all but identical to the AI's mask in one structure or more, and so taken to have begun from it",
    COPY_OF_READER: "identical to another reader's, and so not taken for independent work",
    "unrecorded": "taken as given, with no record of how {they} made",
    ADJUDICATED: "settled by an adjudicator, from the outlines of readers who had not seen the AI's mask",
    ADJUDICATED + AIDED: "settled by an adjudicator, from outlines of which some or all began from the AI's mask",
    CONSENSUS: "the unadjudicated consensus of readers who had not seen the AI's mask",
    CONSENSUS + AIDED: "the unadjudicated consensus of outlines of which some or all began from the AI's mask",
    CONSENSUS + MAYBE_AIDED: "the unadjudicated consensus of outlines that may have begun from the AI's mask",
}
LED_BY_AI = (
    "automatic",
    "guided",
    "edited",
    "shown",
    "semi-automatic",
    COPY_OF_AI,
    ADJUDICATED + AIDED,
    CONSENSUS + AIDED,
)
OF_UNKNOWN_ORIGIN = ("unrecorded", COPY_OF_READER)
LESION_RULE = "Lesions are 26-connected and matched one to one at an IoU of at least 0.10, as in the PI-CAI challenge."


def how_compared(options: MetricOptions, whose: str) -> str:
    percentile = f"{options.percentile:g}"
    return (
        f"Masks were compared with ProstatePancreasAI {__version__} in patient space, on {whose} voxel lattice, with "
        "nearest-neighbour resampling where grids differed. Dice is 2TP / (2TP + FP + FN). Surface distances are "
        f"weighted by surface area (Nikolov et al., arXiv:1809.04430). HD{percentile} is the larger of the two "
        f"directed distances at percentile {percentile}; ASSD is the mean over both surfaces; surface Dice is the "
        f"share of both surfaces within {options.tolerance_mm:g} mm of the other."
    )


def how_resampled(patients: int, which: str = "Intervals") -> str:
    fewest = statistics.FEWEST_FOR_INTERVAL
    if patients < fewest:
        return f"No intervals are given, since they take {fewest} or more patients."
    return (
        f"{which} are 95% percentile intervals from {statistics.RESAMPLES} bootstrap resamples of patients. A figure "
        f"has none if it rests on fewer than {fewest} patients, or on fewer than {fewest} in a group that it compares."
    )


def how_areas_were_estimated(is_clustered: bool, are_compared: bool) -> str:
    what = "95% intervals of the AUC, and paired tests between AUCs," if are_compared else "95% intervals of the AUC"
    extension = ", with Obuchowski's extension to several rows of one patient (Biometrics 1997, 53:567)"
    return f"{what} are by the method of DeLong et al. (Biometrics 1988, 44:837){extension if is_clustered else ''}."


def how_in_words(kind: str, by: str, count: int = 1) -> str:
    how = _HOW[kind].format(by=by, they="it was" if count == 1 else "they were")
    return how + (f", with AI assistance ({by})" if kind == "blind" and by else "")


def account_of(subject: str, masks: Iterable[Made]) -> str:
    """`subject` holds {mask}, which becomes singular or plural."""
    counts = Counter((made["kind"], " and ".join(made["by"])) for made in masks)
    total = counts.total()
    clauses = []
    for (kind, by), count in counts.most_common():
        clauses.append(f"{'was' if count == 1 else 'were'} {how_in_words(kind, by, count)}")
    if total == 1:
        return f"The {subject.replace('{mask}', 'mask', 1)} {clauses[0]}."
    several = subject.replace("{mask}", "masks", 1)
    if len(clauses) == 1:
        return f"All {total} {several} {clauses[0]}."
    counted = (f"{count} {clause}" for (_, count), clause in zip(counts.most_common(), clauses, strict=True))
    return f"Of the {total} {several}, {'; '.join(counted)}."


def _training_account(source: str, outcomes: Sequence[Outcome]) -> str:
    model = "The model" if source == "prediction" else f"The model behind “{source}”"
    seen = Counter(outcome["seen"] for outcome in outcomes)
    if seen[True] == len(outcomes):
        return f"{model} trained on every scan, so its figures do not show how it does on new ones."
    if seen[True]:
        return f"{model} trained on {seen[True]} of the {len(outcomes)} scans; those are reported apart."
    if seen[False] == len(outcomes):
        return f"{model} did not train on any of the scans."
    return ""


def warnings_about(sources: Sequence[dict[str, Outcome]]) -> list[str]:
    """What a reader must know before the figures. Each entry is one case's outcomes, by source."""
    notes = [
        _training_account(source, outcomes)
        for source, outcomes in _by_source(sources).items()
        if any(outcome["seen"] for outcome in outcomes)
    ]
    if led := sum(made["kind"] in LED_BY_AI for made in _references(sources)):
        share = "The reference mask" if len(sources) == 1 else f"{led} of the {len(sources)} reference masks"
        notes.append(f"{share} began from an AI's mask, so agreement with that AI is higher than a blind reader's.")
    return notes


def _references(sources: Sequence[dict[str, Outcome]]) -> list[Made]:
    return [next(iter(case.values()))["reference"] for case in sources]


def _by_source(sources: Sequence[dict[str, Outcome]]) -> dict[str, list[Outcome]]:
    return {source: [case[source] for case in sources] for source in (sources[0] if sources else ())}


def how_masks_were_made(sources: Sequence[dict[str, Outcome]]) -> list[str]:
    if not sources:
        return []
    sentences = [account_of("reference {mask}", _references(sources))]
    if any(made["kind"].startswith(CONSENSUS) for made in _references(sources)):
        sentences.append(CONSENSUS_RULE)
    for source, outcomes in _by_source(sources).items():
        if usable := [outcome["prediction"] for outcome in outcomes if not outcome["problem"]]:
            sentences.append(
                account_of("predicted {mask}" if source == "prediction" else f"{{mask}} of {source}", usable)
            )
        sentences.append(_training_account(source, outcomes))
    return [sentence for sentence in sentences if sentence]
