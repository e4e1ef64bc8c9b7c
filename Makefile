PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.base
	$(BIN)/ppai demo -o ppai-demo --overwrite

test: .venv/.everything
	$(BIN)/pytest

lint: .venv/.everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/.everything: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet torch==2.13.0 -e ".[torch,dask,test]"
	touch $@
