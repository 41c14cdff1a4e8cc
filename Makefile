PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate

SEED ?= 1
DURATION ?= 20m
SIZE ?= full
VERSIONS ?= 1.25 1.29

.PHONY: test test-versions chaos placement bench soak lint demo sandbox lock

test: lint
	$(BIN)/pytest -n 3

test-versions: .venv/.dev
	for version in $(VERSIONS); do \
		echo "Kubernetes $$version"; \
		DRAINO_SANDBOX_KUBERNETES=$$version $(BIN)/pytest -n 3 -m main_scenario || exit; \
	done

chaos: .venv/.dev
	@$(BIN)/python -m tests.chaos --seed=$(SEED) --duration=$(DURATION)

placement: .venv/.dev
	@$(BIN)/python -m tests.placement --seed=$(SEED)

# ONLY=latency,storm runs some measures again. PUBLISH=1 puts the figures in docs/.
bench: .venv/.dev
	@$(BIN)/python -m compileall -q draino_py # as in the image
	@$(BIN)/python -m tests.bench --size=$(SIZE) --only=$(ONLY) $(if $(filter-out 0 no false,$(PUBLISH)),--publish)

soak: .venv/.dev
	@$(BIN)/python -m tests.bench.soak --duration=$(DURATION)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: .venv/.sandbox
	@$(BIN)/python -m draino_py.sandbox.demo

sandbox: .venv/.sandbox
	@$(BIN)/draino-sandbox

# Keeps the pins that still fit. To move them all: make lock LOCK_FLAGS=--upgrade
lock: | $(BIN)/python
	$(INSTALL) uv
	$(COMPILE) $(LOCK_FLAGS) pyproject.toml -o requirements/runtime.txt
	$(COMPILE) $(LOCK_FLAGS) pyproject.toml --all-extras -c requirements/runtime.txt -o requirements/dev.txt
	echo hatchling | $(COMPILE) $(LOCK_FLAGS) - -o requirements/build.txt

.venv/.sandbox: pyproject.toml requirements/dev.txt | $(BIN)/python
	$(INSTALL) --constraint requirements/dev.txt --editable '.[sandbox]'
	@touch $@

.venv/.dev: pyproject.toml requirements/dev.txt | $(BIN)/python
	$(INSTALL) --constraint requirements/dev.txt --editable '.[sandbox,dev]'
	@touch $@ .venv/.sandbox

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
