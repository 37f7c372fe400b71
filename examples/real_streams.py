"""Stream real data in its own order, and compare the result with a batch fit.

The data are the pixels of scikit-learn's sample photographs, and any text files of rows named on
the command line. Exits with an error if a stream ends more than 10% above scikit-learn's batch fit.
"""

import sys
import time
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_sample_image

import shoal

streams = [
    (name, load_sample_image(name).reshape(-1, 3), 32) for name in ("china.jpg", "flower.jpg")
]
streams += [(Path(path).name, np.loadtxt(path), 100) for path in sys.argv[1:]]

print(f"{Path(shoal.__file__).parent}: {shoal.simd_level()}, {shoal.get_num_threads()} threads")
for name, rows, k in streams:
    model = shoal.MiniBatchKMeans(k, random_state=0)
    start = time.perf_counter()
    labelled = sum(len(step.labels) for step in model.stream(rows))
    rate = labelled / (time.perf_counter() - start)
    ratio = -model.score(rows) / KMeans(k, random_state=0).fit(rows).inertia_
    print(f"{name}: {labelled:,} rows at {rate:,.0f} rows/s, {ratio:.3f} times the batch inertia")
    if ratio > 1.1:
        sys.exit(f"the stream of {name} ended too far from the batch fit")
