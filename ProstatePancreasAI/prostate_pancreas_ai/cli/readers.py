"""How the commands of a reader study word their results."""

from ..core.task import Options
from .answers import batch_answer, pooled_dice_lines
from .arguments import Answer
from .console import table

_MOST_LISTED = 30


def batch_agree(options: Options) -> Answer:
    from ..core.statistics import format_estimate
    from ..review.agreement.page import answer_in_words, structure_in_words
    from ..review.agreement.summary import AIDED_IN_WORDS

    result = options.run()
    rows = [
        (
            structure_in_words(entry["name"]),
            entry["first"],
            entry["second"],
            AIDED_IN_WORDS[entry["aided"]],
            entry["cases"],
            format_estimate(entry["dice"]),
        )
        for entry in result.details.get("overlap", [])
    ]
    lines = table([("structure", "first", "second", "from the AI's mask", "cases", "mean dice (95% interval)"), *rows])
    if answers := list(map(answer_in_words, result.details.get("ai_within_readers", []))):
        lines += ["Is the AI within the readers' own disagreement?", *answers]
    if report := result.details.get("consensus_report"):
        lines += [f"The AI against the readers' consensus, in {report}:", *pooled_dice_lines(result)]
    if cohort := result.details.get("consensus"):
        lines.append(f"The consensus is the cohort {cohort}.")
    elif rows and "readings" not in result.details:
        lines.append("For the readers' consensus, and the AI against it, add --consensus.")
    return batch_answer(result, lines)


def batch_classify(options: Options) -> Answer:
    from ..core.statistics import format_estimate

    result = options.run()
    lines = [
        f"{row['model']}: AUC {format_estimate(row['auc'])} in {row['cases']} cases, {row['positive']} positive."
        for row in result.details.get("outcomes", [])
    ]
    lines += [
        f"{row['model']}: average precision {format_estimate(row['average_precision'])} on {row['lesions']} lesions."
        for row in result.details.get("detection", [])
    ]
    return batch_answer(result, lines)


def notes(options: Options) -> Answer:
    data = options.run().summary()
    return Answer(data, data["notes"])


def adjudicate(options: Options) -> Answer:
    data = options.run().summary()
    rows = [(row["case"], row["state"], row["dice"], row["about"]) for row in data["cases"]]
    lines = table([("case", "state", "lowest dice", "difference"), *rows[:_MOST_LISTED]]) if rows else []
    more = f" The worst {_MOST_LISTED} are shown; --json lists all." if rows[_MOST_LISTED:] else ""
    return Answer(data, [*lines, f"Cases on which the readers differ: {len(rows)}. Still open: {data['open']}.{more}"])
