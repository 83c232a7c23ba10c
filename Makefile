PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.run
	$(BIN)/chromaseg demo

test: .venv/.test
	$(BIN)/pytest

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/.run: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 --editable .
	touch $@

.venv/.test: .venv/.run
	$(BIN)/pip install --quiet torch==2.13.0 --editable ".[test]"
	touch $@
