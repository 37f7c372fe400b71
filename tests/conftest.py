import subprocess
import sys
import textwrap
from os import environ

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def X():
    """Three shuffled clusters, on a grid fine enough that float32 and a move by 1e6 are exact."""
    random = np.random.default_rng(0)
    centers = np.array([[20.0, 0, 0], [0, 20, 0], [0, 0, 20]])
    return (
        np.round(16 * (centers[random.integers(3, size=600)] + random.normal(size=(600, 3)))) / 16
    )


@pytest.fixture
def run_python():
    """Runs code in a new interpreter, and returns what it prints."""

    def run(code, **variables):
        command = [sys.executable, "-c", textwrap.dedent(code)]
        done = subprocess.run(command, env=environ | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
