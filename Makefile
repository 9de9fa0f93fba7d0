PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup quickstart test test-full test-lowest lint pin

setup: .venv/.installed

# Without an NVIDIA GPU, name the PyTorch that the tests are run with. Left to itself, pip passes over a CPU build that
# it has been pointed to for a newer CUDA build of several GB.
.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]' $(if $(shell command -v nvidia-smi),,torch==2.13.0)
	touch $@

quickstart: setup
	$(BIN)/swathbench run quickstart

test: setup
	$(BIN)/pytest -m 'not slow' -n 2 --dist worksteal

test-full: setup
	$(BIN)/pytest -m slow -n 2 --dist worksteal --ignore tests/end_to_end
	$(BIN)/pytest -m slow tests/end_to_end

# pip cannot choose the lowest versions, so uv does.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/python -m pip install --quiet uv
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest --resolution lowest-direct --editable '.[dev]'
	.venv-lowest/bin/pytest -m 'not slow' -n 2 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Records what the built-ins and the platform compute, after a `version` or `PROTOCOL` has been raised.
pin: setup
	PYTHONPATH=tests $(BIN)/python tests/identity/outputs.py
