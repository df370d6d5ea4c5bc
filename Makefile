PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-sites test-kills test-all lint docs bench package clean

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: $(VENV)/installed  ## The main job, on a simulated cohort
	$(BIN)/infoshape run configs/demo.yaml

# Where Python may not write bytecode, each of the processes that tests start would compile the source again.
test: $(VENV)/installed
	$(BIN)/python -m compileall -q infoshape_dask
	$(BIN)/pytest -m "not slow and not site" -n 2 --dist loadfile

test-sites: $(VENV)/installed  ## Whole jobs on S3, Slurm, Kubernetes and several hosts
	$(BIN)/pytest -m "site and not slow" -n 2 --dist loadfile

test-kills: $(VENV)/installed  ## All 20 moments of killing a job
	$(BIN)/pytest tests/jobs/test_resuming.py -k killed_run

test-all: $(VENV)/installed  ## With every long run; the image and Windows need a network and 4 GB
	$(BIN)/pytest

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed
	$(BIN)/mkdocs build --strict

# The peers hold NumPy back, so they get an environment of their own.
.venv-bench/installed: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --editable ".[bench]"
	touch $@

bench: .venv-bench/installed  ## Ours beside the peers; ROWS picks rows by name
	.venv-bench/bin/python -m compileall -q infoshape_dask
	.venv-bench/bin/python -m benchmarks $(ROWS)

package: $(VENV)/installed  ## Install outside the checkout and run the main job; NEWEST names a later Python
	PATH="$(abspath $(BIN)):$$PATH" scripts/check-package $(NEWEST)

clean:
	rm -rf $(VENV) .venv-bench dist results site
