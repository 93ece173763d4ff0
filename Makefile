PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: install demo test test-slow test-gpu lint docs

install: $(READY)

# mmengine requires opencv-python, which needs libGL. The headless build of the same version does
# not, and overwrites the same directory. mim locates an editable package by its top_level.txt.
$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -r requirements.txt
	$(BIN)/pip install --force-reinstall --no-deps \
		opencv-python-headless==$$($(BIN)/pip show opencv-python | sed -n 's/^Version: //p')
	echo "$(CURDIR)/mmwsl" > $$(echo .venv/lib/*/site-packages/mmwsl-*.dist-info)/top_level.txt
	touch $@

# A typical OpenMMLab environment, for the slow tests: older versions and a compiled mmcv.
.venv-openmmlab/.installed:
	micromamba create -y -q -p "$(CURDIR)/$(@D)" -c conda-forge \
		python=3.10 "mmcv=2.1.0=cpu*" torchvision pip "setuptools<80"
	$(@D)/bin/python -m pip install -q mmdet mmsegmentation ftfy regex openmim "numpy<2" \
		"opencv-contrib-python-headless<4.12" "setuptools>=77,<80"
	touch $@

demo: $(READY)
ifdef DATA
	$(BIN)/mmwsl fit "$$DATA" --out "work_dirs/$$(basename "$$DATA")"
else
	$(BIN)/python tools/demo.py
endif

# These tests require exactly reproducible results, so they run on the CPU.
test test-slow: export CUDA_VISIBLE_DEVICES :=

test: $(READY)
	$(BIN)/python -m pytest

test-slow: $(READY) .venv-openmmlab/.installed
	$(BIN)/python -m pytest -m slow

test-gpu: $(READY)
	$(BIN)/python -m pytest tests/test_gpu.py tests/test_configs.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# --strict fails on broken links, but only prints docstring warnings, so awk fails on those.
# --clean is needed because a cached page does not repeat its warnings.
docs: SHELL := bash
docs: $(READY)
	set -o pipefail; $(BIN)/zensical build --clean --strict 2>&1 \
		| awk '{ print } /^(griffe|mkdocstrings)/ { failed = 1 } END { exit failed }'
