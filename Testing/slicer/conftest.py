import os
import site
import sys

import pytest

from Testing.host import pythonqt
from Testing.host.application import Host


def pytest_configure(config):
    # The Slicer-side code imports `qt`, so the host must be there before the tests are collected.
    import tempfile
    from pathlib import Path

    config.host_folder = tempfile.TemporaryDirectory()
    config.host = Host(Path(config.host_folder.name))


@pytest.fixture(autouse=True)
def host(request, tmp_path, monkeypatch, capfd):
    """A fresh scene, a launcher named PythonSlicer, and an installed runtime that borrows the tests' packages."""
    from ProstatePancreasAILib.logic.runtime import EXTRA_PACKAGES, Runtime, runtimeWith
    from ProstatePancreasAILib.logic.workers import WARM

    home = tmp_path / "Müller 病人"
    home.mkdir()
    request.config.host.reset(home)
    launcher = home / "PythonSlicer"
    # Like the real launcher, it stays as the interpreter's parent.
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}{os.pathsep}{os.environ['PATH']}")
    for runtime in (Runtime(), *map(runtimeWith, EXTRA_PACKAGES)):
        runtime.folder.mkdir(parents=True)
        (runtime.folder / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    yield request.config.host
    WARM.stop()
    errors, pythonqt.swallowed_errors[:] = list(pythonqt.swallowed_errors), []
    if errors:
        raise errors[0]
    # VTK only prints what an observer raises.
    assert "Traceback" not in capfd.readouterr().err


@pytest.fixture
def tabs(host):
    yield host.open_module().tabs
    host.close_module()


@pytest.fixture
def volume(request, host, phantom):
    from ProstatePancreasAILib.scene.volumes import addVolumeNode

    node = addVolumeNode(phantom[0], "Phantom")
    if "tabs" in request.fixturenames:
        request.getfixturevalue("tabs")
        host.settle()
    return node


@pytest.fixture
def review(tabs, tmp_path, monkeypatch):
    monkeypatch.setattr("ProstatePancreasAILib.panels.review.LOOK_SECONDS", 0)
    tabs.pages.setCurrentWidget(tabs.review.widget)
    tabs.review.folder.currentPath, tabs.review.reader.text = str(tmp_path / "review"), "Ann"
    return tabs.review
