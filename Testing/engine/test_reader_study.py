"""A study from its protocol to its report. The readers, the adjudicator and the AI are all simulated."""

import errno
import json
import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, confusion_matrix

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import cohort_of_review, read_cohort
from prostate_pancreas_ai.core.reliability import icc
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.imaging.segments import Segmentation
from prostate_pancreas_ai.imaging.volume import Grid
from prostate_pancreas_ai.measure.reader_lesions import highest_pirads
from prostate_pancreas_ai.review.readings.summary import Readings
from prostate_pancreas_ai.review.stored.protocol import Protocol
from prostate_pancreas_ai.review.stored.references import Team
from prostate_pancreas_ai.review.stored.verdicts import Verdict
from prostate_pancreas_ai.review.workflow.adjudication import Adjudication
from prostate_pancreas_ai.review.workflow.store import Review
from Testing.helpers import ROOT, box, contents, dice, killed_at_step, rows_of, save, text_of, undrawn
from Testing.readers import GRID, ball, empty_study, outline, simulated_study

LEFT, RIGHT = np.array([7, 6, 0]), np.array([-8, 6, 0])


@pytest.fixture(scope="module", autouse=True)
def quick_reports():
    """Drawing takes most of a report's time, and test_report.py looks at the charts themselves."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("prostate_pancreas_ai.core.statistics.RESAMPLES", 60)
        patch.setattr("prostate_pancreas_ai.core.statistics.FEWEST_FOR_INTERVAL", 2)
        patch.setattr("prostate_pancreas_ai.review.agreement.summary.FEWEST_PATIENTS", 3)
        patch.setattr("prostate_pancreas_ai.report.document.draw_charts", undrawn)
        patch.setattr("prostate_pancreas_ai.report.page.overlay", lambda *given, kind: kind.encode())
        yield


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return simulated_study(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="module")
def agreed(finished):
    return api.batch_agree(finished, finished.parent / "agreed").summary()


def entry(entries, **wanted):
    (found,) = (one for one in entries if wanted.items() <= one.items())
    return found


def blind_masks(review):
    """For each blind case, the masks of Ann, Bo and the AI."""
    paths = sorted(review.glob("readers/ann/blind/*"))
    folders = ("readers/ann/blind", "readers/bo/blind", "ai")
    return [[api.read_segmentation(review / folder / path.name) for folder in folders] for path in paths]


def test_the_ai_is_set_beside_the_readers_on_blind_cases_only(finished, agreed):
    glands = [
        [mask.mask("peripheral_zone", "central_gland").on(GRID) for mask in three] for three in blind_masks(finished)
    ]
    differences = [(dice(ann, ai) + dice(bo, ai)) / 2 - dice(ann, bo) for ann, bo, ai in glands]
    answer = entry(agreed["ai_within_readers"], name="gland")
    assert (answer["cases"], answer["patients"], answer["answer"]) == (6, 3, "no")
    assert answer["difference_dice"]["value"] == pytest.approx(np.mean(differences), abs=1e-3)
    assert entry(agreed["overlap"], name="gland", aided=True, first="Ann", second="AI")["dice"]["value"] > 0.9

    volumes = np.array([[ann.sum(), bo.sum()] for ann, bo, _ in glands]) * GRID.voxel_ml
    sizes = entry(agreed["sizes"], name="gland", quantity="Volume (ml)", aided=False, second="Bo")
    assert [sizes[key]["value"] for key in ("icc", "bias")] == pytest.approx(
        [icc(volumes), np.diff(volumes).mean()], abs=0.02
    )


def test_scores_fields_and_lesions_are_compared(finished, agreed):
    scores = np.array([[highest_pirads(mask) for mask in three[:2]] for three in blind_masks(finished)])
    kappa = entry(agreed["grades"], name="Highest PI-RADS of the case", aided=False)["kappa_quadratic"]["value"]
    assert kappa == pytest.approx(cohen_kappa_score(*scores.T, labels=[1, 2, 3, 4, 5], weights="quadratic"))
    table = entry(agreed["grades"], name="Highest PI-RADS of the case", aided=False)["table"]
    assert table == confusion_matrix(*scores.T, labels=[1, 2, 3, 4, 5]).tolist()
    listed = [row for row in rows_of(finished.parent / "agreed/tables/every-lesion.csv") if row["Arm"] == "blind"]
    assert sorted(int(row["PI-RADS"]) for row in listed) == sorted(scores[scores > 1])
    assert all(abs(float(row["Position, L (mm)"]) - (35 * 1.5 / 2 + 7)) < 3 for row in listed)
    lesions = entry(agreed["lesions"], aided=False, second="Bo")
    assert [lesions["shared"], lesions["first_only"] + lesions["second_only"]] == [
        ((scores > 1).sum(1) == count).sum() for count in (2, 1)
    ]
    assert entry(agreed["grades"], name="Image quality", aided=False)["count"] == 6
    assert entry(agreed["sizes"], quantity="Protrusion (mm)", aided=False)["icc"]["value"] > 0.5


def test_the_report_finds_the_time_saved_and_the_pull_and_reads_like_a_paper(finished, agreed):
    together = entry(agreed["readings"], reader="All readers")
    saved, pull = together["seconds"]["saved"], together["dice_with_ai"]["pull"]
    assert saved["low"] < saved["value"] == pytest.approx(200, abs=20) and pull["low"] > 0.05
    assert (together["blind"], together["assisted"], sum(together["ratings"].values())) == (12, 12, 24)
    folder = finished.parent / "agreed"
    page = text_of(folder / "report.html")
    assert "3 were assigned by lot (seed 0)" in page and "6 were drawn by a reader who had not seen" in page
    assert "peripheral_zone" not in page and "Private" not in page and str(finished) not in page
    assert page.count(" CSV ") == len(list(folder.glob("tables/*.csv"))) > 8
    assert page.count(" SVG ") == len(list(folder.glob("figures/*.svg"))) == 6
    assert float(rows_of(folder / "tables/time-saved.csv")[-1]["Saved, 95% from"]) == saved["low"]


def test_readers_who_all_began_from_the_ais_mask_cannot_say_whether_it_is_within(ppai, tmp_path):
    place = empty_study(tmp_path, 4)
    for name, shift in (("Ann", 1), ("Bo", -1)):
        review = Review(place, name)
        for case in review.cohort.cases:
            write_segmentation(outline(), review.ai_path(case))
            review.save(case, outline(shift_mm=(shift, 0, 0)), Verdict("accepted"))
    answer = ppai("batch", "agree", place, "-o", tmp_path / "out").ai_within_readers[0]
    assert answer["difference_dice"]["low"] > 0 and answer["answer"] == "unknown"


def test_folders_of_three_readers_and_an_ai_that_failed_on_a_case(ppai, tmp_path):
    for case, (at, reader) in product(range(4), enumerate(("Ann", "Bo", "<Cy>", "ai"))):
        save(
            box((5, 12 + 3 * case), (5, 20 + at if at < 3 else 21), (5, 20 + at // 3)),
            tmp_path / reader / f"c{case}.nrrd",
        )
    save(box((5, 9)), tmp_path / "Ann/alone.nrrd")
    (tmp_path / "cases.csv").write_text(
        "case,patient,mask\n" + "".join(f"c{at},p{at // 2},x.nrrd\n" for at in range(4))
    )
    words = ["batch", "agree", *(tmp_path / one for one in ("Ann", "Bo", "<Cy>")), "--ai", tmp_path / "ai"]
    words += ["--made", "manual", "--cases", tmp_path / "cases.csv", "-o", tmp_path / "out"]
    answer = ppai(*words)
    assert (answer.ai_within_readers[0]["answer"], answer.ai_within_readers[0]["patients"]) == ("undecided", 2)
    assert ppai(*words[:-4], "-o", tmp_path / "by case").ai_within_readers[0]["answer"] == "yes"
    volumes = np.outer([7, 10, 13, 16], [15, 16, 17]) * 15 / 1000
    assert entry(answer.sizes, first="All readers", quantity="Volume (ml)")["icc"]["value"] == pytest.approx(
        icc(volumes)
    )
    assert "only one reader has a mask of them: 1" in answer.notes[0]
    assert "<Cy>" not in (tmp_path / "out/report.html").read_text()

    (tmp_path / "ai/c0.nrrd").write_bytes(b"broken")
    worse = ppai(*words)
    assert worse.reused == 3 and worse.ai_within_readers[0]["ai_dice"]["value"] < 0.75 and "no usable" in worse.notes[1]
    assert "given twice" in ppai("batch", "agree", *[tmp_path / "Ann"] * 2, "-o", tmp_path / "x", code=2).error
    assert "two readers" in ppai("batch", "agree", tmp_path / "Ann", "-o", tmp_path / "x", code=2).error


def test_masks_without_a_record_decide_nothing_until_declared_and_copies_never_do(ppai, tmp_path):
    shifts = {"ai": (0, 0, 0), "copy": (0, 0, 0), "copy too": (0, 0, 0), "Ann": (2, 0, 0), "Bo": (-2, 0, 0)}
    shifts["Ann again"] = shifts["Ann"]
    for case, (folder, shift) in product(range(3), shifts.items()):
        write_segmentation(outline(14 + case, shift), tmp_path / folder / f"c{case}.nii.gz")

    def agree(first, second, *words):
        folders = (tmp_path / first, tmp_path / second)
        answer = ppai("batch", "agree", *folders, "--ai", tmp_path / "ai", "-o", tmp_path / "out", *words)
        return answer.ai_within_readers[0]["answer"], answer.overlap[0]["aided"], " ".join(answer.notes)

    assert agree("Ann", "Bo")[:2] == ("unknown", None)
    assert "Ann and Bo" in (page := text_of(tmp_path / "out/report.html")) and "it is not known whether" in page
    assert agree("Ann", "Bo", "--made", "manual") == ("yes", False, "")
    assert agree("Ann", "Bo", "--made", "semi-automatic")[:2] == ("unknown", True)
    answer, aided, notes = agree("copy", "copy too", "--made", "manual")
    assert (answer, aided) == ("unknown", True) and "copies of the AI's, in one structure or more: 6" in notes
    answer, _, notes = agree("Ann", "Ann again", "--made", "manual")
    assert answer == "unknown" and "copies of another reader's: 3" in notes


@pytest.fixture
def differing(tmp_path):
    """The readers agree on c0, are 2 mm apart on c1 and 6 mm on c2, and Bo rejects c3."""
    place = empty_study(tmp_path, 4)
    ann, bo = Review(place, "Ann"), Review(place, "Bo")
    for case, shift in zip(ann.cohort.cases, (0, 2, 6, 0), strict=True):
        write_segmentation(outline(15), ann.ai_path(case))
        ann.save(case, outline(), Verdict("accepted", blind=True))
        bo.save(
            case, outline(shift_mm=(shift, 0, 0)), Verdict("rejected" if case.id == "c3" else "accepted", blind=True)
        )
    return place


def references(review):
    return {case.id: api.read_segmentation(case.mask).label_map() for case in read_cohort(review).cases}


def test_what_the_adjudicator_settles_is_the_reference_and_the_readers_masks_never_change(ppai, differing, tmp_path):
    before = contents(differing / "readers")
    assert [one["case"] for one in ppai("adjudicate", differing).cases] == ["c3", "c2", "c1"]
    assert list(references(differing)) == ["c0", "c1", "c2"] and len(read_cohort(differing).notes) == 2

    write_segmentation(outline(12), tmp_path / "mine.seg.nrrd")
    ppai("adjudicate", differing, "--by", "Cy", "--take", "bo", "--only", "c2")
    ppai("adjudicate", differing, "--by", "Cy", "--take", tmp_path / "mine.seg.nrrd", "--only", "c3")
    assert ppai("adjudicate", differing, "--by", "Cy", "--take", "consensus").open == 0
    settled = references(differing)
    assert np.array_equal(settled["c2"], outline(shift_mm=(6, 0, 0)).label_map())
    assert np.array_equal(settled["c3"], outline(12).label_map())

    ppai("batch", "compare", differing, "-o", tmp_path / "out")
    page = text_of(tmp_path / "out/report.html")
    assert "3 were settled by an adjudicator" in page and "1 was the unadjudicated consensus" in page
    assert rows_of(tmp_path / "out/tables/rejections.csv") == [{"Case": "c3", "Reader": "Bo"}]
    assert "Cy Took the mask of Bo 1" in page
    ppai("adjudicate", differing, "--by", "Di", "--reject", "--only", "c2")
    assert "c2" not in references(differing) and contents(differing / "readers") == before


def test_a_read_only_review_is_compared_measured_and_exported(ppai, differing, tmp_path, monkeypatch):
    """Permissions do not stop root, so the disk's refusal is played."""
    make_folder = Path.mkdir

    def refuse_in_review(path, *arguments, **keywords):
        if path.is_relative_to(differing):
            raise OSError(errno.EROFS, "Read-only file system")
        make_folder(path, *arguments, **keywords)

    monkeypatch.setattr(Path, "mkdir", refuse_in_review)
    before = contents(differing)
    assert ppai("batch", "compare", differing, "-o", tmp_path / "compared").ok == 3
    assert ppai("batch", "measure", differing, "--only", "c1", "-o", tmp_path / "measured").ok == 1
    assert ppai("export-nnunet", differing, "-o", tmp_path / "Dataset001_Exported").training_cases == 3
    assert [one["dice"] is None for one in ppai("adjudicate", differing).cases] == [True, False, False]
    assert contents(differing) == before


def test_a_review_as_a_cohort_lists_the_lesions_that_its_consensus_lacks(tmp_path):
    place = empty_study(tmp_path, 1)
    for name, lesions in (("Ann", [(LEFT, 4, 4)]), ("Bo", [])):
        review = Review(place, name)
        review.save(review.cohort.cases[0], outline(lesions=lesions), Verdict("accepted"))
    volume_ml = ball(LEFT, 4).sum() * GRID.voxel_ml
    assert f"c0 ({volume_ml:.2f} ml, by Ann)" in read_cohort(place).notes[-1]


def test_readers_on_opposite_sides_of_pirads_3_come_before_a_lower_dice(differing):
    for name, score in (("Ann", 2), ("Bo", 4)):
        review = Review(differing, name)
        review.blind_path(case := review.cohort.cases[0]).unlink()
        review.own_mask(case)
        review.save(case, outline(lesions=[(LEFT, 4, score)]), Verdict("accepted"))
    found = api.adjudicate(differing).differences
    assert [one.case for one in found] == ["c3", "c0", "c2", "c1"] and found[1].about == "PI-RADS: Ann 2, Bo 4"
    review.write_table()
    assert rows_of(review.own_folder / "verdicts.csv")[0]["lesions_pirads"] == "4"


def test_what_people_typed_stays_text_in_the_page_and_in_every_table(tmp_path):
    typed = "=1+1<script>"
    place = empty_study(tmp_path, 2, fields=["+1<script>=@a<script>,-b+1"])
    for name in (typed, "Bo"):
        review = Review(place, name)
        for case in review.cohort.cases:
            verdict = Verdict("accepted", comment=typed, answers={"+1<script>": "@a<script>"})
            review.save(case, outline(lesions=[(LEFT, 4, 4)], radius_mm=13 + len(name) / 4), verdict)
        review.write_table()
    api.adjudicate(place, by="@Cy<script>", take=typed)
    api.batch_agree(place, tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert "<script>" not in page and "=1+1&lt;script&gt;" in page and "@Cy&lt;script&gt;" in page
    cells = {cell for path in tmp_path.rglob("*.csv") for row in rows_of(path) for one in row.items() for cell in one}
    assert f"'{typed}" in cells and not [cell for cell in cells if cell.startswith(("=", "+", "@"))]


def test_a_reader_cannot_adjudicate_nor_an_adjudicator_read(ppai, differing):
    assert "is a reader here" in ppai("adjudicate", differing, "--by", "ANN", "--take", "Bo", code=2).error
    assert "Take one of: Ann, Bo" in ppai("adjudicate", differing, "--by", "Cy", "--take", "Ed", code=2).error
    with pytest.raises(api.InputError, match="has adjudicated here"):
        Review(differing, "cy")


def test_a_kill_while_a_ruling_is_changed_leaves_one_of_the_two(differing):
    states, step = set(), 0

    def rule(radius):
        adjudication = Adjudication(differing, "Cy")
        adjudication.settle(adjudication.cohort.cases[2], outline(radius), Verdict("accepted", comment=str(radius)))

    rule(12)
    while killed_at_step(step := step + 1, lambda: rule(13)):
        team = Team(differing, cohort_of_review(differing))
        read = team.read(team.review.cohort.cases[2])
        states.add((read.ruling.verdict.comment, api.read_segmentation(read.reference().mask).mask().count))
    assert states == {(str(radius), outline(radius).mask().count) for radius in (12, 13)}


def test_the_lot_is_seeded_exact_by_patient_and_unmoved_by_later_cases(ppai, tmp_path):
    patients = [f"p{index}" for index in range(40)]
    first, again, other = (
        Protocol(blind_share=0.25, seed=seed).assigning(order)
        for seed, order in ((1, patients), (1, patients[::-1]), (2, patients))
    )
    assert first == again and first.blind != other.blind and sum(first.blind.values()) == 10
    assert np.mean([first.is_blind(f"later {index}") for index in range(2000)]) == pytest.approx(0.25, abs=0.03)

    review = Review(empty_study(tmp_path, 4, blind_share=0.5), "Ann")
    assert [review.starts_blind(case, wished=True) for case in review.cohort.cases] in ([1, 1, 0, 0], [0, 0, 1, 1])
    start = ["review-start", tmp_path / "cases.csv", "--organ", "prostate", "-o"]
    assert "already" in ppai(*start, review.folder, code=2).error
    for words, cause in ((["--blind-share", 50], "from 0 to 1"), (["--field", "Quality"], "NAME=number")):
        assert cause in ppai(*start, tmp_path / "new", *words, code=2).error
    assert not (tmp_path / "new").exists()


def test_a_blind_readers_first_answers_are_kept(tmp_path):
    review = Review(empty_study(tmp_path, 1, fields=["Quality=poor,good"]), "Ann")
    (case,) = review.cohort.cases
    write_segmentation(outline(), review.ai_path(case))
    first = review.save(case, outline(13), Verdict("accepted", blind=True, answers={"Quality": "poor"}))
    review.save(case, outline(), replace(first, answers={"Quality": "good"}))
    assert review.verdict(case).own_answers == {"Quality": "poor"}
    moved = Readings.of(review.folder, {}).summary[0]["pull_after_reveal"]["value"]
    assert moved == pytest.approx(1 - first.dice_with_ai) and moved > 0.2


def test_a_case_rejected_blind_and_then_drawn_is_in_neither_arm(tmp_path):
    review = Review(empty_study(tmp_path, 3), "Ann")
    redrawn, by_mistake, assisted = review.cohort.cases
    for case in review.cohort.cases:
        write_segmentation(outline(), review.ai_path(case))
    for case, first in ((redrawn, outline(5)), (by_mistake, outline(14))):
        verdict = review.save(case, first, Verdict("rejected", blind=True, reading_seconds=first.mask().count))
        verdict = review.save(case, outline(14), replace(verdict, status="accepted"))
        review.save(case, outline(15), verdict)
    review.save(assisted, outline(), Verdict("accepted", reading_seconds=100))
    counts = [api.read_segmentation(case.mask).mask().count for case in read_cohort(review.folder).cases]
    assert counts == [outline(radius).mask().count for radius in (15, 14, 16)]
    seconds = Readings.of(review.folder, {}).summary[0]["seconds"]
    assert (seconds["blind"]["value"], seconds["assisted"]["value"]) == (outline(14).mask().count, 100)


def test_of_two_who_start_a_review_at_once_the_first_protocol_stands(tmp_path, monkeypatch):
    empty_study(tmp_path, 1)

    def while_the_other_starts(source):
        monkeypatch.setattr("prostate_pancreas_ai.review.workflow.start.read_cohort", read_cohort)
        api.start_review(source, tmp_path / "new", organ="prostate", seed=1)
        return read_cohort(source)

    monkeypatch.setattr("prostate_pancreas_ai.review.workflow.start.read_cohort", while_the_other_starts)
    with pytest.raises(api.InputError, match="already"):
        api.start_review(tmp_path / "cases.csv", tmp_path / "new", organ="prostate", seed=2)
    assert Review(tmp_path / "new", "Ann").protocol.seed == 1


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_review_of_an_earlier_release_opens_whole(release, phantom, tmp_path):
    place = shutil.copytree(ROOT / "Testing/released" / release / "review", tmp_path / "review")
    for name in "abc":
        write_image_file(phantom[0], tmp_path / f"scans/{name}.nrrd", compress=False)
    before = contents(place)
    for path in place.glob("readers/*/*.json"):
        stored = json.loads(path.read_text())
        review = Review(place, stored.pop("reader"))
        (case,) = review.cohort.named([stored.pop("case")])
        assert stored.items() <= (vars(review.verdict(case)) | {"format_version": 1}).items()
        assert review.own_mask(case).mask().count and review.ai_mask(case) and not review.needs_ai(case)
    assert [one.case for one in api.adjudicate(place).differences] == ["b", "a"]
    together = api.batch_agree(place, tmp_path / "out").summary()["readings"][-1]
    assert (together["rejected"], together["seconds"]["saved"]["value"]) == (1, 190)
    assert together["dice_with_ai"]["blind"]["value"] < 0.99 and before.items() <= contents(place).items()


def test_readers_on_differently_cropped_grids_get_the_figures_of_comparing_each_pair_alone():
    affine = np.array([[0.6, 0.1, 0, 3], [0, 0.7, 0.4, -2], [0, 0, 3, 1], [0, 0, 0, 1]])
    random = np.random.default_rng(0)
    readers = {}
    for name in "abcd":
        low = random.integers(1, 5, 3)
        labels = box(*zip(low, low + random.integers(6, 9, 3), strict=True), shape=(14, 14, 14))
        readers[name] = Segmentation.from_label_map(labels, Grid(labels.shape, affine), ["prostate"]).cropped()
    # The same shape in another place is another mask.
    readers["e"] = Segmentation(readers["a"].grid.region(np.s_[1:9, 0:8, 2:10]), readers["a"].segments)
    rows = [row for row in api.agreement(readers).rows if row["kind"] == "reader with reader"]
    assert len(rows) == 10
    for row in rows:
        alone = api.compare(readers[row["first"]], readers[row["second"]])[row["name"]]
        for key in ("hd_mm", "hd95_mm", "assd_mm", "surface_dice"):
            assert row[key] == pytest.approx(alone[key])
