PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint bench test-container

install: .venv/installed

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test]'
	touch $@

demo: install
	$(BIN)/python -m bids_app.demo demo

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(TESTS)

# mypy cannot follow setup.cfg's package_dir, so it is shown the tree as it is installed.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	tree=$$(mktemp -d) && trap 'rm -r "$$tree"' EXIT && cp -Rs "$(CURDIR)/bids_app" "$$tree" && \
	for part in workflows models boilerplate; do cp -Rs "$(CURDIR)/$$part" "$$tree/bids_app"; done && \
	cd "$$tree" && "$(CURDIR)/$(BIN)/mypy" --config-file "$(CURDIR)/pyproject.toml" \
		--cache-dir "$(CURDIR)/.mypy_cache" bids_app

bench: install
	$(BIN)/python -m benchmarks.speed

test-container: install
	bash tests/container/run.sh
