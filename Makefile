# Every target sets up what it needs, given Python 3.11+ and a C++17 compiler.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CPP := $(wildcard csrc/*.cpp csrc/*/*.cpp csrc/*/*/*.cpp)
HEADERS := $(wildcard csrc/*.h csrc/*/*.h csrc/*/*/*.h)
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: install demo docs test test-slurm test-packaging test-pretend-cuda lint format bench gpu-check gpu-wheels
.PHONY: weights-puzzle weights-puzzle-0.1 weights-puzzle-0.2 weights-upright weights-shreds weights-text weights-story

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

# The shipped models, from the shards that posdiff/weights/README.md names.
WEIGHTS := posdiff/weights
WORN := --variant task.grids=12x12 --variant 'task.grids=12x12 task.erosion=2' \
	--variant 'task.grids=10x10 task.piece=50 task.erosion=5' --variant 'task.grids=5x5 task.piece=108 task.erosion=6' \
	--variant 'task.grids=3x3 task.piece=144 task.erosion=24'

weights-puzzle: install
	$(BIN)/posdiff train puzzle/general_tuned
	$(BIN)/posdiff train puzzle/general_jpeg
	$(BIN)/posdiff calibrate runs/puzzle-general-jpeg bundled:pages-val --variant 'task.grids=11x19 task.piece=180x72' \
		--overwrite --out $(WEIGHTS)/puzzle.safetensors
	$(BIN)/posdiff calibrate puzzle shards/puzzle/val shards/flickr/val $(WORN) \
		--variant 'task.grids=3x3 task.piece=74 task.erosion=5' --variant 'task.grids=4x4 task.piece=64 task.erosion=24' \
		--out $(WEIGHTS)/puzzle.safetensors

weights-upright: install
	$(BIN)/python -m bench.upright fit shards/flickr/train shards/puzzle/train shards/bookdash/train@200 \
		shards/flowers/train@200 bundled:drawn@200

weights-shreds: install
	$(BIN)/posdiff train puzzle/shreds
	cp runs/shreds/model.safetensors $(WEIGHTS)/shreds.safetensors

weights-puzzle-0.2: install
	$(BIN)/posdiff train puzzle/seam_head
	$(BIN)/posdiff train puzzle/seam_head_tuned
	$(BIN)/posdiff calibrate runs/puzzle-seam-head-tuned shards/puzzle/val shards/flickr/val $(WORN) \
		--overwrite --out $(WEIGHTS)/puzzle-0.2.safetensors

weights-puzzle-0.1: install
	$(BIN)/posdiff train puzzle/shipped
	$(BIN)/posdiff calibrate runs/puzzle-shipped shards/puzzle/val $(WORN) --overwrite --out $(WEIGHTS)/puzzle-0.1.safetensors

shards/mix/train: TEXTS := 45000
shards/mix/val: TEXTS := 400
shards/mix/%: | install
	$(BIN)/python -m bench.text_mix shards $* $(TEXTS) >shards/mix-$*.jsonl
	$(BIN)/posdiff pack sentences shards/mix-$*.jsonl --out $@

weights-text: shards/mix/train shards/mix/val shards/books/train
	$(BIN)/posdiff train sentences/general
	$(BIN)/posdiff train sentences/general_tuned
	rm -rf build/text && $(BIN)/posdiff export runs/sentences-general-tuned build/text --difference
	cp build/text/model.safetensors $(WEIGHTS)/text.safetensors

# REPOSITORIES is the folder of their checkouts.
shards/books/train: | install
	$(BIN)/python -m bench.picture_books $(REPOSITORIES) build/books shards/story/val shards/story/test
	for split in val train; do $(BIN)/posdiff pack story build/books/$$split.jsonl --max-side 224 --out shards/books/$$split; done
	for split in val train; do $(BIN)/posdiff pack sentences build/books/captions-$$split.jsonl --out shards/captions/$$split; done

weights-story: shards/books/train
	$(BIN)/posdiff train story/general
	rm -rf build/story && $(BIN)/posdiff export runs/story-general build/story --difference
	cp build/story/model.safetensors $(WEIGHTS)/story.safetensors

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
WHEELS ?= pydantic ftfy tenacity platformdirs webdataset sentencex einops hjson msgpack py-cpuinfo pybind11 "setuptools>=77"
gpu-wheels: install
	rm -rf $(CARRY)
	DS_ACCELERATOR=cpu $(BIN)/pip wheel --quiet --no-deps --wheel-dir $(CARRY) deepspeed
	$(BIN)/pip download --quiet --only-binary=:all: --python-version $(GPU_PYTHON_VERSION) --dest $(CARRY) \
		--platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 $(WHEELS)
	rm -f $(CARRY)/numpy-*.whl
	du -sh $(CARRY)
