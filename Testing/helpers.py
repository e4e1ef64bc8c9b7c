"""Small builders that many tests share."""

import ast
import csv
import html
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.segments import Mask, Segment, Segmentation
from prostate_pancreas_ai.imaging.volume import Grid
from prostate_pancreas_ai.review.stored.verdicts import Verdict
from prostate_pancreas_ai.review.workflow.store import Review

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(sys.executable).parent
DATA = Path(os.environ.get("PPAI_DATA", ROOT.parent / "shared" / "data"))


def dice(first, second):
    return 2 * np.count_nonzero(np.logical_and(first, second)) / (np.count_nonzero(first) + np.count_nonzero(second))


def box(*ranges, shape=(30, 30, 30), value=1):
    array = np.zeros(shape, np.uint8)
    array[tuple(slice(*part) for part in ranges)] = value
    return array


def save(array, path, spacing=(1, 1, 1), origin=(0, 0, 0), like=None):
    """Written by SimpleITK alone, so that our own writer takes no part."""
    image = sitk.GetImageFromArray(array)
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    if like is not None:
        image.CopyInformation(like)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, str(path))
    return path


def load(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(str(path)))


def measured(mask, **options):
    """What `measure` gives, with each structure and lesion also under its name."""
    summary = api.measure(mask, **options).summary()
    return summary | {entry["name"]: entry for entry in (*summary["structures"], *summary["lesions"])}


def rows_of(table):
    return list(csv.DictReader(table.read_text(encoding="utf-8-sig").splitlines()))


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page.read_text(encoding="utf-8"))).split())


def contents(folder):
    """Every file's bytes, but for our locks and receipts."""
    files = (path for path in folder.rglob("*") if path.is_file() and ".ppai" not in path.relative_to(folder).parts)
    return {path: path.read_bytes() for path in files}


def killed_at_step(step, action):
    """Run `action` in a child that dies just before or just after a file is put in place: step 1 is before the first.

    Returns False if it had fewer steps, and so finished.
    """
    if (child := os.fork()) == 0:
        replace, steps = Path.replace, iter(range(1, step))

        def replace_or_die(path, target):
            next(steps, None) or os._exit(9)
            replace(path, target)
            next(steps, None) or os._exit(9)

        Path.replace = replace_or_die
        try:
            action()
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, 9)
    return code == 9


def engine_messages():
    """The place and the syntax tree of each message that the engine raises."""
    engine = ROOT / "ProstatePancreasAI/prostate_pancreas_ai"
    sources = {path: path.read_text(encoding="utf-8") for path in sorted(engine.rglob("*.py"))}
    ours = set(re.findall(r"class (\w+)\((?:Ppai|Input)Error\)", "".join(sources.values())))
    for path, source in sources.items():
        for node in ast.walk(ast.parse(source)):
            if not isinstance(node, ast.Call) or not node.args:
                continue
            if ast.unparse(node.func) in ours:
                yield f"{path.relative_to(engine).as_posix()}:{node.lineno}", node.args[0]


def geometry(image):
    return np.array([*image.GetSize(), *image.GetOrigin(), *image.GetSpacing(), *image.GetDirection()])


def read_dicom(folder):
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def named(masks, affine=None):
    """A segmentation from {name: array}."""
    grid = Grid(next(iter(masks.values())).shape, np.eye(4) if affine is None else affine)
    return Segmentation(
        grid, tuple(Segment(name, Mask.of(mask), at) for at, (name, mask) in enumerate(masks.items(), 1))
    )


def reviewed(folder, pairs, organ="prostate", reader="Ann"):
    """A review of {case: (scan, mask)} in which the reader has accepted every mask."""
    for name, (scan, _) in pairs.items():
        write_image_file(scan, folder / "scans" / f"{name}.nrrd", compress=False)
    review = Review(folder / "review", reader, folder / "scans", organ)
    for case in review.cohort.named(pairs):
        review.save(case, pairs[case.id][1], Verdict("accepted"))
    return review


def without_torch(*words):
    """Run the command in a process of its own, which fails if anything imported torch."""
    script = "import sys; from prostate_pancreas_ai.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, *words, "--json"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout)


def undrawn(charts, kinds):
    """Stands in for `draw_charts`, where a test does not look at the charts."""
    return {kind: kind.encode() for kind in kinds}
