"""How good hierarchies are: `python benches/quality_hierarchies.py --data FOLDER`.

Scores are adjusted Rand indices against the published labels: shoal's, and then scikit-learn's at
equal settings. Bisecting k-means has the mean of ten seeds.
"""

import warnings

import data
import numpy as np
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

import shoal

# The peer is quadratic in some of these methods.
MOST_ROWS = 12_000

METHODS = {
    "HDBSCAN": lambda library, _: [library.HDBSCAN(25, copy=True)],
    "OPTICS": lambda library, _: [library.OPTICS(min_samples=25, min_cluster_size=0.02, xi=0.02)],
    "Ward": lambda library, k: [library.AgglomerativeClustering(k)],
    "average": lambda library, k: [library.AgglomerativeClustering(k, linkage="average")],
    "bisecting": lambda library, k: [library.BisectingKMeans(k, random_state=s) for s in range(10)],
}


def main():
    data.take_folder(__doc__)
    warnings.simplefilter("ignore", RuntimeWarning)
    print(f"{'':17}" + "".join(f"{method:>14}" for method in METHODS))
    for name, X, labels in data.labelled("chameleon_t7_10k", "hdbscan", "aggregation", "worms_2"):
        rows = np.random.default_rng(0).permutation(len(X))[:MOST_ROWS]
        X, labels, line = X[rows], labels[rows], f"{name:17}"
        for models in METHODS.values():
            for library in (shoal, cluster):
                found = [model.fit_predict(X) for model in models(library, labels.max())]
                line += f"{np.mean([adjusted_rand_score(labels, each) for each in found]):7.3f}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
