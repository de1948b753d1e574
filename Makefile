# Every target sets up what it needs, given Python 3.11+ and a C++17 compiler.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CPP := $(wildcard csrc/*.cpp csrc/*/*.cpp csrc/*/*/*.cpp)
HEADERS := $(wildcard csrc/*.h csrc/*/*.h csrc/*/*/*.h)
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: install demo docs test test-slurm test-packaging test-pretend-cuda lint format bench gpu-check gpu-wheels

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml setup.py $(CPP) $(HEADERS)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	$(BIN)/python -m compileall -qq -j0 $(VENV)/lib || true # as pip would, but on every core
	touch $@

demo: install
	$(BIN)/posdiff train

docs: install
	$(BIN)/python -m posdiff.config.reference >docs/config.md

test: install
	$(BIN)/pytest -q $(ARGS)

# The CUDA paths, on a simulated device. Writes build/launches.json.
test-pretend-cuda: install
	OMP_NUM_THREADS=1 PYTHONPATH=$(CURDIR)/tests/pretend $(BIN)/pytest -q tests/pretend $(ARGS)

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

# A machine that has $(CARRY) and no $(VENV) uses its own Python, and needs no network.
CARRY := build/carry
OFFLINE := $(and $(wildcard $(CARRY)/*.whl),$(if $(wildcard $(BIN)/python),,yes))
GPU_PATH := $(CURDIR):$(CURDIR)/kernels$(if $(OFFLINE),:$(CURDIR)/build/site)$(if $(PYTHONPATH),:$(PYTHONPATH))

gpu-check: $(if $(OFFLINE),build/site/.installed,install)
	PYTHONPATH=$(GPU_PATH) $(if $(OFFLINE),$(PYTHON),$(BIN)/python) -m bench.gpu_check $(ARGS)

build/site/.installed: $(wildcard $(CARRY)/*.whl) $(CPP) $(HEADERS)
	$(PYTHON) -m pip install --quiet --no-index --no-deps --upgrade --target build/site $(CARRY)/*.whl
	PYTHONPATH=$(GPU_PATH) $(PYTHON) setup.py --quiet build_ext --inplace
	touch $@

# What a GPU image with the usual torch stack lacks. DeepSpeed is published as source alone.
GPU_PYTHON_VERSION ?= 3.12
WHEELS ?= pydantic platformdirs webdataset sentencex einops hjson msgpack py-cpuinfo pybind11
gpu-wheels: install
	rm -rf $(CARRY)
	DS_ACCELERATOR=cpu $(BIN)/pip wheel --quiet --no-deps --wheel-dir $(CARRY) deepspeed
	$(BIN)/pip download --quiet --only-binary=:all: --python-version $(GPU_PYTHON_VERSION) --dest $(CARRY) \
		--platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 $(WHEELS)
	rm -f $(CARRY)/numpy-*.whl
	PYTHONPATH=kernels $(BIN)/python -m bench.release
	du -sh $(CARRY)
