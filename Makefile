PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: install train test lint

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

train: $(READY)
	$(BIN)/python train.py data=seq2seq $(ARGS)

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist loadgroup $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
