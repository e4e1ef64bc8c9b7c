"""Time and memory of whole commands, and of comparing masks beside the surface-distance library."""

import tempfile
from pathlib import Path

import numpy as np
import surface_distance

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.cohort.labelled import read_case
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.markups import Markups, Point, write_markups
from prostate_pancreas_ai.imaging.formats.segment_files import segmentation_of_labels
from prostate_pancreas_ai.pipelines.hybrid.signal import MAPS
from prostate_pancreas_ai.training.recipes.hybrid.simulated import simulate_case
from Testing.benchmarks.common import measure, timed
from Testing.helpers import BIN, DATA


def report(title, *words):
    print("{}: {:.1f} s, {:.0f} MB".format(title, *measure(BIN / "ppai", *words)), flush=True)


def directly(manual, moved):
    for first, second in (
        (manual.array == 1, moved == 1),
        (manual.array == 2, moved == 2),
        (manual.array > 0, moved > 0),
    ):
        distances = surface_distance.compute_surface_distances(first, second, manual.grid.spacing)
        surface_distance.compute_robust_hausdorff(distances, 95)


def pairs(title, paths):
    seconds = []
    for manual in map(api.read_volume, paths):
        moved = np.roll(manual.array, (1, 3, -2), (0, 1, 2))
        ours = timed(
            lambda *both: api.compare(*(segmentation_of_labels(one, "") for one in both)),
            manual,
            manual.with_array(moved),
        )[0]
        seconds.append((ours, timed(directly, manual, moved)[0]))
    print(f"{title}, median of {len(seconds)}: " + "{:.3f} s; surface-distance {:.3f} s".format(*np.median(seconds, 0)))


def main(folder):
    cohort, study = read_cohort(DATA / "prostate_t2"), DATA / "prostate_dicom/ProstateX-0000"
    case = cohort.rows("test")[0]
    pairs("A prostate pair", [one.mask for one in cohort.rows("test")])
    pairs("A pancreas pair", sorted((DATA / "pancreas_labels3d").iterdir()))
    for count in (20, 200):
        rows = [f"{at},{case.mask},{case.mask}" for at in range(count)]
        (folder / "pairs.csv").write_text("\n".join(["case,mask,prediction", *rows]))
        report(f"Compare {count} cases", "batch", "compare", folder / "pairs.csv", "-o", folder / f"compare{count}")
    for count in (3, 30):
        (folder / "scans.csv").write_text("\n".join(["case,image", *(f"{at},{case.image}" for at in range(count))]))
        report(f"Segment {count} cases", "batch", "segment", folder / "scans.csv", "-o", folder / f"segment{count}")

    t2 = api.read_volume(case.image)
    write_image_file(api.Volume(np.repeat(t2.array, 10, 0), t2.affine @ np.diag([1, 1, 0.1, 1])), folder / "t2.nii.gz")
    report("Prostate, ten times the slices", "segment", "prostate", folder / "t2.nii.gz", "-o", folder / "t2.seg.nrrd")

    write_markups(Markups(points=(Point("1", np.array([25.7, 31.9, -38.5])),)), folder / "finding.mrk.json")
    report(
        "A finding from DICOM",
        "classify",
        "prostate",
        study,
        "--findings",
        folder / "finding.mrk.json",
        "-o",
        folder / "finding",
    )
    report("Lesions from DICOM", "classify", "prostate", study, "-o", folder / "heat")
    labelled = read_case(case, cohort, "prostate")
    made = simulate_case(labelled.scan, labelled.label_map(), np.random.default_rng(0), cancer=True)
    for name, volume in {
        **dict(zip(MAPS, made.maps, strict=True)),
        "gland": made.maps[0].with_array(made.gland.astype(np.uint8)),
    }.items():
        write_image_file(volume, folder / f"maps/{name}.nrrd")
    report(
        "HBR-Net-18 on a simulated gland",
        "classify",
        "prostate",
        "--maps",
        folder / "maps",
        "--mask",
        folder / "maps/gland.nrrd",
        "-o",
        folder / "hbr",
    )


with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch))
