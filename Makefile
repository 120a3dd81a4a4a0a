PYTHON ?= python3
DATA ?= data
BENCH ?= speed
MARKS ?= not (long or slow)
BIN := .venv/bin

.PHONY: demo test test-long test-slow coverage test-wheel test-oldest lint docs bench

demo: .venv/.has-core
	$(BIN)/delible demo

test: .venv/.has-dev
	$(BIN)/pytest -n 2 --dist loadgroup -m '$(MARKS)'

test-long: .venv/.has-dev
	$(BIN)/pytest -n 2 --dist loadgroup -m long

test-slow: .venv/.has-dev
	$(BIN)/pytest -n 2 --dist loadgroup -m slow

coverage: .venv/.has-dev
	$(BIN)/pytest -n 2 --dist loadgroup --cov

test-wheel: .venv/.has-dev
	PYTHON=$(PYTHON) .ci/wheel

# Every dependency at the lower bound that pyproject.toml gives it. It downloads several GB of torch.
test-oldest:
	$(PYTHON) -m venv --clear build/oldest
	grep -oE '[a-z0-9-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > build/oldest/bounds.txt
	PIP_CONSTRAINT=$(CURDIR)/build/oldest/bounds.txt build/oldest/bin/pip install --quiet '.[dev]'
	build/oldest/bin/pytest -n 2 --dist loadgroup

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The manual and the API reference: open build/docs/index.html. Sphinx is installed here, so that tests need not wait for it.
docs: .venv/.has-dev
	$(BIN)/pip install --quiet -r docs/requirements.txt
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --doctree-dir build/doctrees docs build/docs

bench: .venv/.has-bench
	$(BIN)/python -m benchmarks.$(BENCH) $(if $(filter audit language reading register scale service serving sklearn_suite store,$(BENCH)),,--data $(DATA)) $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# pip would compile every module to bytecode, though most are never imported. Python does it for those that are.
unexport PYTHONDONTWRITEBYTECODE
.venv/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e '.$(if $(filter core,$*),,[$*])'
	touch $@
