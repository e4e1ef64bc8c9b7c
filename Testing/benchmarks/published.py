"""The published models beside their publishers' code: the real architectures with random weights, on the same crop.

Run as: python -m Testing.benchmarks.published [totalsegmentator] [picai] [panorama]
With OMP_NUM_THREADS=1, both sides take one thread. Memory is that of the largest process.
"""

import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.resample import resample
from prostate_pancreas_ai.imaging.splines import cubic, respaced
from prostate_pancreas_ai.imaging.volume import bounding_box, to_axial
from prostate_pancreas_ai.pipelines.registry import open_pipeline
from Testing import published, publishers_code
from Testing.benchmarks.common import measure, timed
from Testing.helpers import BIN, DATA, dice, load

WIDE = {"features": 32, "most_features": 320}
ORGANS = WIDE | {"strides": [[1, 1, 1], *[[2, 2, 2]] * 5], "window": [128] * 3}
# Its plans come only with its weights. This is what nnU-Net plans for scans of 64 voxels each way.
ROUGH = WIDE | {"strides": [[1, 1, 1], *[[2, 2, 2]] * 4], "window": [64] * 3}
FINDER = WIDE | {
    "strides": [[1, 1, 1], [1, 2, 2], *[[2, 2, 2]] * 3],
    "kernels": [[1, 3, 3], *[[3, 3, 3]] * 4],
    "window": [48, 96, 96],
}
DETECTOR = WIDE | {
    "strides": [[1, 1, 1], [1, 2, 2], *[[2, 2, 2]] * 3, [1, 2, 2]],
    "kernels": [[1, 3, 3], *[[3, 3, 3]] * 5],
    "window": [48, 128, 288],
}
ONE_THREAD = [["in_one_thread"]] if os.environ.get("OMP_NUM_THREADS") == "1" else []


def cost(*commands):
    """Seconds, CPU seconds and peak megabytes of processes that run in turn."""
    before = sum(os.times()[2:4])
    seconds, megabytes = zip(*(measure(*command) for command in commands), strict=True)
    return np.array([sum(seconds), sum(os.times()[2:4]) - before, max(megabytes)])


def report(name, ours, theirs, agreement):
    for side, figures in (("ours", ours), ("theirs", theirs)):
        print("{}, {}: {:.1f} s, {:.1f} CPU s, {:.0f} MB".format(name, side, *figures))
    print("  {:.1f} times as fast, {:.1f} in CPU time, in 1/{:.1f} of the memory;".format(*theirs / ours), agreement)


def peer(*jobs):
    return publishers_code.command(*ONE_THREAD, *jobs)


def random_nnunet(path, shape, spacing, labels, favoured=()):
    network = published.plain_unet(shape, len(labels))
    for label in favoured:
        network.decoder.seg_layers[-1].bias.data[labels.index(label)] = 0.4
    published.write_nnunet(path, network, shape, spacing, labels)
    return network.eval()


def located(root):
    """A real CT, and the gland by our own model, which gives both sides their crop."""
    scan = to_axial(api.read_volume(DATA / "abdomen_ct/cb001_dicom"))
    gland = api.segment("pancreas", scan, root / "gland.nii.gz", overwrite=True).segmentation.label_map()
    write_image_file(scan, root / "ct.nii.gz")
    return scan, gland


def totalsegmentator(root):
    card, weights = published.card_of("totalsegmentator"), root / "nnunet/results"
    random_nnunet(weights / card["preprocessing"]["checkpoints"][0], ORGANS, [1.5] * 3, card["labels"], ["pancreas"])
    every_label = published.card_of("totalsegmentator-3mm")["labels"]
    random_nnunet(weights / published.TOTALSEG_6_MM, ROUGH, [6.0] * 3, every_label)
    located(root)
    os.environ["TOTALSEG_HOME_DIR"] = str(root)
    scan, mine, other = (root / f"{name}.nii.gz" for name in ("ct", "ours", "theirs"))
    ours = cost([BIN / "ppai", "segment", "pancreas", scan, "-o", mine, "--model", "totalsegmentator"])
    theirs = cost(peer(["totalsegmentator", root, scan, root / "gland.nii.gz", other]))
    report("TotalSegmentator", ours, theirs, f"Dice {dice(load(mine) == 1, load(other) == 7):.4f}")


def picai(root):
    folds = [root / name for name in published.card_of("picai-unet")["preprocessing"]["checkpoints"]]
    network = published.picai_network([32, 64, 128, 256, 512, 1024])
    # Few places stand out, as with trained weights.
    network.model[2].conv.weight.data *= 10
    network.model[2].conv.bias.data -= 7
    for path in folds:
        torch.save({"model_state_dict": published.nudged(network).state_dict()}, path)
    card = published.own_card("picai-unet", root / "card", folds)
    api.install_model(card, copies=root)
    t2, adc, high_b = (DATA / f"prostate_bpmri/ProstateX-0003/{name}.nii.gz" for name in ("t2", "adc", "high_b"))
    scans = "--t2", t2, "--adc", adc, "--high-b", high_b
    ours = cost([BIN / "ppai", "classify", "prostate", *scans, "-o", root / "ours", "--model", card])
    theirs = cost(peer(["picai", folds, [t2, adc, high_b], root / "theirs.nii.gz"]))
    scores = (load(root / name).max() for name in ("ours/detection.nii.gz", "theirs.nii.gz"))
    report("PI-CAI", ours, theirs, "scores {:.3f} after our registration, and {:.3f}".format(*scores))


def one_pass(card, network):
    """Nearly all of a full run, which makes forty times as many passes as the one above."""
    window = torch.randn(1, 1, *DETECTOR["window"])
    pipeline = open_pipeline(card)
    layout = replace(pipeline.plans.layout, groups=[[label] for label in range(7)])
    graph = next(pipeline.model.graphs(layout, 1, DETECTOR["window"]))
    graph.run(window.numpy())
    figures, answers = [], []
    for run in (lambda: graph.run(window.numpy())[0], torch.inference_mode()(lambda: network(window).numpy())):
        before = time.process_time()
        seconds, answer = timed(run)
        figures += [seconds, time.process_time() - before]
        answers.append(answer)
    print("  One pass: ours {:.1f} s, {:.1f} CPU s; torch {:.1f} s, {:.1f} CPU s;".format(*figures), end=" ")
    print(f"logits differ by at most {np.abs(answers[0] - answers[1]).max():.0e}")


def panorama(root):
    """One fold of five, and one mirror image of eight. In full, the publisher's run takes over an hour."""
    card = published.card_of("panorama")
    settings = card["preprocessing"]
    detector, finder = root / settings["checkpoints"][0], root / settings["finder"]["checkpoints"][0]
    network = random_nnunet(detector, DETECTOR, [1.5, 0.747, 0.747], card["labels"], ["pancreas"])
    random_nnunet(finder, FINDER, settings["finder"]["spacing_mm"], ["background", "pancreas"])
    files = [published.zipped(detector.parents[2], root)]
    card = published.own_card(
        "panorama", root / "card", files, preprocessing={"checkpoints": settings["checkpoints"][:1]}
    )
    api.install_model(card, copies=root)
    scan, gland = located(root)
    margins = (np.array(settings["margin_mm"]) / scan.grid.spacing).astype(int)
    sides = zip(bounding_box(gland), margins, strict=True)
    crop = scan.cropped(tuple(slice(max(part.start - margin, 0), part.stop + margin) for part, margin in sides))
    write_image_file(crop, root / "crop.nii.gz")
    write_image_file(cubic(scan, respaced(scan.grid, settings["finder"]["spacing_mm"])), root / "coarse.nii.gz")
    ours = cost([BIN / "ppai", "segment", "pancreas", root / "ct.nii.gz", "-o", root / "ours.nii.gz", "--model", card])
    theirs = cost(
        peer(["nnunet", finder.parents[1], finder.name, [root / "coarse.nii.gz"], root / "found"]),
        peer(
            ["nnunet", detector.parents[1], detector.name, [root / "crop.nii.gz"], root / "theirs"],
            ["panorama_score", root / "theirs"],
        ),
    )
    expected = resample(api.read_volume(root / "theirs.nii.gz"), scan.grid, nearest=True)
    report("PANORAMA", ours, theirs, f"Dice {dice(load(root / 'ours.nii.gz') == 1, expected == 4):.4f}")
    one_pass(card, network)


if __name__ == "__main__":
    for benchmark in sys.argv[1:] or ("totalsegmentator", "picai", "panorama"):
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["PPAI_HOME"] = scratch
            globals()[benchmark](Path(scratch))
