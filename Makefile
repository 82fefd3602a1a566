PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

TOOLS := $(abspath $(VENV))/tools

.PHONY: demo test tools lint schemas benchmark gpu

demo: $(VENV)/.installed
	$(BIN)/reelseek demo

# Two test processes share the cores, so their idle threads must sleep and not spin.
test: export OMP_WAIT_POLICY := PASSIVE
test: export OPENBLAS_THREAD_TIMEOUT := 4
test: $(VENV)/.installed-dev
	PATH="$$PATH:$(TOOLS)/bin" $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

tools: $(VENV)/.installed
	micromamba create --quiet --yes --prefix "$(TOOLS)" --channel conda-forge seaweedfs kustomize

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: $(VENV)/.installed
	$(BIN)/python -m reelseek.schemas schemas

benchmark: $(VENV)/.installed-dev
	$(BIN)/pip install --editable ".[benchmarks]"
	PATH="$$PATH:$(TOOLS)/bin" $(BIN)/python benchmarks/run.py

# Installs nothing: $(PYTHON) must already have the libraries.
gpu: export PYTHONPATH := $(CURDIR)/pipeline:$(PYTHONPATH)
gpu:
	$(PYTHON) -m pytest tests/gpu
	$(PYTHON) benchmarks/gpu.py
	$(PYTHON) benchmarks/grounding.py

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --editable ".[web]"
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --editable ".[dev]"
	touch $@
