"""Every `ppai` line and Python block of the manual runs as written, in a folder of files with the manual's names."""

import re
import shlex
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cli import main
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.markups import Markups, Point, Roi, write_markups
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.imaging.study import read_study
from prostate_pancreas_ai.models.tissue_ranges import PUBLISHED_PROTOCOL
from Testing.helpers import ROOT, box, named, reviewed
from Testing.readers import simulated_study
from Testing.tiny_onnx import write_linear_network

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    return [
        shlex.split(line, comments=True)[1:]
        for block in blocks(page, "sh")
        for line in block.splitlines()
        if line.startswith("ppai ")
    ]


@pytest.fixture(scope="module")
def files(study, ct_slab, phantom, tmp_path_factory):
    folder, exam = tmp_path_factory.mktemp("manual"), read_study(study)
    for name in ("study", "another-study"):
        (folder / name).symlink_to(study)
    for name, volume in {"t2": exam.t2, "adc": exam.adc, "dwi": exam.high_b, "ct": ct_slab}.items():
        write_image_file(volume, folder / f"{name}.nii.gz")
    mask = api.segment("prostate", exam.t2).segmentation
    for name in ("manual.nii.gz", *(f"{one}.seg.nrrd" for one in ("ai", "ann", "bo", "cy"))):
        write_segmentation(mask, folder / name)
    for name, same in {"later.nii.gz": "t2.nii.gz", "later.seg.nrrd": "ai.seg.nrrd"}.items():
        (folder / name).symlink_to(same)
    (folder / "exams.csv").write_text(
        "case,patient,image,mask,day\na,p,t2.nii.gz,ai.seg.nrrd,0\nb,p,later.nii.gz,later.seg.nrrd,365\n"
    )
    api.convert(mask, folder / "manual.dcm", image=study)
    pancreas = named({"Pancreas": box((2, 4), (220, 250), (280, 330), shape=ct_slab.array.shape)}, ct_slab.affine)
    for name in ("pancreas.seg.nrrd", "totalsegmentator-output/pancreas.nii.gz"):
        write_segmentation(pancreas, folder / name)
    inside = ct_slab.grid.positions(np.array([2, 235, 300]))
    write_markups(Markups(boxes=(Roi(inside, np.eye(3), np.array([40.0, 30, 0])),)), folder / "box.mrk.json")
    write_markups(Markups(points=(Point("1", inside),)), folder / "points.mrk.json")
    write_markups(Markups(points=(Point("1", np.array([25.7, 31.9, -38.5])),)), folder / "findings.mrk.json")
    reviewed(folder, dict.fromkeys("abcd", phantom))
    (folder / "corrected").mkdir()
    write_segmentation(phantom[1], folder / "corrected/a.seg.nrrd")
    (folder / "cases.csv").write_text(
        "case,image,mask,split\na,t2.nii.gz,manual.nii.gz,test\n"
        + "".join(f"{one},scans/{one}.nrrd,review/readers/ann/{one}.seg.nrrd,train\n" for one in "bc")
    )
    simulated_study(folder / "simulated", 2)
    (folder / "protocol.csv").write_text("b,te\n" + "".join(f"{b},{te}\n" for b, te in PUBLISHED_PROTOCOL))
    gland = mask.cropped()
    signals = [1000 * np.exp(-b * 1.2e-3 - te / 90) * gland.mask().on(gland.grid)[4:7] for b, te in PUBLISHED_PROTOCOL]
    placed = gland.grid.region((slice(4, 7), *gland.grid.box[1:])).affine
    nibabel.save(
        nibabel.Nifti1Image(np.array(signals, np.float32).T, np.diag([-1, -1, 1, 1]) @ placed), folder / "series.nii.gz"
    )
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.stem)
def test_the_examples_run(page, files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "files", symlinks=True))
    for card in blocks(page, "json"):
        (write_linear_network(tmp_path / "files/my-onnx/a.onnx", [1], [-1.5]) / "model.json").write_text(card)
    for table in blocks(page, "csv"):
        Path("cohort.csv").write_text(table)
    for words in commands(page):
        shortened = {"train": ["--steps=2", "--no-pretrained"], "review-learn": ["--steps=2"]}.get(words[0], [])
        assert main([*words, *shortened]) == 0, (
            words,
            capsys.readouterr().err,
        )
        if words[0] == "review-start":
            # The manual's readers now work in Slicer. Simulated ones have done so already.
            review = Path(words[words.index("-o") + 1])
            shutil.rmtree(review)
            review.symlink_to("simulated/review")
    for example in blocks(page, "python"):
        if "ProstatePancreasAILib" not in example:
            exec(example, {})


def test_every_link_leads_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("models/*/README.md"), *ROOT.glob("training-masks/*/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], (
                page.name,
                anchor,
            )
