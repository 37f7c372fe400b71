"""How good medoids are: `python benches/quality_medoids.py`.

Figures are the mean loss of ten seeds, relative to that of the kmedoids package's FasterPAM.
"""

import data
import kmedoids
import numpy as np
from sklearn.datasets import load_digits

import shoal

SEEDS = range(10)
METHODS = shoal.KMedoids, shoal.CLARA, shoal.CLARANS
SETS = {
    "digits, k=50": (load_digits().data, 50),
    "5k x 12, k=20": (data.blobs(5000, 12, 20, 1, float), 20),
    "5k x 2, k=50": (data.blobs(5000, 2, 150, 12, float), 50),
    "noise, 4k x 5, k=8": (data.uniform(4000, 5, float), 8),
}


def main():
    data.take_folder(__doc__)
    print(f"{'':20}" + "".join(f"{method.__name__:>10}" for method in METHODS))
    for name, (X, k) in SETS.items():
        matrix = shoal.pairwise_distances(X)
        peer = np.mean([kmedoids.fasterpam(matrix, k, random_state=seed).loss for seed in SEEDS])
        losses = [[cls(k, random_state=seed).fit(X).inertia_ for seed in SEEDS] for cls in METHODS]
        print(f"{name:20}" + "".join(f"{np.mean(own) / peer:10.4f}" for own in losses), flush=True)


if __name__ == "__main__":
    main()
