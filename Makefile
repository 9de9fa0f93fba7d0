PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup quickstart test test-full lint

setup: .venv/.installed

# Without an NVIDIA GPU, take the PyTorch that the tests were last run with; pip's own choice can be a CUDA build of
# several GB even where a CPU build is on offer.
.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]' $(if $(shell command -v nvidia-smi),,torch==2.13.0)
	touch $@

quickstart: setup
	$(BIN)/swathbench run quickstart

test: setup
	$(BIN)/pytest -m 'not slow'

test-full: setup
	$(BIN)/pytest -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
