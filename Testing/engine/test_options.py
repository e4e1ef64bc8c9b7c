"""One options class serves the command, Python, the batch and Slicer, and advice fits the command at hand."""

import ast
import inspect
import re
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.batch.each import run_each
from prostate_pancreas_ai.batch.options import BatchOptions, batch_of
from prostate_pancreas_ai.cli import answers, build_parser
from prostate_pancreas_ai.cli.arguments import options_from
from prostate_pancreas_ai.cli.commands import COMMANDS
from prostate_pancreas_ai.core.advice import fit_advice, flags_in, sentences
from prostate_pancreas_ai.core.files import write_json
from prostate_pancreas_ai.core.progress import silent
from prostate_pancreas_ai.core.task import Flag, Options, task
from prostate_pancreas_ai.tasks.options.common import Image, Overwrite, writes
from Testing.helpers import box, engine_messages, rows_of, save

EVERY_COMMAND = pytest.mark.parametrize("options", COMMANDS, ids=lambda options: options.command)


def example(option):
    """A value other than the default, with what a shell or argparse could trip over."""
    flag = option.flag
    if flag.parse is bool:
        return not option.default
    if flag.choices:
        return next(choice for choice in flag.choices if choice != option.default)
    one = {int: 3, float: 0.25, Path: Path("Müller 病人/a b")}.get(flag.parse, "a b=c")
    return [one] * (flag.nargs if isinstance(flag.nargs, int) else 2) if flag.is_list else one


@EVERY_COMMAND
def test_options_come_back_whole_from_their_command_words(options):
    given = options(**{option.name: example(option) for option in options.declared()})
    assert options_from(build_parser().parse_args(given.words()), silent) == given


@EVERY_COMMAND
def test_python_takes_every_option_of_the_command(options):
    if hasattr(options, "function"):
        parameters = inspect.signature(getattr(api, options.function)).parameters
        assert {option.name for option in options.declared()} <= parameters.keys()


def test_a_batch_hands_its_tasks_options_to_every_case(ppai, phantom, tmp_path):
    save(phantom[0].array, tmp_path / "scans/a.nrrd", tuple(phantom[0].grid.spacing[::-1].tolist()))
    ppai("batch", "segment", tmp_path / "scans", "-o", tmp_path / "out", "--threshold", 0.2)
    alone = api.segment("prostate", tmp_path / "scans/a.nrrd", threshold=0.2).volumes_ml["gland"]
    usual = api.segment("prostate", tmp_path / "scans/a.nrrd").volumes_ml["gland"]
    assert float(rows_of(tmp_path / "out/cases.csv")[0]["gland_ml"]) == alone > usual


def test_a_new_task_is_a_class_and_a_function_and_its_flags_and_batch_follow(ppai, tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class CountOptions(Options):
        """Count bright voxels"""

        command = function = "count"

        image: Image
        output: Annotated[Path, writes("a folder", "DIR", "folder")]
        _: KW_ONLY
        above: Annotated[float, Flag("the darkest value that counts", parse=float)] = 0.0
        overwrite: Overwrite = False

    @batch_of(CountOptions)
    class BatchCountOptions(BatchOptions):
        command = "batch count"
        function = "batch_count"

    @task(BatchCountOptions)
    def batch_count(options, progress):
        return run_each(options)

    @task(CountOptions)
    def count(options, progress):
        summary = {"voxels": int((api.read_volume(options.image).array > options.above).sum())}
        write_json(options.output / "result.json", summary)
        return SimpleNamespace(summary=lambda: summary)

    monkeypatch.setattr(api, "count", count, raising=False)
    monkeypatch.setattr(api, "batch_count", batch_count, raising=False)
    monkeypatch.setitem(COMMANDS, CountOptions, answers.summary)
    monkeypatch.setitem(COMMANDS, BatchCountOptions, answers.batch)
    save(box((0, 2), (0, 2), (0, 2)) + box((0, 1), (0, 1), (0, 3)), tmp_path / "a.nrrd")
    (tmp_path / "a.csv").write_text("case,image,Age\na,a.nrrd,61\n")
    assert ppai("count", tmp_path / "a.nrrd", "-o", tmp_path / "one").voxels == 9
    words = "batch", "count", tmp_path / "a.csv", "-o", tmp_path / "all", "--above", 1
    assert [ppai(*words).reused, ppai(*words).reused] == [0, 1]
    assert rows_of(tmp_path / "all/results.csv") == [
        {"case": "a", "Age": "61", "status": "ok", "message": "", "voxels": "2"}
    ]
    assert replace(CountOptions("a", "b"), above=2.0).words() == ["count", "a", "--output=b", "--above=2.0"]


def message_texts():
    """Each message's own words, with X for what is filled in."""
    for place, message in engine_messages():
        pieces = [one for one in ast.walk(message) if isinstance(one, ast.Constant) and isinstance(one.value, str)]
        if isinstance(message, ast.JoinedStr):
            text = "".join(one.value if isinstance(one, ast.Constant) else "X" for one in message.values)
            # What is filled in before a capital letter, at the start, is the whole first sentence.
            yield place, re.sub(r"^X (?=[A-Z])", "X. ", text)
        else:
            yield from ((place, one.value) for one in pieces)


def test_no_command_can_advise_an_option_that_it_lacks():
    flags = {
        options: {"--device", "--json", "--help", *(one.word for one in options.declared() if not one.flag.positional)}
        for options in COMMANDS
    }
    advising = [(place, text) for place, text in message_texts() if any(map(flags_in, sentences(text)))]
    assert len(advising) > 15
    assert [place for place, text in advising if not flags_in(text) <= set().union(*flags.values())] == []
    # Only `train` and `evaluate` reach training's messages, and the command's own parser words its own.
    shared = [(place, text) for place, text in advising if not place.startswith(("training", "cli"))]
    lacking = {
        place
        for place, text in shared
        for options, own in flags.items()
        if any(flags_in(sentence) - own for sentence in sentences(options.fit_advice(text)))
    }
    assert lacking == set(), "Give the cause in the first sentence, and name flags in later ones."


def test_advice_is_dropped_or_reworded_and_the_cause_stays(ppai, tmp_path):
    text = "a --b.nii has 2 series. Choose with --series NUMBER. Or pass --roi. See: ppai train --help"
    assert fit_advice(text, {"--series", "--roi"}) == text
    assert fit_advice(text) == "a --b.nii has 2 series. See: ppai train --help"
    assert fit_advice(text, instead={"--series": "a column"}).startswith(
        "a --b.nii has 2 series. Choose with a column. S"
    )
    assert "column series" in BatchOptions.fit_advice(text)
