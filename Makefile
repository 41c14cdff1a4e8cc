PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# Takes the name of a file in requirements/. The project itself has no hash, so it is installed apart.
PINNED = $(INSTALL) --require-hashes -r requirements/build.txt -r requirements/$(1).txt \
	&& $(INSTALL) --no-deps --no-build-isolation --editable .
COMPILE := $(BIN)/uv pip compile --quiet --generate-hashes --universal --python-version 3.11 --no-header --no-annotate

SEED ?= 1
DURATION ?= 20m
# The last release, which the chaos starts with. Empty for none.
FROM ?= 6582137
SECONDS ?= 600
SIZE ?= full
VERSIONS ?= 1.25 1.29
NEWEST_PYTHON ?= 3.15
IMAGE ?= draino-py:0.3.0
PLATFORMS ?= linux/amd64
OUTPUT ?= dist
# The first that answers: a docker command often has no engine behind it.
BUILDER ?= $(shell for each in docker podman buildah; do $$each info >/dev/null 2>&1 && echo $$each && break; done)

.PHONY: check test test-long test-nodes test-python test-versions image release simulate chaos placement bench soak compile lint demo sandbox generate lock

# The quick loop: no control plane and no download.
check: lint compile
	$(BIN)/pytest -q -n 2 --dist=worksteal -m 'not sandbox'

test: lint compile
	$(BIN)/pytest -n 3 --dist=worksteal

test-long: compile
	$(BIN)/pytest -m long

# ARGS go to pytest, as in ARGS='-k power'.
test-nodes: .venv/.dev
	$(BIN)/python -m tests.real_nodes $(ARGS)

test-python: .venv/.dev
	"$$($(BIN)/python -m tests.interpreter $(NEWEST_PYTHON))" -m venv --clear .venv/newest
	$(subst $(BIN)/,.venv/newest/bin/,$(call PINNED,dev))
	.venv/newest/bin/pytest -n 3 -m main_scenario

image:
	$(or $(BUILDER),$(error Found no working docker, podman or buildah; install one, or start Docker)) build \
		$(if $(BASE),--build-arg BASE=$(BASE)) $(BUILD_FLAGS) --tag $(IMAGE) .

release: .venv/.sandbox
	@$(BIN)/python hack/release.py --registry='$(REGISTRY)' --platforms='$(PLATFORMS)' --output='$(OUTPUT)' \
		--tag='$(TAG)' --builder='$(BUILDER)' --build-flags='$(BUILD_FLAGS)'

test-versions: .venv/.dev
	for version in $(VERSIONS); do \
		echo "Kubernetes $$version"; \
		DRAINO_SANDBOX_KUBERNETES=$$version $(BIN)/pytest -n 3 -m main_scenario || exit; \
	done

simulate: .venv/.dev
	@$(BIN)/python -m tests.simulator --seed=$(SEED) --seconds=$(SECONDS)

chaos: .venv/.dev
	@$(BIN)/python -m tests.chaos --seed=$(SEED) --duration=$(DURATION) --upgrade-from=$(FROM)

placement: .venv/.dev
	@$(BIN)/python -m tests.placement --seed=$(SEED)

# ONLY=latency,storm runs some measures again. PUBLISH=1 puts the figures in docs/.
bench: compile
	@$(BIN)/python -m tests.bench --size=$(SIZE) --only=$(ONLY) $(if $(filter-out 0 no false,$(PUBLISH)),--publish)

soak: .venv/.dev
	@$(BIN)/python -m tests.bench.soak --duration=$(DURATION)

# As in the image. Under PYTHONDONTWRITEBYTECODE, each process would otherwise compile the source again.
compile: .venv/.dev
	@$(BIN)/python -m compileall -q draino_py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: .venv/.sandbox
	@$(BIN)/python -m draino_py.sandbox.demo

sandbox: .venv/.sandbox
	@$(BIN)/draino-sandbox

# The CRDs, the roles, and the tables of flags and fields in docs/.
generate: .venv/.dev
	$(BIN)/python -m tests.manifests.crds
	$(BIN)/python -m tests.manifests.roles
	$(BIN)/python -m tests.cli.test_generated_docs

# Keeps the pins that still fit. To move them all: make lock LOCK_FLAGS=--upgrade
lock: | $(BIN)/python
	$(INSTALL) uv
	$(COMPILE) $(LOCK_FLAGS) pyproject.toml -o requirements/runtime.txt
	printf 'hatchling\neditables\n' | $(COMPILE) $(LOCK_FLAGS) - -c requirements/runtime.txt -o requirements/build.txt
	$(COMPILE) $(LOCK_FLAGS) pyproject.toml --all-extras -c requirements/runtime.txt -c requirements/build.txt -o requirements/dev.txt
	$(COMPILE) $(LOCK_FLAGS) pyproject.toml --extra sandbox -c requirements/dev.txt -o requirements/sandbox.txt

.venv/.sandbox: pyproject.toml requirements/sandbox.txt | $(BIN)/python
	$(call PINNED,sandbox)
	@touch $@

.venv/.dev: pyproject.toml requirements/dev.txt | $(BIN)/python
	$(call PINNED,dev)
	@touch $@ .venv/.sandbox

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
