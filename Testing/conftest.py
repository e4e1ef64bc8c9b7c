import gc
import inspect
import json
import locale
import os
import re
import sys
from functools import cache
from types import SimpleNamespace

import pytest
from hypothesis import settings

from prostate_pancreas_ai.cli import main
from Testing.helpers import DATA

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
# As in the command. With torch loaded, Python's frequent searches for garbage are slow.
gc.set_threshold(100_000)

SLOW_FIXTURES = {"data", "sam", "hub"}
SLOW_WORDS = re.compile(r"\b(torch|train|subprocess)\b")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests with slow fixtures or words")


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        slow = [item for item in items if SLOW_FIXTURES & set(item.fixturenames) or is_slow_source(item.function)]
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if item not in slow]


@cache
def is_slow_source(function):
    return bool(SLOW_WORDS.search(inspect.getsource(function)))


@pytest.fixture(autouse=True)
def usual_locale():
    """Loading Slicer's libraries sets the locale to C, under which the tests could not read their own text files."""
    if sys.platform == "linux":
        locale.setlocale(locale.LC_CTYPE, "C.UTF-8")


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    """The list of added models is the test's own, and never the user's."""
    monkeypatch.setenv("PPAI_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.delenv("PPAI_DEVICE", raising=False)


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        (pytest.fail if os.environ.get("PPAI_REQUIRE_DATA") else pytest.skip)(
            f"The real scans are not at {DATA}; set PPAI_DATA."
        )
    return DATA


@pytest.fixture(scope="session")
def t2_path(data):
    return data / "prostate_t2/images/Case01.nii.gz"


@pytest.fixture(scope="session")
def study(data):
    return data / "prostate_dicom/ProstateX-0000"


@pytest.fixture(scope="session")
def t2_series(study):
    return next(study.glob("04-*"))


@pytest.fixture(scope="session")
def ct_slab(data):
    """The pancreas's body and tail, as a few slices."""
    from prostate_pancreas_ai import read_volume

    return read_volume(data / "abdomen_ct/cb001_dicom").cropped((slice(21, 27), slice(0, 512), slice(0, 512)))


@pytest.fixture(scope="session")
def phantom():
    from prostate_pancreas_ai.demo.phantom import prostate_phantom

    return prostate_phantom()


@pytest.fixture
def ppai(capsys):
    """Runs the command with --json, and checks that a refusal is one line with no traceback."""

    def run(*words, code=0):
        capsys.readouterr()
        exit_code = main([*map(str, words), "--json"])
        printed = capsys.readouterr()
        assert exit_code == code, printed.err
        complaints = [line for line in printed.err.splitlines() if "% " not in line[:5]]
        assert len(complaints) == (1 if code else 0), printed.err
        return SimpleNamespace(**json.loads(printed.out))

    return run


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A local stand-in for huggingface.co, and empty caches, for this process and its children."""
    from huggingface_hub import constants

    from Testing.hub import Hub

    with Hub() as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_ENDPOINT", server.address)
        monkeypatch.setattr(constants, "ENDPOINT", server.address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        for name in ("HF_HUB_CACHE", "HF_ASSETS_CACHE"):
            monkeypatch.setenv(name, str(tmp_path / "cache"))
            monkeypatch.setattr(constants, name, str(tmp_path / "cache"))
        # The client copied this one on import, and made-up weights must never reach the user's real cache.
        monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(tmp_path / "cache"))
        yield server


@pytest.fixture(scope="session")
def sam():
    from prostate_pancreas_ai import InputError
    from prostate_pancreas_ai.models.hub import SAM

    try:
        return SAM.folder(download=True)
    except InputError as error:
        (pytest.fail if os.environ.get("PPAI_REQUIRE_DATA") else pytest.skip)(str(error))
