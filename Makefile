# Each target does its own set-up. docs/contributing.md describes them.

PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c requirements/constraints.txt
CREATED := .venv/created
READY := .venv/installed

.PHONY: demo test test-full fuzz mutate lint bench parts

demo: $(READY)
	@$(BIN)/python examples/demo.py

test: $(READY) parts
	$(BIN)/python -m pytest -m alone tests/acceptance
	$(BIN)/python -m pytest -n auto --dist worksteal -m "not slow and not alone"

test-full: test
	$(BIN)/python -m pytest -n auto -m slow
	$(MAKE) fuzz mutate

fuzz: $(READY)
	$(INSTALL) atheris
	$(BIN)/python tests/fuzz/run.py

# A part: make mutate ONLY='backstay.guard.hold.*'. Stores are kept in memory where that is
# possible, and there are two workers to a core, since the tests spend much time waiting.
mutate: $(READY)
	$(INSTALL) mutmut
	scratch=$$(mktemp -d /dev/shm/mutate.XXXXXX 2>/dev/null || mktemp -d) && \
	trap 'rm -rf "$$scratch"' EXIT && trap 'exit 130' INT TERM && \
	workers=$$($(BIN)/python -c 'import os; print(2 * os.cpu_count())') && \
	TMPDIR=$$scratch $(BIN)/mutmut run --max-children $$workers $(if $(ONLY),'$(ONLY)')
	$(BIN)/mutmut results

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python benchmarks/run.py

parts: $(CREATED)
	@$(BIN)/python scripts/parts.py

# Most modules of these packages are never imported, so compiling them all would be wasted.
$(READY): $(CREATED) pyproject.toml requirements/constraints.txt
	@$(INSTALL) --no-compile --editable '.[dev]'
	@touch $@

# Enough for `parts`, which can then be installed beside the rest.
$(CREATED):
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Backstay needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12 test")'
	@echo "Setting up .venv, which takes a minute or two" >&2
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(INSTALL) filelock
	@touch $@
