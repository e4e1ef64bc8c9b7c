PYTHON ?= python3
BIN := .venv/bin
PYTEST_OPTIONS := -n 2 --dist loadfile
# Mesa renders the slice views; the other libraries are what offscreen Qt loads. Plastimatch reads RTSTRUCT back.
SYSTEM_PACKAGES := cmake util-linux libgl1 libgl1-mesa-dri libegl1 libosmesa6 libglib2.0-0 libxkbcommon0 libdbus-1-3 \
	libfontconfig1 fonts-dejavu-core $(if $(filter x86_64,$(shell uname -m)),plastimatch)
# A version manager may have a python3.12 on the PATH that does not run.
PYTHON_3_12 ?= $(shell python3.12 --version >/dev/null 2>&1 && echo python3.12 || echo .venv/python-3.12/bin/python)
# What reads, writes, measures or makes nodes, and needs no torch.
WITH_SLICERS_PACKAGES := \
	$(patsubst %,Testing/engine/test_%.py,compare dicom_masks dicom_series geometry image_files released_formats segment_prostate) \
	$(patsubst %,Testing/slicer/test_%.py,bias_panel classify_panel compare_panel desktop_habits dicom_exchange interface review_panel)

# Packages are installed uncompiled, which is quick only if Python may keep what it then compiles.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test test-desktop test-slicer-5.10 lint published-branch sam-graphs system-packages

demo: .venv/.base
	$(BIN)/ppai demo -o ppai-demo --overwrite

test: system-packages .venv/.everything
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PYTEST_OPTIONS)

quick: .venv/.everything
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PYTEST_OPTIONS) --quick Testing/engine

# --disable-settings keeps the run out of the user's own settings.
test-desktop: .venv/.everything
	$(if $(SLICER),,$(error Give Slicer's launcher: make test-desktop SLICER=/path/to/Slicer))
	PPAI_SCREENSHOTS="$(CURDIR)/desktop-screenshots" PPAI_PYTHON="$(CURDIR)/$(BIN)/python" "$(SLICER)" \
		--no-splash --disable-settings --ignore-slicerrc \
		--additional-module-path "$(CURDIR)/ProstatePancreasAI" --python-script "$(CURDIR)/Testing/desktop/checklist.py"

test-slicer-5.10: system-packages .venv/slicer-5.10/.ready
	OMP_NUM_THREADS=1 .venv/slicer-5.10/bin/pytest $(PYTEST_OPTIONS) $(WITH_SLICERS_PACKAGES)

lint: .venv/.everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

published-branch:
	Testing/write-published-branch

sam-graphs: .venv/.everything
	$(BIN)/python -m prostate_pancreas_ai.networks.sam

system-packages:
	@Testing/install-system-packages $(SYSTEM_PACKAGES)

# Debian's own Python comes without the means to make an environment.
$(BIN)/pip:
	@$(PYTHON) -c "import ensurepip" 2>/dev/null || Testing/install-system-packages python3-venv
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e .
	touch $@

# nnU-Net brings torchvision but never uses it here, and PyPI's build breaks transformers beside a CPU-only torch.
# Z-Rad's features need none of the packages for its own window, and its PyQt5 must not sit beside PySide6.
.venv/.everything: pyproject.toml Makefile | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile torch==2.13.0 -e ".[torch,nnunet,dask,test,lint]"
	$(BIN)/pip uninstall --quiet --yes torchvision
	$(BIN)/pip install --quiet --no-compile --no-deps "z-rad>=26.9,<27"
	$(BIN)/pip install --quiet --no-compile --no-deps --upgrade --target .venv/taps lavlab-taps==1.1.2 monai==1.5.2
	$(BIN)/pip install --quiet --no-compile --no-deps --upgrade --target .venv/publishers \
		TotalSegmentator==2.18.0 dicom2nifti==2.6.2 picai-baseline==0.8.5 picai-prep==2.1.13
	touch $@

.venv/python-3.12/bin/python: | $(BIN)/pip
	micromamba create --yes --quiet -p "$(CURDIR)/.venv/python-3.12" -c conda-forge python=3.12

# The worker's own pydicom is newer than the one in Slicer 5.10, so Slicer's versions are put in afterwards.
.venv/slicer-5.10/.ready: pyproject.toml Testing/slicer-5.10.txt | $(BIN)/pip $(filter .venv/%,$(PYTHON_3_12))
	$(PYTHON_3_12) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile -e ".[test]"
	$(@D)/bin/pip install --quiet --no-compile --no-warn-conflicts -r Testing/slicer-5.10.txt
	touch $@
