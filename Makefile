PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# Cargo and maturin must agree on the interpreter, or each rebuilds what the other built.
export VIRTUAL_ENV := $(abspath $(VENV))
export PYO3_PYTHON := $(abspath $(BIN)/python)

.PHONY: demo test lint test-rust test-python test-wheel develop release wheel bench quality

demo: release
	$(BIN)/python examples/drifting_stream.py

# A compiler spends much of its time on one core, so the three builds overlap, each in its own folder.
test: $(VENV)/test $(VENV)/build
	$(MAKE) --jobs=3 lint test-rust develop
	$(MAKE) test-python

lint: $(VENV)/test
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	cargo fmt --all --check
	cargo clippy --target-dir target/lint --locked --workspace --all-targets -- -D warnings

test-rust:
	for level in baseline avx2 avx512; do \
		SHOAL_SIMD=$$level cargo test --target-dir target/test --locked --quiet -p shoal-core || exit; \
	done

test-python: develop $(VENV)/test
	$(BIN)/python -m mypy.stubtest shoal._core
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4

# Installs the wheel alone, outside the checkout, and streams real data through it.
test-wheel: wheel
	place=$$(mktemp -d) && trap 'rm -rf "$$place"' EXIT && \
	$(PYTHON) -m venv "$$place/venv" && \
	"$$place/venv/bin/pip" install --quiet dist/*.whl scikit-learn pillow && \
	cp examples/real_streams.py "$$place" && cd "$$place" && \
	venv/bin/python real_streams.py $(abspath $(ROWS))

# The quick build, with assertions.
develop: $(VENV)/build
	$(BIN)/maturin develop --locked --profile dev

# With bytecode, as pip would install it.
release: $(VENV)/build
	$(BIN)/maturin develop --locked --release
	$(BIN)/python -m compileall -q python

wheel: $(VENV)/build
	rm -rf dist
	$(BIN)/maturin build --locked --release --out dist

bench: release $(VENV)/bench
	$(BIN)/python benches/run.py $(ARGS)

quality: release $(VENV)/bench
	for script in benches/quality_*.py; do $(BIN)/python $$script $(ARGS) || exit; done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"

# One marker file for each dependency group.
$(VENV)/build $(VENV)/test $(VENV)/bench: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --group $(@F)
	touch $@
