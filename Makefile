PYTHON ?= python3
BIN := .venv/bin
RELEASE := e0ea4db
RELEASED := .venv/released-$(RELEASE)/bin/eigenwatch

# The tests start hundreds of processes, which would each compile the source.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test slow lint wheel-check lowest storms fuzz bench

demo: .venv/product
	$(BIN)/eigenwatch demo

PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist worksteal

test: .venv/everything
	$(PYTEST) -m 'not slow'

slow: .venv/everything $(RELEASED)
	RELEASED_EIGENWATCH=$(abspath $(RELEASED)) $(PYTEST) -m slow

lint: .venv/everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: .venv/everything
	.ci/wheel-check $(BIN)/python

lowest:
	.ci/lowest-check $(PYTHON)

FIRST ?= 0
SEEDS ?= 10000
storms: .venv/everything
	OPENBLAS_NUM_THREADS=1 PYTHONPATH=tests $(BIN)/python -m support.chaos $(FIRST) $(SEEDS)

fuzz: .venv/everything
	$(BIN)/pip install --quiet atheris
	OPENBLAS_NUM_THREADS=1 $(BIN)/python fuzz/run.py $(FUZZ)

bench: .venv/everything
	$(BIN)/pip install --quiet river
	OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/performance

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit("Eigenwatch needs Python 3.11 or later: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/everything: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[all,dev]'
	touch $@ .venv/product

# The release that users upgrade from, in an environment of its own.
$(RELEASED): | $(BIN)/python
	$(PYTHON) -m venv $(dir $(@D))
	git archive --prefix=eigenwatch/ --output=$(@D)/../source.tar.gz $(RELEASE)
	$(@D)/pip install --quiet '$(@D)/../source.tar.gz[map]'
