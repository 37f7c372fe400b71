"""Checks an installed shoal with NumPy alone: `python smoke.py README.md`."""

import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np

import shoal

examples = re.findall(r"^```python\n(.*?)^```", Path(sys.argv[1]).read_text(), re.M | re.S)
assert examples
os.chdir(tempfile.mkdtemp())
for example in examples:
    exec(example, {})

truth = np.arange(3000) % 3
X = 20 * np.eye(3)[truth] + np.random.default_rng(0).uniform(-1, 1, size=(3000, 3))
settings = {"n_clusters": 3, "n_components": 3, "random_state": 0, "cluster_method": "dbscan"}
settings |= {"eps": 4, "bandwidth": 4, "cell_size": 4, "min_cluster_size": 100}
settings |= {"n_intervals": 2, "bounds": [-10, 30]}
for name in filter(lambda name: hasattr(getattr(shoal, name), "partial_fit"), shoal.__all__):
    model = getattr(shoal, name)()
    model.set_params(**{key: settings[key] for key in settings.keys() & model.get_params()})
    model.fit(X[:2000]).fit_stream(X[2000:], chunk_size=100).save("model")
    assert shoal.metrics.adjusted_rand_score(truth, shoal.load("model").predict(X)) == 1, name
print(f"passed: Python {sys.version.split()[0]}, NumPy {np.__version__}, {shoal.simd_level()}")
