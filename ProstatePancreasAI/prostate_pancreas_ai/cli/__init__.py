"""The `ppai` command. It loads only options classes until a task runs."""

import gc
import json
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from .. import __version__
from ..core.errors import as_json, describe
from ..core.files import remove_stale_drafts
from ..core.workbook import folder_beside
from ..models.device import on_device
from .arguments import Parser, options_from
from .commands import add_commands
from .console import progress_display


def build_parser() -> Parser:
    parser = Parser(prog="ppai", description="Prostate MRI and pancreas CT. For research only.")
    parser.add_argument("--version", action="version", version=f"ppai {__version__}")
    add_commands(parser)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if arguments is None else list(arguments)
    parsed = None
    try:
        parsed = build_parser().parse_args(words or ["--help"])
        with on_device(parsed.device), progress_display(parsed.options_class.long_running) as progress:
            options = options_from(parsed, progress)
            for output in (*options.paths("file"), *options.paths("folder")):
                remove_stale_drafts(output.parent)
                remove_stale_drafts(output)
            answer = parsed.handler(options)
            if (workbook := options.named_workbook) and workbook.exists():
                answer.lines.append(f"The tables are in {workbook}, and all the results in {folder_beside(workbook)}.")
    except KeyboardInterrupt:
        print("ppai: interrupted.", file=sys.stderr)
        return 130
    except Exception as error:
        if os.environ.get("PPAI_DEBUG"):
            traceback.print_exc()
        failure = as_json(error)
        if parsed:
            failure["error"] = parsed.options_class.fit_advice(describe(error))
        print(f"ppai: {failure['error']}", file=sys.stderr)
        if "--json" in words:
            print(json.dumps(failure))
        return int(failure["exit_code"])
    print(json.dumps(answer.data, allow_nan=False) if parsed.json else "\n".join(answer.lines))
    if answer.problem:
        print(f"ppai: {answer.problem}", file=sys.stderr)
    return 2 if answer.problem else 0


def run() -> None:
    """The entry point of a process."""
    if not os.environ.get("PPAI_DEBUG"):
        # ITK's file libraries print their complaints from C; the user gets our one line instead.
        sys.stderr = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")
        with Path(os.devnull).open("wb") as sink:
            os.dup2(sink.fileno(), 2)
    # At Python's own setting, searching for garbage takes a tenth of a short command, most of it during imports.
    gc.set_threshold(100_000)
    # A scheduler's or a user's kill then unwinds like Ctrl+C, and leaves no draft and no worker.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        code = main()
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough; Python would complain again on closing.
        os._exit(141)
    gc.freeze()  # spares a last search
    sys.exit(code)
