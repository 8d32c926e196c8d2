PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# Most of the tests' time goes on waiting for services, so more workers than cores pay off. A real TDengine
# gets fewer, because it allows only 20 topics by default.
WORKERS ?= $(if $(TDENGINE_URL),2,4)
COMPILED := $(wildcard bridge/*/*.pyx bridge/*/*.pxd bridge/*/*.pxi)
# pip reads the first for what it installs. Newer releases read the second for what it builds with.
PINNED := PIP_CONSTRAINT=constraints.txt PIP_BUILD_CONSTRAINT=constraints.txt

.PHONY: help test lint demo bench chaos readers install wheel pins services programs system

help: ## List these commands
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile | expand -t 10

# The tests start the bridge many times. Its bytecode is written first, in case PYTHONDONTWRITEBYTECODE is set.
# The slow tests lie next to each other. Without `worksteal`, one worker gets them all and the others sit idle.
test: services programs ## Run the tests, or some: make test ARGS="-k reader"
	@PYTHON="$(PYTHON)" .ci/system tests
	@$(BIN)/python -m compileall -q bridge
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(ARGS)

lint: install ## Check style, types and layering
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: services ## Mirror sample data through a crash, and compare
	$(BIN)/tmq-bridge demo $(ARGS)

bench: services ## Run the benchmarks
	$(BIN)/python -m bench $(ARGS)

chaos: services ## Run the fault campaign, or another trial: make chaos ARGS=--help
	$(BIN)/python -m chaos $(or $(ARGS),campaign)

readers: services ## Have real consumers decode the records: make readers ARGS=--help
	$(BIN)/python -m readers $(ARGS)

install: $(INSTALLED) ## Build the package into .venv

wheel: install ## Build a wheel for this machine's Python into dist/
	$(PINNED) $(BIN)/python -m build --wheel

pins: ## Pin the newest versions that pyproject.toml allows
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install --quiet --disable-pip-version-check --upgrade '.[dev,msk]' setuptools
	{ head -n 1 constraints.txt; build/pins/bin/pip list --format=freeze --exclude pip --exclude tmq-kafka-bridge; } \
		> build/pins/constraints.txt
	mv build/pins/constraints.txt constraints.txt

services: install ## Download Kafka and the schema registry, once
	@$(BIN)/python -m testbed.prefetch

programs: install ## Download Helm, kube-apiserver, etcd and Prometheus, once
	@$(BIN)/python -m testbed.programs

system: ## Install missing system programs: Java, Maven, Redis, a C++ compiler
	@PYTHON="$(PYTHON)" .ci/system

$(BIN)/pip: | system
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml constraints.txt setup.py $(COMPILED) | $(BIN)/pip
	$(PINNED) $(BIN)/pip install --quiet --disable-pip-version-check -e '.[dev]'
	touch $@
