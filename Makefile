PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint chaos bench

demo: $(VENV)/.installed
	$(BIN)/leveret demo

test: lint
	$(BIN)/python -m tests.support.browser
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --quiet

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.chaos $(ARGS)

bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.run $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[dev]'
	touch $@ $(VENV)/.installed
