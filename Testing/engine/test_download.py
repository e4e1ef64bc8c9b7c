import hashlib
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from prostate_pancreas_ai import InputError
from prostate_pancreas_ai.cli.console import asking_to_download
from prostate_pancreas_ai.core.progress import silent
from prostate_pancreas_ai.models.download import download
from prostate_pancreas_ai.models.hub import SAM, DownloadNeeded


def test_neither_a_silent_break_nor_a_login_page_costs_what_has_come(hub, tmp_path):
    content = hub.files["weights"] = bytes(range(256)) * 40

    def fetch():
        download(f"{hub.address}/weights", tmp_path / "w", len(content), hashlib.md5(content).hexdigest(), "it", silent)

    hub.headers, hub.in_transit = {"Content-Length": None}, lambda sent: sent[:4000]
    with pytest.raises(InputError, match="broke off"):
        fetch()
    hub.headers, hub.in_transit = {"Content-Length": None, "Content-Type": "text/html; charset=utf-8"}, lambda _: b"<p>"
    with pytest.raises(InputError, match="wants a login"):
        fetch()
    hub.headers, hub.in_transit, hub.bytes_sent = {}, bytes, 0
    fetch()
    assert (tmp_path / "w").read_bytes() == content and hub.bytes_sent <= len(content) - 4000 + len(b"<p>")


@pytest.mark.parametrize("answer", ["Yes", ""])
def test_a_terminal_is_asked_with_the_size_and_licence_before_a_download(monkeypatch, capsys, answer):
    def run(agreed):
        if not agreed:
            raise DownloadNeeded(f"{SAM.consent_text} Pass --download to fetch it.")
        return "fetched"

    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: True))
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda: answer)
    with nullcontext() if answer else pytest.raises(DownloadNeeded):
        assert asking_to_download(run, False) == "fetched"
    assert f"{SAM.consent_text} Download it now?" in capsys.readouterr().err


def test_a_download_that_broke_off_after_its_last_byte_is_finished_by_a_retry(hub, tmp_path):
    content = hub.files["weights"] = bytes(range(256))
    words = f"{hub.address}/weights", tmp_path / "w", None, hashlib.md5(content).hexdigest(), "it", silent
    hub.headers = {"Content-Length": 300}
    with pytest.raises(InputError, match="broke off"):
        download(*words)
    download(*words)
    assert (tmp_path / "w").read_bytes() == content
