PYTHON ?= python3
THINGS ?= 100000
DEMO ?= .demo
APP ?= my-app
BIN = .venv/bin
TREADLE = $(BIN)/treadle
# The demo keeps to its own folder and outbox, whatever the shell has set.
unexport TREADLE_DATABASE_URL TREADLE_SMTP_URL

.PHONY: edit demo main-job test lint bench pictures

edit: .venv/installed  ## The editor, on a starter app in my-app
	test -e $(APP)/app.yaml || $(TREADLE) init $(APP)
	$(TREADLE) serve --edit --app $(APP)

demo: main-job  ## The main job, and then the dashboard with a slow loop to watch
	$(TREADLE) schedule add_late_fees 'invoices:=search for Invoice:items until# 6000' seconds_apart=0.05 --app $(DEMO)
	$(TREADLE) serve --app $(DEMO)

main-job: .venv/installed  ## Import a Bubble export, and loop over it by recursion and on a list
	rm -rf $(DEMO)/.treadle && mkdir -p $(DEMO) && cp examples/main-job/app.yaml $(DEMO)
	$(BIN)/python examples/main-job/make_export.py $(DEMO)/invoices.csv $(THINGS)
	$(TREADLE) import $(DEMO)/invoices.csv --type Invoice --app $(DEMO)
	$(TREADLE) run number_invoices 'invoices:=search for Invoice' --app $(DEMO)
	$(TREADLE) run add_late_fees 'invoices:=search for Invoice' --app $(DEMO)
	@echo "The emails, in $(DEMO)/.treadle/outbox:" && grep -h -e '^Subject:' $(DEMO)/.treadle/outbox/*.eml

test: lint  ## Every check and test
	@sh .ci/servers
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/pytest -q -n 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

pictures: .venv/installed-dev  ## Take the tutorial's pictures again
	TAKE_PICTURES=1 $(BIN)/pytest -q tests/editor/test_editor_tutorial.py

bench: .venv/installed-dev
	$(BIN)/python bench/compare.py
	$(BIN)/python bench/run.py
	$(BIN)/python bench/run.py --database postgres

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Treadle needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
