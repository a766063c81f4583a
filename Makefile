PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
AXE := .venv/axe-core-4.14.1.tgz
PINS := pyproject.toml constraints.txt

.PHONY: run test test-system lint bench up down

run: .venv/.installed  ## Serve on SQLite, with the demo
	$(BIN)/woodlot serve --demo --port $(PORT)

test: .venv/.installed-test  ## The suite; pass pytest's options as ARGS
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile $(ARGS)

test-system: .venv/.installed-test .venv/.installed-ci .venv-clients/.installed $(AXE)  ## Faults, packaging, real clients, Chromium
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile -m system $(ARGS)

lint: .venv/.installed-ci
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-test .venv/.installed-bench .venv-mlflow/.installed .venv-mlserver/.installed .venv-autogluon/.installed .venv-optbinning/.installed  ## Speed beside the peers; name some parts as ARGS
	$(BIN)/python -m benchmarks $(ARGS)

up: .env  ## Postgres, the API and a worker in Docker
	docker compose up --build --detach --wait
	@echo "Docs: http://127.0.0.1:8000/docs. The key is in .env."

down:
	docker compose down

.env:
	umask 077 && $(PYTHON) -c "from secrets import token_hex as t; \
	print(f'WOODLOT_API_KEY={t(24)}\nPOSTGRES_PASSWORD={t(24)}')" > $@

$(BIN)/python:
	@$(PYTHON) -c "import sys; sys.exit(not 11 <= sys.version_info[1] <= 14 and 'Python 3.11 to 3.14 is needed.' or None)"
	$(PYTHON) -m venv .venv

.venv/.installed: $(PINS) | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.installed-%: $(PINS) | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@

$(AXE): | $(BIN)/python  # The accessibility checker that the browser tests run
	cd .venv && npm pack --silent axe-core@$(@:.venv/axe-core-%.tgz=%)

.venv-%/.installed: pyproject.toml $(wildcard constraints-*.txt)
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet 'pip>=25.1'
	.venv-$*/bin/python -m pip install --quiet --group $* $(addprefix --constraint ,$(wildcard constraints-$*.txt))
	touch $@

.DELETE_ON_ERROR:
