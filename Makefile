PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-slow lint wheel docs bench

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[local,api,arena,ray,lm-eval,dev]"
	touch $@

demo: setup
	$(BIN)/measurand demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

test-slow: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m slow

wheel: setup
	.ci/wheel

docs: setup
	$(BIN)/python docs/reference/generate.py

bench: setup
	$(BIN)/python -m benchmarks.speed $(ARGS)
