"""TotalSegmentator, PI-CAI and PANORAMA, with narrow networks trained here in the publishers' file layouts."""

import copy
import json
import shutil
import socket
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import prostate_pancreas_ai as api
from prostate_pancreas_ai.core.errors import NoConfidentResult
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.resample import resample
from prostate_pancreas_ai.imaging.volume import bounding_box, to_axial
from prostate_pancreas_ai.models.catalogue import find_model
from prostate_pancreas_ai.models.published import Published
from prostate_pancreas_ai.pipelines.base import Request
from prostate_pancreas_ai.pipelines.pancreas.coarse_to_fine import CoarseToFine
from prostate_pancreas_ai.pipelines.registry import open_pipeline
from Testing import published, publishers_code
from Testing.helpers import ROOT, dice, load, rows_of

FEATURES = [4, 4, 4, 4, 4, 4]
SEQUENCES = ("t2", "adc", "high_b")


def checkpoints(name):
    return published.card_of(name)["preprocessing"]["checkpoints"]


def oblique_and_flipped(scan, degrees=(9, 12)):
    """Tilted, and stored from head to foot and from left to right."""
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("xz", degrees, degrees=True).as_matrix()
    flip = np.diag([-1.0, 1, -1, 1])
    flip[[0, 2], 3] = np.array(scan.array.shape)[[2, 0]] - 1
    return api.Volume(scan.array[::-1, :, ::-1], turn @ scan.affine @ flip)


@pytest.fixture(scope="module")
def made(data, tmp_path_factory):
    """The scans, and the publishers' files for them."""
    root = tmp_path_factory.mktemp("published")
    scan, labels = published.abdomen(data)
    network = published.trained_on(scan, labels, "SAR", (5, 5, 5), 260)
    for name, bright in (("totalsegmentator", "stomach"), ("totalsegmentator-3mm", "aorta")):
        names = published.card_of(name)["labels"]
        own = published.with_labels(network, names, ["background", "pancreas", "gallbladder", bright])
        published.write_nnunet(root / "nnunet/results" / checkpoints(name)[0], own, published.NARROW, [5.0] * 3, names)
    rough = root / "nnunet/results" / published.TOTALSEG_6_MM
    published.write_nnunet(rough, network, published.NARROW, [24.0] * 3, names[:4])
    # PANORAMA's scans run the other way, and so must the kernels.
    for weight in network.parameters():
        weight.data = weight.data.flip(3, 4) if weight.ndim == 5 else weight.data
    card = published.card_of("panorama")
    detector = published.with_labels(network, card["labels"], ["background", "pancreas", "tumor", "arteries"])
    for path in checkpoints("panorama")[:2]:
        published.write_nnunet(
            root / path, published.nudged(detector), published.NARROW, [5.0] * 3, card["labels"], (0,)
        )
    finder = published.plain_unet(published.NARROW, 2)
    finder.load_state_dict({name: own[:2] if "seg_" in name else own for name, own in network.state_dict().items()})
    finder_path = card["preprocessing"]["finder"]["checkpoints"][0]
    published.write_nnunet(root / finder_path, finder, published.NARROW, [5.0] * 3, ["background", "pancreas"])
    gland = scan.with_array(np.isin(labels, (1, 2)).astype(np.uint8))
    write_image_file(scan, root / "plain.nii.gz")
    write_image_file(oblique_and_flipped(scan), root / "oblique.nii.gz")
    write_image_file(oblique_and_flipped(gland), root / "oblique-gland.nii.gz")

    study = [data / f"prostate_bpmri/ProstateX-0003/{name}.nii.gz" for name in SEQUENCES]
    lesions = published.picai_trained_on([api.read_volume(path) for path in study], FEATURES, 120)
    folds = [root / name for name in checkpoints("picai-unet")[:2]]
    for path in folds:
        torch.save({"epoch": 1, "model_state_dict": published.nudged(copy.deepcopy(lesions)).state_dict()}, path)
    panorama = {
        "checkpoints": checkpoints("panorama")[:2],
        "finder": card["preprocessing"]["finder"] | {"checkpoints": [finder_path]},
    }
    return SimpleNamespace(root=root, scan=scan, labels=labels, study=study, folds=folds, panorama=panorama)


def gland_box(made):
    """The oblique scan in axial order, and its gland's box as a region."""
    scan, gland = (to_axial(api.read_volume(made.root / f"oblique{end}.nii.gz")) for end in ("", "-gland"))
    return scan, gland.cropped(bounding_box(gland.array))


def panorama_crop(made):
    scan, region = gland_box(made)
    margins = (np.array([15, 50, 100]) / scan.grid.spacing).astype(int)
    box = zip(scan.grid.box_within(region.grid.corners()), margins, strict=True)
    return scan.cropped(tuple(slice(max(part.start - margin, 0), part.stop + margin) for part, margin in box))


@pytest.fixture(scope="module")
def theirs(made):
    """What the publishers' own code makes of them."""
    root, jobs = made.root, [["in_one_thread"], ["in_one_process"]]
    jobs.append(["totalsegmentator", root, *(root / f"oblique{end}.nii.gz" for end in ("", "-gland", "-total"))])
    detector = root / checkpoints("panorama")[0]
    write_image_file(panorama_crop(made), root / "crop.nii.gz")
    jobs.append(["nnunet", detector.parents[1], detector.name, [root / "crop.nii.gz"], root / "panorama"])
    jobs.append(["panorama_score", root / "panorama"])
    jobs.append(["picai", made.folds, made.study, root / "detection.nii.gz", FEATURES])
    done = subprocess.run(publishers_code.command(*jobs), cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return root


@pytest.fixture
def their_home(made, monkeypatch):
    monkeypatch.setenv("TOTALSEG_HOME_DIR", str(made.root))


@pytest.fixture
def panorama(made, tmp_path):
    """Installed from copies."""
    files = [published.zipped(folder, tmp_path) for folder in sorted(made.root.glob("Dataset10*"))]
    folder = published.own_card(
        "panorama", tmp_path / "card", files, [made.root / "plain.nii.gz"], preprocessing=made.panorama
    )
    assert "only the checksums" in api.install_model(folder, copies=files[0])[0]
    return folder


def picai_card(made, folder, **options):
    names = {"checkpoints": [path.name for path in made.folds]}
    return published.own_card("picai-unet", folder, made.folds, made.study, preprocessing=names, **options)


def test_totalsegmentator_gives_its_own_packages_mask_from_the_weights_that_it_keeps(made, theirs, their_home):
    scan, region = gland_box(made)
    prediction = open_pipeline("totalsegmentator").main.run(Request([scan], region))
    expected = to_axial(api.read_volume(theirs / "oblique-total.nii.gz")).array == 7
    assert dice(expected, made.labels == 1) > 0.6, "the network has learned something"
    assert dice(prediction.mask().on(scan.grid), expected) > 0.99


def test_panorama_gives_nnunets_masks_and_the_challenges_score(made, theirs, panorama):
    scan, region = gland_box(made)
    prediction = open_pipeline(panorama).run(Request([scan], region))
    expected = resample(api.read_volume(theirs / "panorama.nii.gz"), scan.grid, nearest=True)
    assert dice(expected == 1, made.labels == 2) > 0.4, "the network has learned something"
    masks = {1: prediction.mask("tumor"), 4: prediction.mask("pancreas"), 3: prediction.beside["arteries"]}
    assert min(dice(mask.on(scan.grid), expected == value) for value, mask in masks.items()) > 0.99
    assert prediction.score == pytest.approx(float((theirs / "panorama.score").read_text()), abs=0.002)


def test_picai_gives_its_own_packages_lesions_also_from_flipped_scans(made, theirs, tmp_path):
    folder = picai_card(made, tmp_path / "card")
    api.install_model(folder, copies=made.root)
    expected = to_axial(api.read_volume(theirs / "detection.nii.gz"))
    scores = np.unique(expected.array)[:0:-1]
    assert 0.3 < scores[0] < 0.999
    pipeline = open_pipeline(folder)
    # NRRD keeps the geometry exact. The publisher cuts off fractions, so NIfTI's rounding would change grey levels.
    flipped = [tmp_path / f"{name}.nrrd" for name in SEQUENCES]
    for path, copied in zip(made.study, flipped, strict=True):
        scan = api.read_volume(path)
        write_image_file(oblique_and_flipped(scan, degrees=(0, 0)), copied)
    for paths in (made.study, flipped):
        request = Request([to_axial(api.read_volume(path)) for path in paths])
        found = pipeline._with_candidates(pipeline.predict(request))
        assert [lesion.score for lesion in found.lesions] == pytest.approx(scores.tolist(), abs=0.005)
        for lesion, score in zip(found.lesions, scores, strict=True):
            assert dice(lesion.mask.on(found.region), expected.array[found.box] == score) > 0.99


def test_a_download_asks_resumes_and_is_kept_only_if_the_reference_case_agrees(ppai, made, theirs, hub, tmp_path):
    hub.files |= {path.name: path.read_bytes() for path in (*made.folds, *made.study)}
    score = float(load(theirs / "detection.nii.gz").max())
    folder = picai_card(made, tmp_path / "card", address=hub.address, reference={"expected": score - 0.05})
    asked = ppai("models", "--default", folder, code=2).error
    assert "MB from 127.0.0.1" in asked and "non-commercial" in asked and not hub.asked
    hub.in_transit = lambda sent: b"x" + sent[1:]
    assert "checksum" in ppai("models", "--get", folder, "--download", code=2).error
    hub.in_transit, hub.bytes_sent = lambda sent: sent[:5000], 0
    assert "retry resumes" in ppai("models", "--get", folder, "--download", code=2).error
    hub.in_transit = bytes
    assert "is refused" in ppai("models", "--default", folder, "--download", code=2).error
    assert Published(find_model(folder).card).found() is None
    assert ppai("models").defaults["prostate lesions"] == "prostate-findings"

    picai_card(made, folder, address=hub.address, reference={"expected": score})
    assert "reference case" in ppai("models", "--default", folder, "--download").notes[0]
    assert hub.bytes_sent == sum(map(len, hub.files.values())), "nothing came twice"
    scans = dict(zip(("image", "adc", "high_b"), made.study, strict=True))
    measured = api.measure(**scans, organ="prostate").summary()
    assert measured["lesions"] and "picai-unet" in json.dumps(measured)
    shutil.rmtree(folder)
    with pytest.raises(api.InputError, match="default model for the prostate lesions has gone"):
        api.classify_prostate(t2=scans["image"], adc=scans["adc"], high_b=scans["high_b"])


def test_totalsegmentators_reference_case_is_compared_organ_by_organ(made, tmp_path):
    name = "totalsegmentator-3mm"
    archive = published.zipped((made.root / "nnunet/results" / checkpoints(name)[0]).parents[2], tmp_path)
    piece = made.scan.cropped(bounding_box(made.labels == 1, 6))
    truth = made.labels[bounding_box(made.labels == 1, 6)]
    case = [tmp_path / "ct.nii.gz", tmp_path / "seg.nii.gz"]
    write_image_file(piece, case[0])
    write_image_file(piece.with_array(np.choose(truth, [0, 7, 4, 52]).astype(np.uint8)), case[1])

    def install(**reference):
        folder = published.own_card(name, tmp_path / "card", [archive], case, reference=reference)
        return api.install_model(folder, copies=tmp_path)

    with pytest.raises(api.InputError, match=r"lowest Dice is 0\.000"):
        install(structures=["pancreas", "liver"])
    with pytest.raises(api.InputError, match=r"lowest Dice is 0\.[5-8]"):
        install(structures=["pancreas"])
    assert "gave its publisher's answer" in install(structures=["pancreas"], tolerance=0.5)[0]
    archive.write_bytes(archive.read_bytes()[::-1])
    with pytest.raises(api.InputError, match="holds no file with the checksum"):
        api.install_model(tmp_path / "card", copies=tmp_path)


def test_panorama_draws_a_tumor_and_vessels_unasked_and_searches_itself_where_ours_fails(
    ppai, made, panorama, tmp_path, monkeypatch
):
    def declined(*_):
        raise NoConfidentResult("nothing")

    monkeypatch.setattr(CoarseToFine, "predict", declined)
    write_image_file(made.scan.cropped(bounding_box(made.labels == 1, 20)), tmp_path / "ct.nrrd")
    words = "segment", "pancreas", tmp_path / "ct.nrrd", "-o", tmp_path / "a.seg.nrrd", "--model", panorama
    answer = ppai(*words, "--uncertainty", tmp_path / "unsure.nrrd")
    assert answer.volumes_ml["tumor"] > 1 and answer.score > 0.5 and answer.neighbours == ["arteries"]
    assert answer.models_disagree and "searched the whole scan" in answer.notes[0]
    assert 0 < load(tmp_path / "unsure.nrrd").max() <= 1
    assert api.measure(tmp_path / "a.seg.nrrd").summary()["lesions"]


def test_the_default_serves_new_work_and_a_begun_batch_keeps_its_model(ppai, data, made, their_home, tmp_path):
    def batch(folder, *words):
        ppai("batch", "segment", tmp_path / "cases.csv", "-o", tmp_path / folder, *words)
        records = sorted((tmp_path / folder).glob("records/*.json"))
        return [json.loads(path.read_text())["models"][0]["name"] for path in records]

    def drafted_by(review):
        return api.review_masks(tmp_path / review, only=["first"]).records[0]["models"][0]["name"]

    shutil.copy(made.root / "plain.nii.gz", tmp_path / "a.nii.gz")
    # The narrow network knows one scan by heart, and is lost in any other.
    shutil.copy(data / "abdomen_whole/crlm_1004.nii.gz", tmp_path / "b.nii.gz")
    (tmp_path / "cases.csv").write_text("case,image\nfirst,a.nii.gz\nsecond,b.nii.gz")
    batch("before", "--only", "first")
    api.start_review(tmp_path / "cases.csv", tmp_path / "ours")
    ppai("models", "--default", "totalsegmentator")
    api.start_review(tmp_path / "cases.csv", tmp_path / "theirs")
    assert drafted_by("ours") == "pancreas-organ"
    assert batch("before") == ["pancreas-organ"] * 2
    assert batch("after", "--only", "first") == ["totalsegmentator"]
    ppai("models", "--default", "pancreas-organ")
    assert drafted_by("theirs") == "totalsegmentator"
    assert batch("after") == ["totalsegmentator"] * 2
    assert [bool(row["models_disagree"]) for row in rows_of(tmp_path / "after/cases.csv")] == [False, True]
    sheet = (tmp_path / "after/contact_sheet.html").read_text()
    assert sheet.index(">second") < sheet.index(">first") and "the models disagree" in sheet
    assert "cannot be a default" in ppai("models", "--default", "hadamard-bias", code=2).error


def test_totalsegmentator_redraws_the_neighbours_that_it_knows_and_gives_other_organs(made, their_home):
    result = api.segment("pancreas", made.scan, model="totalsegmentator-3mm", neighbours=True, candidate=True)
    names = [model["name"] for model in result.provenance["models"]]
    assert names == ["totalsegmentator-3mm", "pancreas-tumor", "pancreas-organ"] and result.volumes_ml["tumor"] > 0
    # Its other neighbours never win in this network.
    assert result.neighbours == ["aorta"]
    assert dice(result.segmentation.mask("aorta").on(made.scan.grid), made.labels == 3) > 0.4
    assert list(api.segment("aorta", made.scan, model="totalsegmentator-3mm").volumes_ml) == ["aorta"]


@pytest.mark.parametrize(("proxy", "cause"), [("", "has no network"), ("socks5", "SOCKS proxy")])
def test_a_failed_download_names_its_cause(ppai, made, tmp_path, monkeypatch, proxy, cause):
    from huggingface_hub import close_session

    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{silent.getsockname()[1]}"
        for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)
        if proxy:
            monkeypatch.setenv("all_proxy", f"{proxy}://{place}")
        close_session()
        error = ppai(
            "models", "--get", picai_card(made, tmp_path, address=f"http://{place}"), "--download", code=2
        ).error
        close_session()
    assert cause in error and "retry" not in error and "--from DIR" in error
