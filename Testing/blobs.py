"""SIMULATED scans of a body with a bright orb, which holds a dark pip. A network learns them in seconds."""

import numpy as np

from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.imaging.volume import Volume
from Testing.helpers import named

SHAPE = (24, 40, 40)
AFFINE = np.array([[3.0, 0, 0, -50], [0, 3, 0, -70], [0, 0, 4, 10], [0, 0, 0, 1]])


def blob_case(seed):
    """A CT, and the arrays of its two structures."""
    random = np.random.default_rng(seed)
    mm = np.moveaxis(np.indices(SHAPE), 0, -1) * (4, 3, 3) - (46, 58, 58)
    from_orb = np.linalg.norm(mm - random.uniform((-10, -10, 8), (10, 10, 16)), axis=-1)
    orb = from_orb < random.uniform(24, 28)
    pip = from_orb < 12
    hu = np.where(np.linalg.norm(mm[..., 1:], axis=-1) < 56, 30, -1000)
    hu = np.select([pip, orb], [-80, 190], hu) + random.normal(0, 8, SHAPE)
    return Volume(hu.astype(np.int16), AFFINE), {"Orb": orb, "Pip": pip}


def write_blobs(folder, count, names=("Orb", "Pip"), first=0):
    """The scans go into folder/images, and masks with `names` into folder/masks."""
    for seed in range(first, first + count):
        scan, masks = blob_case(seed)
        write_image_file(scan, folder / "images" / f"c{seed}.nrrd", compress=False)
        if names:
            write_blob_mask(folder / "masks" / f"c{seed}.seg.nrrd", {name: masks[name] for name in names})
    return folder


def write_blob_mask(path, masks, affine=AFFINE):
    write_segmentation(named(masks, affine), path)


def with_small_patches(monkeypatch):
    monkeypatch.setattr("prostate_pancreas_ai.training.recipes.structures.planner._PATCH_VOXELS", 24 * 32 * 32)
    monkeypatch.setattr("prostate_pancreas_ai.training.model_run._draw_curve", lambda curve, folder: None)
    monkeypatch.setattr("prostate_pancreas_ai.training.loop._CHECKPOINTS_PER_RUN", 2)
