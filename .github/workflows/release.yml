# Builds and tests the wheels and the sdist of a release. They are kept as artifacts.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        platform:
          - { name: glibc-x86_64, runner: ubuntu-24.04, policy: manylinux2014 }
          - { name: glibc-aarch64, runner: ubuntu-24.04-arm, policy: manylinux2014 }
          - { name: musl-x86_64, runner: ubuntu-24.04, policy: musllinux_1_2, target: x86_64-unknown-linux-musl }
          - { name: musl-aarch64, runner: ubuntu-24.04-arm, policy: musllinux_1_2, target: aarch64-unknown-linux-musl }
          - { name: macos-x86_64, runner: macos-15-intel }
          - { name: macos-aarch64, runner: macos-15 }
          - { name: windows-x86_64, runner: windows-2025 }
        # One abi3 wheel serves every Python with a GIL. A free-threaded Python needs its own.
        python: ["3.11", "3.14t"]
    name: ${{ matrix.platform.name }} ${{ matrix.python }}
    runs-on: ${{ matrix.platform.runner }}
    defaults:
      run:
        shell: bash
    env:
      POLICY: ${{ matrix.platform.policy }}
      TARGET: ${{ matrix.platform.target }}
      PYTHON: ${{ matrix.python }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Test the kernels
        if: matrix.python == '3.11' && !matrix.platform.target
        run: cargo test --locked -p shoal-core
      - name: Build
        run: |
          python -m pip install "maturin[zig]>=1.9,<2"
          options=(--locked --release --out dist --interpreter python)
          if [ -n "$POLICY" ]; then
            options+=(--zig --compatibility "$POLICY")
          fi
          if [ -n "$TARGET" ]; then
            rustup target add "$TARGET"
            options+=(--target "$TARGET")
          fi
          maturin build "${options[@]}"
      - name: Test the wheel
        if: ${{ !matrix.platform.target }}
        run: |
          python -m pip install --only-binary :all: dist/*.whl
          python tests/smoke.py README.md
      - name: Test the wheel on Alpine
        if: matrix.platform.target
        run: |
          docker run --rm --volume "$PWD:/shoal" --workdir /shoal ghcr.io/astral-sh/uv:alpine \
            uv run --no-project --python "$PYTHON" --with dist/*.whl tests/smoke.py README.md
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform.name }}-${{ matrix.python }}
          path: dist

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/run
      - name: Build, install and test
        run: |
          .venv/bin/maturin sdist --out dist
          python -m pip install dist/*.tar.gz
          python tests/smoke.py README.md
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist
