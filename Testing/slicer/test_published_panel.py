"""The offer of a published model, its download, and the default. The network is a stand-in that marks soft tissue."""

import shutil
import socket

import pytest
import torch

from prostate_pancreas_ai.models import catalogue
from prostate_pancreas_ai.models.defaults import chosen_defaults
from ProstatePancreasAILib.scene.provenance import provenanceOf
from ProstatePancreasAILib.scene.volumes import addVolumeNode
from Testing import published

NAME = "totalsegmentator"


def write_weights(root):
    card = published.card_of(NAME)
    torch.manual_seed(0)
    network = published.plain_unet(published.NARROW, len(card["labels"]))
    network.decoder.seg_layers[-1].bias.data[card["labels"].index("pancreas")] = 30
    path = root / card["preprocessing"]["checkpoints"][0]
    published.write_nnunet(path, network, published.NARROW, [5.0] * 3, card["labels"])
    return path.parents[2]


@pytest.fixture
def segmented(host, tabs, ct_slab, tmp_path, monkeypatch):
    monkeypatch.setenv("TOTALSEG_WEIGHTS_PATH", str(tmp_path / "theirs"))
    addVolumeNode(ct_slab, "CT")
    host.settle()
    host.press(tabs.segment, tabs.segment.runButton)
    return tabs.segment


def test_the_first_pancreas_offers_totalsegmentator_and_a_no_is_kept(host, segmented):
    offer = segmented.publishedOffer
    assert offer.widget.visible and "234 MB from github.com, Apache-2.0" in offer.label.text
    host.answer = False
    host.press(segmented, offer.acceptButton)
    assert "234 MB" in host.dialogs[-1][1] and segmented.status.text == "Nothing was downloaded."
    host.press(segmented, offer.declineButton)
    host.press(segmented, segmented.runButton)
    assert not offer.widget.visible and chosen_defaults() == {}


def test_a_yes_makes_it_the_default_for_the_next_scan_too(host, segmented, ct_slab, tmp_path):
    write_weights(tmp_path / "theirs")
    host.press(segmented, segmented.publishedOffer.acceptButton)
    assert chosen_defaults() == {"pancreas": NAME} and not host.dialogs
    assert provenanceOf(segmented.exported.currentNode())["models"][0]["name"] == NAME
    assert "disagree widely" in segmented.status.text and not segmented.default.button.visible
    segmented.model.choose("prostate-zones")
    segmented.volume.setCurrentNode(addVolumeNode(ct_slab, "Another CT"))
    assert segmented.model.chosen == NAME
    segmented.model.choose("pancreas-organ")
    host.press(segmented, segmented.default.button)
    assert chosen_defaults() == {}


def test_a_download_states_its_licence_and_then_becomes_the_default(host, tabs, hub, tmp_path):
    archive = published.zipped(write_weights(tmp_path / "made"), tmp_path)
    shutil.rmtree(tmp_path / "made")
    hub.files[archive.name] = archive.read_bytes()
    folder = published.own_card(NAME, tmp_path / "card", [archive], address=hub.address)
    panel = tabs.segment
    panel.model.folder.currentPath = str(folder)
    host.press(panel, panel.default.button)
    assert "from 127.0.0.1, Apache-2.0" in host.dialogs[0][1] and hub.bytes_sent == archive.stat().st_size
    assert chosen_defaults() == {"pancreas": catalogue.find_model(folder).key} and panel.model.chosen == str(folder)


def test_without_a_network_the_message_leads_to_copied_weights(host, tabs, tmp_path):
    (tmp_path / "copies").mkdir()
    archive = published.zipped(write_weights(tmp_path / "made"), tmp_path / "copies")
    panel = tabs.segment
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        panel.model.folder.currentPath = str(published.own_card(NAME, tmp_path / "card", [archive], address=address))
        host.press(panel, panel.default.button)
        assert "no network" in panel.status.text and "Copied weights" in panel.status.text and not chosen_defaults()
        panel.default.copies.currentPath = str(archive.parent)
        host.press(panel, panel.default.button)
    assert "pancreas" in chosen_defaults()
