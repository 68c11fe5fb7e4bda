PYTHON ?= python3
BIN := .venv/bin

.PHONY: install quickstart quick test gpu-check

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

quickstart: install
	$(BIN)/python examples/generate_reviews.py out/generated-reviews
	$(BIN)/hier-select train --data.path out/generated-reviews \
		--training.output_dir out/quickstart --training.overwrite_output_dir true
	$(BIN)/hier-select predict out/quickstart out/generated-reviews \
		--output out/quickstart.jsonl --html out/quickstart.html
	@echo "Open out/quickstart.html. Its reviews are generated, so the accuracy means nothing."

# For everyday work. It leaves out mypy, the browser, and the tests that are marked slow.
quick: install
	$(BIN)/ruff check .
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# It downloads nothing, so it uses .venv if that is there, and otherwise the Python at hand.
gpu-check:
	HF_HUB_OFFLINE=1 $(or $(wildcard $(BIN)/python),$(PYTHON)) -m benchmarks.gpu_check
