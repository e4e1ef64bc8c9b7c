"""A task is an options class and a function. Its flags, keywords, batch and Slicer's arguments follow from the class.

Options classes import nothing heavy: `ppai --help` and Slicer's own process load them all.
"""

import importlib
import inspect
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import wraps
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, ParamSpec, TypeVar, get_args

from .advice import fit_advice
from .errors import InputError
from .files import check_not_input
from .ownership import own_folder
from .progress import Progress, silent
from .replaced import keeping_what_is_replaced
from .workbook import copied_afterwards, folder_beside

_COLUMNS = {
    f"--{flag}": f"the table's column {column}"
    for flag, column in {"series": "series", "t2": "image", "adc": "adc", "high-b": "high_b", "psa": "psa"}.items()
}


@dataclass(frozen=True)
class Flag:
    """How a field appears on the command line. A field without one is for Python alone."""

    help: str = ""
    metavar: str | tuple[str, ...] | None = None
    parse: Callable[[str], Any] = str
    """bool makes a switch, and Path an input that is never written over."""
    name: str | None = None
    """Where it is not the field's own name with dashes."""
    positional: bool = False
    required: bool = False
    """By the command, although Python can do without."""
    choices: Collection[str] | None = None
    repeated: bool = False
    nargs: int | str | None = None
    bare: str | None = None
    """The value when the flag is given without one."""
    writes: Literal["file", "folder"] | None = None
    per_case: bool = False
    """A batch takes it from each case, if at all. Every other option becomes a flag of the batch."""

    @property
    def is_list(self) -> bool:
        return self.repeated or self.nargs not in (None, "?")


class Option(NamedTuple):
    name: str
    flag: Flag
    default: Any
    annotation: Any

    @property
    def word(self) -> str:
        dashed = self.name.replace("_", "-")
        return self.flag.name or (f"--no-{dashed}" if self.default is True else f"--{dashed}")

    @property
    def is_required(self) -> bool:
        may_be_none = type(None) in get_args(self.annotation.__origin__)
        return self.flag.required or (self.default is MISSING and not may_be_none)

    @staticmethod
    def values(given: Any) -> list[Any]:
        if isinstance(given, Mapping):
            return list(given.values())
        if isinstance(given, list | tuple):
            return list(given)
        return [] if given is None else [given]


@dataclass(frozen=True)
class Options:
    command: ClassVar[str]
    """The words after `ppai`. The class's docstring is the command's help."""
    function: ClassVar[str]
    """The name that the package exports the task's function under."""
    uses_networks: ClassVar[bool] = True
    long_running: ClassVar[bool] = False
    writes_workbook: ClassVar[bool] = False
    """Into its output folder. The output may then be named as a workbook."""

    progress: Progress = field(default=silent, kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        for option in self.declared():
            given = getattr(self, option.name)
            if option.flag.is_list and isinstance(given, Iterator | set):
                object.__setattr__(self, option.name, tuple(given))
            choices = option.flag.choices
            if choices and given is not None and given not in choices:
                raise InputError(f"There is no {option.name} {given!r}. Choose {' or '.join(choices)}.")

    @classmethod
    def declared(cls) -> list[Option]:
        """The fields that have a flag, in the order of Python's arguments."""
        return [
            Option(entry.name, flag, entry.default, entry.type)
            for entry in sorted(fields(cls), key=lambda field: field.kw_only is True)
            for flag in getattr(entry.type, "__metadata__", ())[-1:]
        ]

    def keywords(self) -> dict[str, Any]:
        """What differs from the defaults."""
        changed = [entry.name for entry in fields(self) if getattr(self, entry.name) is not entry.default]
        return {name: getattr(self, name) for name in changed}

    def run(self) -> Any:
        """Call the task's function, which loads only now."""
        function = getattr(importlib.import_module("..", __package__), self.function)
        return function(**self.keywords())

    @classmethod
    def fit_advice(cls, message: str) -> str:
        """So that it names only this command's options. In a cohort, what belongs to one case is a column."""
        options = cls.declared()
        flags = {"--json", "--device", "--help", *(option.word for option in options if not option.flag.positional)}
        takes_cohort = any(option.flag.metavar == "COHORT" for option in options)
        return fit_advice(message, flags, _COLUMNS if takes_cohort else {})

    def words(self) -> list[str]:
        """The arguments of `ppai` that mean the same. Images and masks must be given as files."""
        positionals: list[str] = []
        flags: list[str] = []
        for option in self.declared():
            given = getattr(self, option.name)
            texts = [str(value) for value in option.values(given)]
            if option.flag.positional:
                positionals += [f"./{text}" if text.startswith("-") else text for text in texts]
            elif not texts or given == option.default:
                continue
            elif option.flag.parse is bool:
                flags.append(option.word)
            elif option.flag.is_list and not option.flag.repeated:
                flags += [option.word, *texts]
            else:
                flags += [f"{option.word}={text}" for text in texts]
        return [*self.command.split(), *positionals, *flags]

    @property
    def named_workbook(self) -> Path | None:
        """An output folder whose name ends in .xlsx is meant as one."""
        return next(
            (path for path in self.paths("folder") if path.suffix.lower() == ".xlsx" and not path.is_dir()), None
        )

    def paths(self, writes: str | None = None) -> list[Path]:
        """The inputs that were given as paths; or the outputs of one kind."""
        return [
            Path(value)
            for option in self.declared()
            if option.flag.parse is Path and option.flag.writes == writes
            for value in option.values(getattr(self, option.name))
            if isinstance(value, str | os.PathLike)
        ]


Arguments = ParamSpec("Arguments")
Given = TypeVar("Given", bound=Options)
Result = TypeVar("Result")


def task(
    options_class: Callable[Arguments, Given],
) -> Callable[[Callable[[Given, Progress], Result]], Callable[Arguments, Result]]:
    """Callers give the class's fields as arguments. While the function runs, its output folder is locked,
    and a file that it replaces is kept.
    """

    def decorate(function: Callable[[Given, Progress], Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            options = options_class(*arguments, **keywords)
            inputs = options.paths()
            for path in options.paths("file"):
                check_not_input(path, inputs)
            with ExitStack() as held:
                if workbook := options.named_workbook:
                    if not options.writes_workbook:
                        raise InputError(f"{options.command} writes no workbook. Give a folder for the results.")
                    held.enter_context(copied_afterwards(workbook, getattr(options, "overwrite", False), inputs))
                    into_folder: dict[str, Any] = {"output": folder_beside(workbook)}
                    options = replace(options, **into_folder)
                for folder in options.paths("folder"):
                    held.enter_context(own_folder(folder, inputs))
                for path in options.paths("file"):
                    held.enter_context(keeping_what_is_replaced(path))
                return function(options, options.progress)

        parameters = inspect.signature(options_class).parameters.values()
        plain = [parameter.replace(annotation=inspect.Parameter.empty) for parameter in parameters]
        run.__dict__["__signature__"] = inspect.Signature(plain)
        return run

    return decorate
