# Every target first sets up what it needs in .venv, with plain venv and pip.

PYTHON ?= python3
BIN := .venv/bin
PACKAGES := app bank configs engine latency simulations stores support

.PHONY: demo test lint bench clean always
.DELETE_ON_ERROR:

demo: .venv/installed
	$(BIN)/tempocat demo

# One process a core, so the numerical libraries are kept from starting threads of their own.
test: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 POLARS_MAX_THREADS=2 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks

clean:
	rm -rf .venv build *.egg-info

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
