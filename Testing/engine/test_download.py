import hashlib

import pytest

from prostate_pancreas_ai import InputError
from prostate_pancreas_ai.core.progress import silent
from prostate_pancreas_ai.models.download import download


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
