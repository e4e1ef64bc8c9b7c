import ast
import json
import re
import shutil
import subprocess
import sys

import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.models.runner import load_model
from Testing.helpers import ROOT

MODULE = ROOT / "ProstatePancreasAI"
# Like Slicer's own macro: listed files are copied into one build folder, and that whole folder is installed.
SLICER_CONFIG = """
set(Slicer_QTSCRIPTEDMODULES_LIB_DIR lib/qt-scripted-modules)
file(WRITE ${CMAKE_BINARY_DIR}/empty.cmake "")
foreach(name USE_FILE EXTENSION_GENERATE_CONFIG EXTENSION_CPACK)
  set(Slicer_${name} ${CMAKE_BINARY_DIR}/empty.cmake)
endforeach()
macro(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(GIVEN "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file ${GIVEN_SCRIPTS} ${GIVEN_RESOURCES})
    configure_file(${file} ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}/${file} COPYONLY)
  endforeach()
  install(DIRECTORY ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}/ DESTINATION modules)
endmacro()
"""


def files_under(folder):
    return {
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def test_cmake_installs_every_file_and_the_installed_panel_runs_on_the_installed_models(tmp_path):
    if not shutil.which("cmake"):
        pytest.skip("CMake is not installed.")
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}"], check=True)
    subprocess.run(["cmake", "--install", tmp_path / "build", "--prefix", tmp_path], check=True, capture_output=True)
    models = {f"prostate_pancreas_ai/shipped_models/{name}" for name in files_under(ROOT / "models")}
    assert files_under(tmp_path / "modules") == (files_under(MODULE) - {"CMakeLists.txt"}) | models
    shutil.rmtree(tmp_path / "modules/prostate_pancreas_ai/shipped_models/pancreas-meita")
    listed = subprocess.check_output(
        [sys.executable, tmp_path / "modules/ProstatePancreasAILib/worker.py", "", "models"], text=True
    )
    assert "prostate-zones" in listed and "pancreas-meita" not in listed
    script = f"""
import pathlib, sys
sys.path.append({str(ROOT)!r})
from Testing.host.application import Host
host = Host(pathlib.Path({str(tmp_path)!r}))
tabs = host.open_module().tabs
tabs.computer.python.currentPath = sys.executable
host.press(tabs.segment, tabs.segment.sampleButton)
print(tabs.segment.table.item(1, 0).text(), tabs.classify.model.box.findData("pancreas-meita"))
host.close_module()
"""
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path / "modules", text=True)
    assert "Peripheral zone" in said and said.split()[-1] == "-1"


def test_the_index_entry_and_the_citation_describe_this_release():
    entry, cmake = json.loads((ROOT / "ProstatePancreasAI.json").read_text()), (ROOT / "CMakeLists.txt").read_text()
    repository = re.search(r'EXTENSION_HOMEPAGE "https://github.com/(.*?)"', cmake)[1]
    # The index's check reads these as text.
    pictures = re.findall(r'EXTENSION_(?:ICONURL|SCREENSHOTURLS) "(.*?)"', cmake)
    prefix = f"https://raw.githubusercontent.com/{repository}/main/"
    assert len(pictures) == 2 and all((ROOT / url.removeprefix(prefix)).is_file() for url in pictures)
    assert entry["scm_url"] == f"https://github.com/{repository}.git" and entry["category"] == "Segmentation"
    assert f"\nversion: {api.__version__}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"\n## {api.__version__}\n" in (ROOT / "CHANGELOG.md").read_text()


def test_help_imports_no_heavy_library():
    script = (
        "import sys; from prostate_pancreas_ai.cli import build_parser; build_parser(); sys.exit('numpy' in "
        "sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module.split(".")[:1] if node.module else (alias.name for alias in node.names))


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("prostate_pancreas_ai", {"slicer", "qt", "ctk", "vtk", "ProstatePancreasAILib"}),
        ("ProstatePancreasAILib/scene", {"logic", "panels", "qt"}),
        ("ProstatePancreasAILib/logic", {"panels", "ctk"}),
    ],
)
def test_imports_go_one_way(folder, forbidden):
    assert [
        (path.name, name) for path in (MODULE / folder).rglob("*.py") for name in imports_of(path) if name in forbidden
    ] == []


def test_torch_lives_only_in_networks_and_training():
    files = [path for path in MODULE.rglob("*.py") if {"torch", "monai"} & set(imports_of(path))]
    users = {path.relative_to(MODULE).parts[1] for path in files}
    assert users == {"networks", "training"}


def test_the_slicer_side_needs_only_what_slicer_bundles(tmp_path):
    script = (
        "import sys, pathlib; sys.modules.update(dict.fromkeys('onnxruntime skimage sklearn jinja2 tqdm loky torch "
        "surface_distance nibabel highdicom'.split()));"
        f"sys.path.insert(0, {str(ROOT)!r}); from Testing.host.application import Host;"
        f"host = Host(pathlib.Path({str(tmp_path)!r})); host.open_module(); import "
        "ProstatePancreasAILib.selftest; host.close_module()"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=MODULE).returncode == 0
    assert [path.name for path in MODULE.glob("*.py")] == ["ProstatePancreasAI.py"]


def test_every_shipped_model_is_whole_measured_credited_and_within_the_budget():
    for card in api.list_models():
        assert card.source or not card.weights or load_model(card.name).card == card
        assert card.sha256 or not card.weights or "Not yet run with the published weights" in card.performance
        assert card.results["summary"] and card.licence and card.limits and "doi:" in card.training_data, card.name
    assert sum(path.stat().st_size for path in (ROOT / "models").rglob("*")) < 60e6


def test_measure_stays_the_function_after_its_folder_is_imported():
    import inspect

    import prostate_pancreas_ai as ppai
    from prostate_pancreas_ai.measure import overlap  # noqa: F401

    assert inspect.isfunction(ppai.measure)
    assert "mask" in inspect.signature(ppai.measure).parameters
