"""How good online EM is: `python benches/quality_mixtures.py --data FOLDER`.

A score is the log-likelihood of a row after one pass, in nats, less the mean of three default batch
fits by shoal. The orders and the chunks are those of `quality_kmeans.py`.
"""

import data
import numpy as np
from quality_kmeans import CHUNK, orders

import shoal

KINDS = ("full", "tied", "diag", "spherical")


def stretched(rows, width, clusters, spread):
    """Gaussian clusters, each with axes and a size of its own."""
    random = np.random.default_rng(0)
    labels = random.choice(clusters, rows, p=random.dirichlet(np.full(clusters, 5)))
    X = random.normal(size=(rows, width))
    for label in range(clusters):
        axes = np.linalg.qr(random.normal(size=(width, width)))[0]
        axes *= np.exp(random.uniform(-1, 1, width) + random.uniform(-0.5, 0.5))
        X[labels == label] = X[labels == label] @ axes.T + spread * random.normal(size=width)
    return X, labels


def labelled_sets():
    yield from data.labelled("a3", "unbalance", "statlog")
    yield "2-d", *stretched(100_000, 2, 20, 8)
    yield "12-d", *stretched(100_000, 12, 10, 1)
    yield "40-d", *stretched(60_000, 40, 6, 1)


def main():
    data.take_folder(__doc__)
    print("Streams: shuffled, sorted by cluster, sorted by a coordinate.")
    print(f"{'':10}" + "".join(f"{kind:>24}" for kind in KINDS))
    for name, X, labels in labelled_sets():
        k, line = len(np.unique(labels)), f"{name:10}"
        for kind in KINDS:
            fits = [
                shoal.GaussianMixture(k, covariance_type=kind, random_state=s) for s in range(3)
            ]
            reference = np.mean([model.fit(X).score(X) for model in fits])
            for order in orders(X, labels):
                model = shoal.GaussianMixture(k, covariance_type=kind, random_state=0)
                line += f"{model.fit_stream(X[order], chunk_size=CHUNK).score(X) - reference:+8.3f}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
