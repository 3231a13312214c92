PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-wheel lint docs site manual

demo: .venv/runnable
	$(BIN)/memtrader demo

# Many tests start the command, which would compile the package each time where Python is told to write no bytecode.
test: .venv/installed
	$(BIN)/python -m compileall -q memtrader
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile -m "not slow"

test-slow: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile -m slow

test-wheel: .venv/installed
	$(PYTHON) -m venv --clear build/wheel
	build/wheel/bin/pip install --quiet .
	MEMTRADER_TEST_COMMAND="$(CURDIR)/build/wheel/bin/memtrader" $(BIN)/pytest tests/test_wheel.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/python docs/generate.py
	$(MAKE) site

site: .venv/installed
	$(BIN)/mkdocs build

manual: .venv/installed
	$(BIN)/mkdocs serve

# Everything that the tests and the docs need.
.venv/installed: .venv/runnable
	$(BIN)/pip install --constraint constraints.txt --editable ".[local,ollama,anthropic,eval,rl,cluster,notify,mcp,dev]"
	touch $@

# Only what a backtest with a local model needs.
.venv/runnable: pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.exit("memtrader needs Python 3.11 or later. Try: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
# On Linux, pip's torch brings several GB of CUDA libraries. With no GPU, uv fetches the CPU build. Failing that, pip's is used.
ifeq ($(shell uname -s)$(shell command -v nvidia-smi)$(CI),Linux)
	$(BIN)/pip install --quiet uv && $(BIN)/uv pip install --python $(BIN)/python --torch-backend cpu --constraint constraints.txt torch \
		|| echo "torch's CPU build could not be fetched, so pip's usual build is installed instead."
endif
	@echo "Installing memtrader and its libraries, which takes a few minutes."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[local]"
	touch $@
