"""From an options class to a command's flags, and from the flags back to options."""

import argparse
from collections.abc import Callable
from dataclasses import MISSING
from typing import Any, NamedTuple, NoReturn

from ..core.errors import InputError
from ..core.progress import Progress
from ..core.task import Option, Options
from ..models.device import DEVICES


class Answer(NamedTuple):
    data: dict[str, Any]
    lines: list[str]
    problem: str = ""
    """Part of the work failed; the rest is in `data`."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See: {self.prog} --help")


Handler = Callable[[Any], Answer]
"""Is given the command's options."""


def _add_option(parser: Parser, option: Option) -> None:
    flag = option.flag
    settings: dict[str, Any] = {"help": flag.help.replace("%", "%%")}
    if flag.parse is bool:
        settings["action"] = "store_false" if option.default else "store_true"
    else:
        settings |= {"type": flag.parse, "metavar": flag.metavar, "choices": flag.choices, "nargs": flag.nargs}
    if flag.repeated:
        settings["action"] = "extend" if flag.nargs else "append"
    if flag.bare:
        settings |= {"nargs": "?", "const": flag.bare}
    if flag.positional:
        if not option.is_required:
            settings["nargs"] = "?"
        parser.add_argument(option.name, **settings)
    else:
        words = ("-o", option.word) if option.name == "output" else (option.word,)
        parser.add_argument(*words, dest=option.name, required=option.is_required, default=None, **settings)


def add_command(commands: Any, options: type[Options], handler: Handler) -> None:
    parser = commands.add_parser(options.command.split()[-1], help=options.__doc__, description=options.__doc__)
    for option in options.declared():
        _add_option(parser, option)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    about_device = "default: PPAI_DEVICE, or auto, which uses a GPU if there is one"
    parser.add_argument("--device", choices=DEVICES, help=about_device if options.uses_networks else argparse.SUPPRESS)
    parser.set_defaults(options_class=options, handler=handler)


def options_from(parsed: argparse.Namespace, progress: Progress) -> Options:
    """A flag that was left out keeps the class's default."""
    given = {
        option.name: value
        for option in parsed.options_class.declared()
        if (value := getattr(parsed, option.name)) is not None or option.default is MISSING
    }
    return parsed.options_class(**given, progress=progress)
