PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST ?= build/lowest
# The tests are small, so one thread in each of several processes is faster than several threads in one.
PARALLEL := OMP_NUM_THREADS=1
WORKERS ?= --numprocesses logical --maxprocesses 4 --dist worksteal

.PHONY: demo test test-lowest lint docs pictures benchmark reproduce gpu

demo: $(VENV)/installed
	$(BIN)/pnpkit demo

test: $(VENV)/installed-dev
	$(PARALLEL) $(BIN)/python -m pytest $(WORKERS)

# Every ">=" of pyproject.toml as "==", in an environment of its own.
test-lowest: $(LOWEST)/installed
	$(PARALLEL) $(LOWEST)/bin/python -m pytest $(WORKERS) $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed-dev
	$(BIN)/python -m tests.components_page > docs/components.md
	$(BIN)/python -m tests.api_page > docs/api.md

pictures: $(VENV)/installed-dev
	$(BIN)/python -m tests.pictures $(ARGS)

benchmark: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

reproduce: $(VENV)/installed
	$(BIN)/python -m reproduction $(ARGS)

gpu: $(VENV)/installed-dev
	$(BIN)/python -m pytest -m cuda
	$(BIN)/python -m benchmarks --device cuda --only fixed-points defaults jacobians networks learned tv scaling $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@ $(VENV)/installed

$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	sed -n 's/^ *"\([a-z0-9.-]*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml > $(@D)/constraints.txt
	$(@D)/bin/pip install --quiet --constraint $(@D)/constraints.txt --editable ".[dev]"
	touch $@
