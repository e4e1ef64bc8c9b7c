"""The child process. It never imports slicer.

worker.py PACKAGES WORDS...   runs `ppai WORDS...`
worker.py PACKAGES            stays, and runs the words of each JSON line on standard input
worker.py PACKAGES --paths    prints where it finds its packages

PACKAGES is the private folder, or empty for a Python that has the packages itself.
"""

import io
import json
import os
import site
import sys
import sysconfig
import threading
from contextlib import redirect_stdout
from pathlib import Path

MODULE_FOLDER = str(Path(__file__).resolve().parents[1])


def isStandardLibrary(entry: str) -> bool:
    path = Path(entry).resolve()
    homes = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "platstdlib")]
    inHome = any(path.is_relative_to(home) for home in homes) or path.name in ("DLLs", "lib-dynload")
    isArchive = path.name == f"python{sys.version_info.major}{sys.version_info.minor}.zip"
    return (inHome or isArchive) and not {"site-packages", "dist-packages"} & set(path.parts)


def isolate(packages: str) -> None:
    """Leave the standard library, then ours. What other extensions put into Slicer's Python must not be seen."""
    sys.path[:] = [*filter(isStandardLibrary, sys.path), MODULE_FOLDER]
    # Slicer's .pth files have run already, and may have left import hooks and modules.
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder.__module__.startswith("_frozen_importlib")]
    for name in list(sys.modules):
        if name.partition(".")[0] not in (*sys.stdlib_module_names, "__main__"):
            del sys.modules[name]
    site.addsitedir(packages)
    # For the processes that a batch or nnU-Net starts.
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)


def serve() -> None:
    """It ends when Slicer does, or after waiting for as long as the last request allowed."""
    from prostate_pancreas_ai.cli import main

    idle = threading.Timer(0, lambda: None)
    for line in sys.stdin:
        idle.cancel()
        request = json.loads(line)
        with redirect_stdout(io.StringIO()) as printed:
            main(request["words"])
        answer = json.dumps({"request": request["request"], "printed": printed.getvalue()})
        # A library may have left half a line.
        print(f"\n{answer}", flush=True)
        idle = threading.Timer(request["idle_seconds"], os._exit, [0])
        idle.daemon = True
        idle.start()


if __name__ == "__main__":
    if packages := sys.argv.pop(1):
        isolate(packages)
    else:
        sys.path[0] = MODULE_FOLDER
    # Slicer's launcher sets this, and its ITK plugins do not fit the private SimpleITK.
    os.environ.pop("ITK_AUTOLOAD_PATH", None)

    if sys.argv[1:] == ["--paths"]:
        print(json.dumps(sys.path))
    elif sys.argv[1:]:
        from prostate_pancreas_ai.cli import run

        run()
    else:
        serve()
