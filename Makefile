# Every target first sets up what it needs in .venv, with plain venv and pip.

PYTHON ?= python3
BIN := .venv/bin
PACKAGES := app bank configs engine latency simulations stores support

.PHONY: demo test test-oldest lint bench clean always
.DELETE_ON_ERROR:

demo: .venv/installed
	$(BIN)/tempocat demo

# One process a core, so the numerical libraries are kept from starting threads of their own.
ONE_THREAD := OPENBLAS_NUM_THREADS=1 POLARS_MAX_THREADS=2
PYTEST := pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test: .venv/installed-dev
	$(ONE_THREAD) $(BIN)/$(PYTEST)

# The suite with each dependency at the minor version of its lower bound, in an environment of its own.
test-oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	sed -n '/^dependencies/,/^]/s/ *"\([a-z0-9-]*\)[^>]*>=\([0-9.]*\).*/\1==\2.*/p' pyproject.toml > .venv-oldest/pins
	.venv-oldest/bin/pip install --disable-pip-version-check --constraint .venv-oldest/pins '.[test]'
	$(ONE_THREAD) .venv-oldest/bin/$(PYTEST)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks

clean:
	rm -rf .venv .venv-oldest build *.egg-info

# A strict editable install is the kind that mypy and import-linter can follow.
INSTALL = $(BIN)/pip install --disable-pip-version-check --config-settings editable_mode=strict --editable

.venv/installed: pyproject.toml .venv/files
	$(INSTALL) .
	@touch $@

.venv/installed-%: pyproject.toml .venv/files
	$(INSTALL) '.[$*]'
	@touch $@

# That kind links file by file, so it must be repeated when files come or go. This list changes only then.
.venv/files: always | $(BIN)/pip
	@find $(PACKAGES) -name __pycache__ -prune -o -type f -print | sort > $@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: set PYTHON=")'
	$(PYTHON) -m venv .venv
