PYTHON ?= $(shell command -v python3.11 || command -v python3.12 || echo python3)
BIN := .venv/bin

.PHONY: install demo test test-slow test-cluster test-install gpu-check lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	@# pip compiles on one core; and where Python may not write bytecode, each start would compile again.
	$(BIN)/python -m compileall -qq -j 0 -x '/(tests?|transformers/models|rllib|llm|moto|databricks|debugpy|fontTools|pip)/' .venv/lib tithe || true
	touch $@

demo: install
	$(BIN)/tithe run examples/digits.yaml

# Three processes on two cores, since many tests wait on others.
test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder -m "not slow"

test-slow: install
	$(BIN)/pytest --numprocesses 2 -m slow

# Needs root, and the programs that docs/kubernetes.md lists.
test-cluster: install
	$(BIN)/pytest tests/cluster/test_*.py

# A plain install, with no compiler on the path. docs/install.md says more.
test-install:
	$(PYTHON) -m tests.plain_install $(ENVIRONMENT)

# Needs only torch and NumPy, so it takes the Python on the path and installs nothing.
gpu-check:
	python3 -m benchmarks.gpu

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
