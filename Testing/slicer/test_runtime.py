import importlib.metadata
import os
import shutil
import site
import socket
import sys
import tomllib
import zipfile
from types import SimpleNamespace

import psutil
import pytest

from prostate_pancreas_ai.core.errors import PpaiError
from prostate_pancreas_ai.tasks.options.compare import CompareOptions
from ProstatePancreasAILib.logic import runtime, workers
from ProstatePancreasAILib.logic.runtime import Runtime, runtimeWith
from Testing.helpers import ROOT
from Testing.host.actions import nodes


def list_models(on):
    return on.start(lambda _: SimpleNamespace(words=lambda: ["models"]))


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """Real pip, with nothing to install from but one local wheel."""
    folder = tmp_path / "wheels"
    folder.mkdir()
    with zipfile.ZipFile(folder / "ppai_probe-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("ppai_probe.py", "")
        # As a dependency of nnU-Net does.
        wheel.writestr("argparse.py", "raise SystemExit('the stray argparse')")
        wheel.writestr("borrowed.pth", "\n".join(site.getsitepackages()))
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


def test_another_tab_and_another_volume_leave_a_running_install_alone(host, tabs, volume, wheels):
    tabs.assist.logic.runtime = tabs.bias.logic.runtime = wheels
    tabs.assist.buttons.includeButton.click()
    installing = tabs.assist.job
    tabs.bias.withRuntime(wheels, lambda: None)
    tabs.assist.volume.setCurrentNode(None)
    host.wait_until(lambda: tabs.assist.job is tabs.bias.job is None)
    assert installing.error is None and wheels.isInstalled()
    assert [kind for kind, _ in host.dialogs] == ["confirmOkCancel"] * 2


def test_the_worker_sees_its_private_packages_and_none_of_the_hosts(tmp_path, monkeypatch):
    (tmp_path / "torchvision.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (Runtime().folder / "borrowed.pth").unlink()
    (Runtime().folder / "numpy.py").write_text(
        "from importlib.util import find_spec\n"
        "raise SystemExit(f\"private; sees {[*filter(find_spec, ['torchvision', 'pytest', 'sqlite3'])]}\")"
    )
    with pytest.raises(PpaiError, match=r"private; sees \['sqlite3'\]"):
        Runtime().start(lambda _: CompareOptions("a.nii", "b.nii")).wait()


def test_one_worker_serves_job_after_job_even_a_refused_one_and_ends_when_idle(host, monkeypatch):
    first = Runtime().start(lambda _: CompareOptions("a.nii", "b.nii"))
    with pytest.raises(PpaiError, match="does not exist"):
        first.wait()
    second, meanwhile = list_models(Runtime()), list_models(Runtime())
    assert meanwhile.wait().summary == second.wait().summary
    assert first.process.pid == second.process.pid != meanwhile.process.pid
    assert not psutil.pid_exists(meanwhile.process.pid), "only one is kept"

    monkeypatch.setattr(workers, "IDLE_SECONDS", 0.2)
    last = list_models(Runtime())
    last.wait()
    host.wait_until(lambda: last.process.exitCode() is not None, seconds=20)
    assert list_models(Runtime()).wait().summary == second.result.summary


def pretend(monkeypatch, system, machine, version=""):
    for name, value in {"system": system, "machine": machine, "version": version}.items():
        monkeypatch.setattr(runtime.platform, name, lambda value=value: value)


def test_on_windows_packages_stay_out_of_the_roaming_profile_and_torch_gets_cuda(monkeypatch, tmp_path):
    pretend(monkeypatch, "Windows", "AMD64")
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path / "Local"))
    monkeypatch.setattr(runtime, "install", lambda python, rounds, target: " ".join(rounds[-1]))
    assert Runtime().folder.is_relative_to(tmp_path / "Local")
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert "/whl/cu130 torch==2.11.0+cu130" in runtimeWith("torch").install() and "/whl/cu" not in Runtime().install()
    assert runtimeWith("radiomics").install().startswith("--no-deps z-rad")


def test_a_package_can_come_without_its_dependencies(wheels, tmp_path):
    with zipfile.ZipFile(tmp_path / "wheels/ppai_window-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("ppai_window.py", "")
        metadata = "Metadata-Version: 2.1\nName: ppai-window\nVersion: 1.0\nRequires-Dist: ppai-absent\n"
        wheel.writestr("ppai_window-1.0.dist-info/METADATA", metadata)
        wheel.writestr("ppai_window-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("ppai_window-1.0.dist-info/RECORD", "")
    both = Runtime(wheels.packages, alone=("ppai-window",))
    both.install().wait()
    assert (both.folder / "ppai_probe.py").exists() and (both.folder / "ppai_window.py").exists()


def test_on_macos_torch_is_not_offered_and_an_external_python_runs_natively(host, tabs, volume, monkeypatch):
    pretend(monkeypatch, "Darwin", "x86_64", "Darwin Kernel Version 24.1.0: root:xnu-11215/RELEASE_ARM64_T6000")
    shutil.rmtree(runtimeWith("torch").folder, ignore_errors=True)
    tabs.assist.buttons.includeButton.click()
    assert host.dialogs == [] and "include" in tabs.assist.prompts.nodes
    tabs.train.guard(lambda: tabs.train.withRuntime(tabs.train.logic.runtime, print))()
    assert [kind for kind, _ in host.dialogs] == ["error"] and "External Python" in tabs.train.status.text
    Runtime().externalPython = sys.executable
    assert Runtime().workerCommand()[:2] == ["/usr/bin/arch", "-arm64"]


def test_an_external_python_needs_no_install(wheels):
    wheels.externalPython = sys.executable
    assert "prostate-zones" in [card["name"] for card in list_models(wheels).wait().summary["models"]]
    wheels.externalPython = "/no/such/python"
    with pytest.raises(PpaiError, match="not a program"):
        list_models(wheels)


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
