PYTHON ?= python3
NUMPY ?= numpy
VENV := .venv
BIN := $(VENV)/bin
# Cargo and maturin must agree on the interpreter, or each rebuilds what the other built.
export VIRTUAL_ENV := $(abspath $(VENV))
export PYO3_PYTHON := $(abspath $(BIN)/python)

.PHONY: demo test lint test-rust test-python test-spark test-wheel fuzz develop release wheel bench quality

demo: release
	$(BIN)/python examples/drifting_stream.py

# Installs and compilers spend much of their time on one core, so they overlap, each build in its own folder.
test:
	$(MAKE) --jobs=3 test-python test-rust lint $(ALSO)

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

# The peers' idle threads would spin on the cores of the other workers.
test-python: export OMP_NUM_THREADS := 1
test-python: export OPENBLAS_NUM_THREADS := 1
test-python: develop $(VENV)/test
	$(BIN)/python -m mypy.stubtest shoal._core
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4

fuzz: develop $(VENV)/test
	$(BIN)/python tests/alterations.py > target/alterations.log

# Needs Java 17 or later.
test-spark: develop $(VENV)/spark
	$(BIN)/pytest --quiet -m spark tests/distributed

# Runs the wheel in dist/ outside the checkout, with only $(PYTHON) and $(NUMPY), and nothing on PATH.
# Then streams photographs through it, and any text files in $(ROWS).
test-wheel:
	place=$$(mktemp -d) && trap 'rm -rf "$$place"' EXIT && \
	$(PYTHON) -m venv "$$place" && cp README.md tests/smoke.py examples/real_streams.py dist/*.whl "$$place" && \
	cd "$$place" && PATH= bin/python -m pip install --quiet --only-binary :all: *.whl "$(NUMPY)" && \
	PATH= bin/python smoke.py README.md && \
	bin/python -m pip install --quiet scikit-learn pillow && bin/python real_streams.py $(abspath $(ROWS))

# The quick build, with assertions.
develop: $(VENV)/build
	$(BIN)/maturin develop --locked --profile dev

# With bytecode, as pip would install it.
release: $(VENV)/build
	$(BIN)/maturin develop --locked --release
	$(BIN)/python -m compileall -q python

# On Linux, zig links against an old glibc, so that the wheel installs on any distribution.
PORTABLE := $(if $(filter Linux,$(shell uname)),--zig --compatibility manylinux2014)
wheel: $(VENV)/wheel
	rm -rf dist
	$(BIN)/maturin sdist --out dist
	PATH="$(abspath $(BIN)):$$PATH" maturin build --locked --release $(PORTABLE) --out dist

bench: release $(VENV)/bench
	$(BIN)/python benches/run.py $(ARGS)

quality: release $(VENV)/bench
	for script in benches/quality_*.py; do $(BIN)/python $$script $(ARGS) || exit; done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"

# One marker file for each dependency group. Only timings of imports need bytecode made beforehand.
$(addprefix $(VENV)/,build test spark wheel bench): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(if $(filter-out bench,$(@F)),--no-compile) --group $(@F)
	touch $@

# Installs into one environment take turns.
$(VENV)/test: | $(VENV)/build
$(VENV)/spark: | $(VENV)/test
