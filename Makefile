PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo models test test-slow check bench

demo: .venv/installed
	$(BIN)/sightmark demo

test: .venv/installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal --timeout 600

# The manual's examples, which `make test` only checks, and the few tests that take long.
test-slow: .venv/installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 2 --dist worksteal --timeout 600 -m slow

# Real models, for the tests and benchmarks that are skipped without them.
models: .venv/installed
	$(BIN)/python tools/fetch_models.py .models

check: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA names a folder of real photos and clips; see docs/benchmarks.md.
bench: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/sightmark bench $(if $(DATA),--data '$(DATA)') $(if $(wildcard .models),--models .models)

# Debian's python3 comes without ensurepip, so there the system's pip fills the environment.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv || ($(PYTHON) -m venv --without-pip .venv && $(PYTHON) -m pip --python $(BIN)/python install pip)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
