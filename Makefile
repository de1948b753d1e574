# Every target sets up what it needs, given Python 3.11+ and a C++17 compiler.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CPP := $(wildcard csrc/*.cpp csrc/*/*.cpp)
HEADERS := $(wildcard csrc/*.h csrc/*/*.h)
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: install demo test test-slurm test-packaging lint format bench

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml setup.py $(CPP) $(HEADERS)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/posdiff train

test: install
	$(BIN)/pytest -q $(ARGS)

# Submits jobs to whichever cluster sbatch on PATH reaches.
test-slurm: install
	$(BIN)/pytest -q -m slurm $(ARGS)

test-packaging: install
	$(BIN)/pytest -q -m packaging $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CPP) $(HEADERS)
	$(CXX) -std=c++17 -fsyntax-only -Wall -Wextra -Wpedantic -Wshadow -Werror \
		$$($(BIN)/python -m pybind11 --includes | sed 's/-I/-isystem /g') $(CPP)
	$(BIN)/shellcheck -x slurm/*.sh kernels/gpu.sh tests/cluster/*.sh .ci/run

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/clang-format -i $(CPP) $(HEADERS)

bench: install
	PYTHONPATH=kernels $(BIN)/python -m benchmarks --models --out build/bench.json $(ARGS)
