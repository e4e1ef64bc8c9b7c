"""Follow-up on real scans: under known movements, on the patients who have two CTs, and on pairs of other patients.

The later exams of the first part are simulated: moved, resampled, with noise, a bias field and a warped outline.
"""

from itertools import combinations, pairwise

import numpy as np
from scipy import ndimage

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.imaging.rigid import Exam, register_exams
from prostate_pancreas_ai.imaging.volume import Volume
from prostate_pancreas_ai.tasks.follow_up.exams import fault_of
from Testing.helpers import DATA
from Testing.later_exams import exam, middle, moved, movement


def redrawn(organ, random):
    """As by another reader: the outline wanders by about 1.5 mm."""
    spacing = organ.grid.spacing
    padded = np.pad(organ.array, 3)
    depth = ndimage.distance_transform_edt(padded, spacing) - ndimage.distance_transform_edt(~padded, spacing)
    wander = ndimage.gaussian_filter(random.normal(size=padded.shape), 6 / spacing)
    grid = organ.grid.region(tuple(slice(-3, size + 3) for size in organ.array.shape))
    return Volume(depth + 1.5 * wander / wander.std() > 0, grid.affine)


def known_movement(one, name, size_mm, spacing, random):
    inside = one.organ.grid.positions(np.argwhere(one.organ.array))
    places = [inside[random.integers(len(inside))]]
    for _ in range(2):
        far = inside[np.linalg.norm(inside[:, None] - places, axis=2).min(1) > 18]
        places.append(far[random.integers(len(far))])
    matrix = movement(middle(one.organ), random.uniform(-12, 12, 3), random.uniform(-60, 60, 3))
    earlier = {"Lesion 1": (places[0], 5), "Lesion 2": (places[1], 4)}
    later = {"Lesion 1": (places[2], 4), "Lesion 2": (places[0], 6.5)}
    before = exam(one.scan, one.organ, name, earlier, size_mm=size_mm)
    scan, mask = exam(one.scan, redrawn(one.organ, random), name, later, matrix, spacing, size_mm, seed=1)
    if name == "Prostate":
        scan = scan.with_array(scan.array * np.linspace(0.7, 1.3, scan.array.shape[1], dtype=np.float32)[:, None])
    result = api.follow_up(before, (scan, mask))
    error = np.linalg.norm(moved(result.fit.matrix, inside) - moved(matrix, inside), axis=1).max()
    fates = [(row["before_name"], row["after_name"]) for row in result.lesions]
    is_right = fates == [("Lesion 1", "Lesion 2"), ("Lesion 2", None), (None, "Lesion 1")]
    return error, is_right, result.lesions[0]["change_percent"] or np.nan


def exam_of(scan, mask):
    drawn = mask.mask()
    region = mask.grid.region(drawn.box)
    near = scan.cropped(scan.grid.box_within(region.corners(), 80))
    return Exam(near.with_array(near.array.copy()), Volume(drawn.voxels, region.affine))


def fits(title, pairs, is_ct):
    found = [register_exams(*pair, is_ct) for pair in pairs]
    dice, correlation = ([getattr(fit, name) for fit in found] for name in ("dice", "correlation"))
    print(
        f"{title}: {sum(bool(fault_of(fit, is_ct)) for fit in found)} of {len(found)} refused; Dice {min(dice):.2f} to "
        f"{max(dice):.2f}, correlation {min(correlation):.2f} to {max(correlation):.2f}",
        flush=True,
    )


def movements(title, exams, *settings):
    random = np.random.default_rng(0)
    errors, right, growth = np.array([known_movement(one, title, *settings, random) for one in exams]).T
    print(
        f"{title}, {len(exams)} moved: largest error in the organ {np.median(errors):.2f} mm (median), "
        f"{errors.max():.2f} mm (worst); all three lesions right in {right.sum():.0f}; a growth of 120% read as "
        f"{growth.min():.0f} to {growth.max():.0f}%",
        flush=True,
    )


def main():
    cases = read_cohort(DATA / "prostate_t2").rows("test")
    glands = [exam_of(api.read_volume(case.image), api.read_segmentation(case.mask)) for case in cases]
    movements("Prostate", glands, (120, 120, 100), (0.7, 0.7, 3.3))
    fits("Other patients' prostates", combinations(glands, 2), False)
    cases = read_cohort(DATA / "abdomen_whole").cases
    by_patient = {}
    for case in (case for case in cases if sum(other.person == case.person for other in cases) > 1):
        scan = api.read_volume(case.image)
        by_patient.setdefault(case.person, []).append(exam_of(scan, api.segment("pancreas", scan).segmentation))
    for patient, exams in by_patient.items():
        fits(patient, combinations(exams, 2), True)
    firsts = [exams[0] for exams in by_patient.values()]
    movements("Pancreas", firsts, (280, 200, 170), (1.0, 1.0, 4.0))
    fits("Other patients' pancreases", pairwise(firsts), True)


if __name__ == "__main__":
    main()
