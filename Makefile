PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint requirements.lock

.PHONY: demo test quick lint bench load lock

demo: .venv/serving
	$(BIN)/icu-risk demo

test: .venv/developing
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

quick: .venv/developing
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow and not integration"

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/developing .venv/peer/ready
	$(BIN)/python -m benchmarks --peer .venv/peer/bin/python $(ONLY)

load: .venv/developing
	$(BIN)/python -m benchmarks.load $(ARGS)

# Pins whatever .venv holds. Torch's "+cpu" is dropped, so that any build of that release fits.
lock:
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.lock

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/serving: setup.cfg requirements.lock | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/developing: setup.cfg requirements.lock | $(BIN)/pip
	$(INSTALL) --editable '.[train,cluster,dev]'
	touch $@ .venv/serving

# The benchmark's peer has an environment of its own, with the library versions that it asks for.
.venv/peer/ready: | $(BIN)/pip
	$(PYTHON) -m venv .venv/peer
	.venv/peer/bin/pip install --quiet healthchain==0.16.1
	touch $@
