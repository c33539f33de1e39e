PYTHON ?= python3
BIN := .venv/bin
LUA_BIN := .tools/lua/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
# The tests start many processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-shuffled local-model docs lint format chaos bench bench-loop pin redis

demo: redis
	$(BIN)/agentq demo

test: redis
	$(BIN)/pytest -n 4 --dist worksteal -q

# pytest's header gives the seed. `make test-shuffled SEED=n` repeats that order.
test-shuffled: redis
	$(BIN)/pytest -n 4 --dist worksteal --random-order $(if $(SEED),--random-order-seed=$(SEED))

# A real model, served by llama.cpp. The first run downloads both into .tools/local-model.
local-model: redis
	PYTHON=$(BIN)/python sh scripts/local-model/install.sh
	$(BIN)/python -m tests.local_model

# Any warning, such as a broken link or a page that the navigation lacks, fails the build.
docs: .venv/ready
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

lint: .venv/ready $(LUA_BIN)/selene
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(LUA_BIN)/stylua --check agentq/store/lua
	$(LUA_BIN)/selene agentq/store/lua

format: .venv/ready $(LUA_BIN)/selene
	$(LUA_BIN)/stylua agentq/store/lua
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

$(LUA_BIN)/selene:
	@command -v micromamba >/dev/null || { echo "The Lua's formatter and linter are installed with micromamba: install that first."; exit 1; }
	micromamba create -q -y -p $(CURDIR)/.tools/lua --override-channels -c conda-forge stylua=2.5.2 selene=0.29.0

.venv/ready: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("agentq needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c requirements.txt -e '.[dev]'
	touch $@
