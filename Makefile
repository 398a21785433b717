# `make demo` and `make test` need only Python 3.11+ and make.
PYTHON ?= python3
BIN := .venv/bin
# Many tests wait for a server or a timeout, so two cores keep three processes busy.
TEST_PROCESSES ?= 3
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable
BENCHMARKS := bench-search bench-ingest bench-aem bench-http bench-answers bench-features \
	bench-team bench-multilingual bench-runbooks

# Containers often set this, and then each Python process recompiles its imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-all lint format translations soak bench-report $(BENCHMARKS)

install: .venv/installed

demo: .venv/installed
	@$(BIN)/aem-kb demo

test: .venv/installed-dev
	$(BIN)/pytest -n $(TEST_PROCESSES) -m "not tools"

# Also the tests that need Chromium and PgBouncer, which .ci/run installs.
test-all: .venv/installed-dev
	$(BIN)/pytest -n $(TEST_PROCESSES)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

format: .venv/installed-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Add new messages to the catalogs in kb/core/locales/, and remove unused ones.
translations: .venv/installed-dev
	$(BIN)/pybabel --quiet extract --no-location --sort-output --project aem-kb \
		--output-file kb/core/locales/messages.pot bot kb
	$(BIN)/pybabel --quiet update --ignore-obsolete --no-fuzzy-matching --ignore-pot-creation-date \
		--input-file kb/core/locales/messages.pot --output-dir kb/core/locales

# docs/benchmarks.md describes the DATA directory.
$(BENCHMARKS): bench-%: .venv/installed-dev
	$(BIN)/python -m bench.$* $(or $(DATA),$(error DATA is not set. Run: make $@ DATA=path))

bench-search bench-ingest: .venv-bench/installed

bench-report: .venv/installed-dev
	$(BIN)/python -m bench.usage_report

soak: .venv/installed-dev
	$(BIN)/python -m bench.soak

# uv installs the dependencies in seconds; pip takes a minute.
$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/uv
	$(INSTALL) '.[dev]'
	@touch $@ .venv/installed

# The baselines require older libraries than this project, so they have a separate environment.
.venv-bench/installed: bench/requirements.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-bench
	$(BIN)/uv pip install --quiet --python .venv-bench/bin/python --requirements $<
	@touch $@
