PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: install demo test test-slow test-services test-ray test-wheel lint

install: .venv/installed

demo: .venv/installed
	$(BIN)/trainwright run configs/demo.yaml

# The tests start many processes, which would each compile the code if they may not write bytecode.
test: MARKED = not slow
test-slow: MARKED = slow
test test-slow: .venv/installed-dev
	$(BIN)/python -m compileall -q ml pipelines trainwright
	$(BIN)/pytest --numprocesses 2 --dist worksteal --ignore tests/services -m '$(MARKED)'

test-services: .venv/installed-services
	$(BIN)/pytest --numprocesses 2 --dist worksteal tests/services --ignore tests/services/test_ray.py

# Ray listens on every interface, so it gets a network of its own with only loopback in it.
test-ray: .venv/installed-services
	unshare --net --map-root-user sh -c \
		'ip link set lo up && TRAINWRIGHT_TEST_RAY=1 $(BIN)/pytest tests/services/test_ray.py'

test-wheel:
	PYTHON=$(PYTHON) tests/release/try_wheel.sh

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv; the first time takes a few minutes."
	$(INSTALL) .
	@touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) '.[dev]'
	@touch $@

.venv/installed-services: .venv/installed-dev
	$(INSTALL) '.[postgres,ray]'
	@touch $@
