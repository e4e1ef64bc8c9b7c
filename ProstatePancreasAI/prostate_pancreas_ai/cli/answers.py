"""Run a task and word its result. `summary` serves any task whose result has one."""

from typing import TYPE_CHECKING, Any

from ..core.task import Options
from ..tasks.options.prepare import EnhanceOptions
from ..tasks.wording import result_lines, scored_rows
from .arguments import Answer
from .console import table

if TYPE_CHECKING:
    from ..batch.run import BatchResult


def written(options: Options, data: dict[str, Any], lines: list[str]) -> Answer:
    output = getattr(options, "output", None)
    if output is None:
        return Answer(data, lines)
    return Answer({"output": str(output), **data}, [*lines, f"Wrote {output}"])


def summary(options: Options) -> Answer:
    data = options.run().summary()
    return written(options, data, result_lines(data))


def classify_prostate(options: Options) -> Answer:
    data = options.run().summary()
    return written(options, data, [*table(scored_rows(data)), *result_lines(data)])


def enhance(options: EnhanceOptions) -> Answer:
    options.run()
    data = {"steps": options.steps}
    return written(options, data, result_lines(data))


def convert(options: Options) -> Answer:
    notes = options.run()
    return written(options, {"notes": notes}, notes)


def export_nnunet(options: Options) -> Answer:
    data = options.run()
    wrote = "Wrote {training_cases} training and {test_cases} test cases to {output}".format(**data)
    return Answer(data, [*data.get("notes", []), wrote])


def demo(options: Options) -> Answer:
    data = options.run()
    lines = ["SYNTHETIC phantoms, not patients: the figures show the workflow, not the model's accuracy."]
    lines += result_lines(data)
    return Answer(data, lines + [f"{kind.capitalize()}: {data[kind]}" for kind in ("mask", "picture", "report")])


def batch_answer(result: "BatchResult", lines: list[str]) -> Answer:
    data = result.summary()
    lines += [
        f"{case['case']}: {case['status']}. {case['message']}" for case in data["cases"] if case["status"] != "ok"
    ]
    lines += data.get("notes", [])
    wrote = "" if result.is_refused else f" Wrote {data.get('report', result.folder)}"
    lines.append(
        f"{data['ok']} done ({data['reused']} from an earlier run), {data['declined']} declined, "
        f"{data['failed']} failed.{wrote}"
    )
    failed = [case for case in data["cases"] if case["status"] == "failed"]
    if not failed:
        return Answer(data, lines)
    count = f"{len(failed)} of {len(data['cases'])} cases failed."
    return Answer(data, lines, f"{count} The first is {failed[0]['case']}: {failed[0]['message']}")


def batch(options: Options) -> Answer:
    return batch_answer(options.run(), [])


def pooled_dice_lines(result: "BatchResult") -> list[str]:
    from ..core.statistics import format_estimate

    columns = ("name", "source", "cases", "missed", "spurious")
    rows = []
    for pooled in (*result.details["structures"], *result.details["seen_structures"]):
        source = f"{pooled['source']} (training scans)" if pooled["seen"] else pooled["source"]
        counts = (pooled["cases"], pooled["missed"], pooled["spurious"])
        if pooled["cases"]:
            rows.append([pooled["name"], source, *counts, format_estimate(pooled["metrics"]["dice"])])
    return table([(*columns, "mean dice (95% interval)"), *rows])


def batch_compare(options: Options) -> Answer:
    result = options.run()
    return batch_answer(result, pooled_dice_lines(result))
