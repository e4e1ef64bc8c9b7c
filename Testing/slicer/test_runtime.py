import importlib.metadata
import socket
import sys
import tomllib
import zipfile

import pytest

from prostate_pancreas_ai.core.errors import PpaiError
from ProstatePancreasAILib.logic import runtime
from ProstatePancreasAILib.logic.runtime import Runtime
from Testing.helpers import ROOT
from Testing.host.actions import nodes


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """Real pip, with nothing to install from but one local wheel."""
    folder = tmp_path / "wheels"
    folder.mkdir()
    with zipfile.ZipFile(folder / "ppai_probe-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("ppai_probe.py", "")
        wheel.writestr("ppai_probe-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: ppai-probe\nVersion: 1.0\n")
        wheel.writestr(
            "ppai_probe-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("ppai_probe-1.0.dist-info/RECORD", "")
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    return Runtime(("ppai-probe",))


def test_r1_the_panel_installs_only_with_consent_and_then_goes_on(host, tabs, volume, wheels):
    panel = tabs.segment
    panel.logic.runtime, host.answer = wheels, False
    host.press(panel, panel.runButton)
    assert str(wheels.folder) in host.dialogs[0][1]
    assert not wheels.folder.exists() and nodes("Segmentation") == []
    host.answer = True
    host.press(panel, panel.runButton)
    assert (wheels.folder / "ppai_probe.py").exists() and len(nodes("Segmentation")) == 1
    assert "ppai-probe" not in {package.name for package in importlib.metadata.distributions()}


def test_r1_no_network_and_an_interruption_leave_nothing_and_a_retry_works(wheels, monkeypatch):
    before = set(wheels.folder.parent.iterdir())
    with socket.socket() as closed, monkeypatch.context() as offline:
        closed.bind(("127.0.0.1", 0))
        for name in ("PIP_NO_INDEX", "PIP_FIND_LINKS", "PIP_EXTRA_INDEX_URL"):
            offline.delenv(name, raising=False)
        offline.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/simple")
        offline.setenv("no_proxy", "127.0.0.1")
        with pytest.raises(PpaiError, match="cannot be reached"):
            wheels.install().wait()
    wheels.install().cancel()
    assert not wheels.isInstalled() and set(wheels.folder.parent.iterdir()) == before
    wheels.install().wait()
    assert wheels.isInstalled()


def test_the_private_packages_come_before_the_hosts(host):
    (Runtime().folder / "numpy.py").write_text("raise SystemExit('the private numpy')")
    with pytest.raises(PpaiError, match="the private numpy"):
        Runtime().start(lambda _: ["compare", "a.nii", "b.nii"]).wait()


def test_an_external_python_needs_no_install(wheels):
    wheels.externalPython = sys.executable
    assert "prostate-zones" in [card["name"] for card in wheels.start(lambda _: ["models"]).wait().summary["models"]]
    wheels.externalPython = "/no/such/python"
    with pytest.raises(PpaiError, match="not a program"):
        wheels.start(lambda _: ["models"])


def test_r2_the_device_setting_reaches_the_worker_and_outlives_the_panel(host, tabs, volume):
    tabs.computer.device.currentIndex = tabs.computer.device.findData("gpu")
    host.press(tabs.segment, tabs.segment.runButton)
    assert "Ran on the CPU, because no GPU was found." in tabs.segment.status.text
    assert Runtime().device == "gpu" and len(nodes("Segmentation")) == 1


def test_slicer_installs_what_pip_users_get():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert list(runtime.BASE_PACKAGES) == project["dependencies"]
    for extra, packages in runtime.EXTRA_PACKAGES.items():
        assert list(packages) == project["optional-dependencies"][extra]
