PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := -m pip install --quiet --only-binary :all:
INSTALL := $(BIN)/python $(PIP) --editable
# These two get environments of their own.
LOWEST_VENV ?= .venv-lowest
OPENCV_VENV ?= .venv-opencv

.PHONY: demo install-dev test lint test-lowest test-opencv

# The shell reads IMAGES from the environment, so a name with quotes or spaces stays one word.
demo: $(VENV)/installed
	$(BIN)/cosegd demo $${IMAGES:+--images "$$IMAGES"}

install-dev: $(VENV)/installed-dev

# TESTS holds pytest's arguments, such as a folder of tests.
test: install-dev
	$(BIN)/python -m pytest $(TESTS)

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every dependency at the floor that pyproject.toml gives it. Those releases need Python 3.11 or 3.12.
test-lowest:
	$(PYTHON) -m venv $(LOWEST_VENV)
	sed -n '/^dependencies/,/^torch/{/^torch/!s/.*"\(.*\)>=\([0-9.]*\)".*/\1==\2/p;}' pyproject.toml > $(LOWEST_VENV)/floors.txt
	$(LOWEST_VENV)/bin/python $(PIP) --constraint $(LOWEST_VENV)/floors.txt --editable '.[test]'
	$(LOWEST_VENV)/bin/python -m pytest $(TESTS)

# Ultralytics and supervision install opencv-python over our OpenCV. It needs the system's libGL.
test-opencv: TESTS ?= tests/methods/common tests/api/test_one_image.py tests/cli/test_demo.py
test-opencv:
	$(MAKE) install-dev VENV=$(OPENCV_VENV)
	$(OPENCV_VENV)/bin/python $(PIP) opencv-python
	$(OPENCV_VENV)/bin/python -m pytest $(TESTS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("cosegd needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(INSTALL) .
	@touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[dev]'
	@touch $@ $(VENV)/installed
