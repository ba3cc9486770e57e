PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# Last on the PATH, so that their Python does not hide ours.
export PATH := $(PATH):$(CURDIR)/.tools/bin

.PHONY: demo test quick lint servers reference released

demo: .venv/.demo
	$(BIN)/bedside demo

test: .venv/.dev servers
	$(BIN)/pytest

quick: .venv/.dev
	$(BIN)/pytest -m "not slow"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/.dev
	$(BIN)/python -m tests.support.reference

released: .venv/.dev
	$(BIN)/python -m tests.support.surface

# Real model servers for the tests, which skip what is missing.
servers:
	@if command -v llama-server >/dev/null && command -v ollama >/dev/null; then :; \
	elif command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix $(CURDIR)/.tools --channel conda-forge 'llama.cpp=*=cpu*' 'ollama=*=cpu*'; \
	else echo "Without micromamba, llama-server and Ollama are not installed, and their tests are skipped."; fi

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[local]'
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[local,test,lint]'
	touch $@
