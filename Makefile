PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
# The tests start many processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint format chaos bench bench-loop pin redis

demo: redis
	$(BIN)/agentq demo

test: redis
	$(BIN)/pytest -n 4 --dist worksteal -q

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/ready
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

chaos: redis
	$(BIN)/python -m tests.faults.chaos

bench: redis
	$(BIN)/python -m tests.bench

bench-loop: redis
	@$(BIN)/python -m tests.bench.loop

# Pins what the environment holds now.
pin:
	$(BIN)/pip freeze --exclude-editable > requirements.txt

redis: .venv/ready
	@sh scripts/ensure-redis.sh

.venv/ready: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("agentq needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c requirements.txt -e '.[dev]'
	touch $@
