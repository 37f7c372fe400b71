"""How well batch methods stream: `python benches/quality_streams.py --data FOLDER`.

Scores are adjusted Rand indices against the true labels: of `fit`, and then of streams with the
default budget, of shuffled rows and of rows sorted by cluster and by their first feature.
"""

import data
import numpy as np

import shoal
from shoal.metrics import adjusted_rand_score

ROWS = 1_000_000


def generated():
    """The name, rows and labels of each set, and a bandwidth that suits it."""
    random = np.random.default_rng(0)
    for width, clusters, spread, bandwidth in (2, 20, 25, 2), (8, 20, 4, 4), (32, 30, 2, 7):
        labels = random.choice(clusters, ROWS, p=random.dirichlet(np.full(clusters, 5)))
        centers = spread * random.normal(size=(clusters, width))
        X = centers[labels] + random.normal(size=(ROWS, width))
        yield f"{width}-d blobs", X, labels + 1, bandwidth
    labels, angles = random.integers(3, size=ROWS), random.uniform(0, 2 * np.pi, ROWS)
    radii = 1 + labels + random.normal(0, 0.08, ROWS)
    yield "rings", np.column_stack([radii * np.cos(angles), radii * np.sin(angles)]), labels + 1, 1


def public():
    bandwidths = {"birch1": 35_000, "worms_2": 200, "chameleon_t7_10k": 70}
    for name, X, labels in data.labelled(*bandwidths):
        yield name, X, labels, bandwidths[name]


def methods(X, labels, bandwidth):
    size = len(X) // 400
    yield lambda: shoal.HDBSCAN(size, min_samples=min(size, 50))
    yield lambda: shoal.AgglomerativeClustering(len(np.unique(labels[labels > 0])))
    yield lambda: shoal.MeanShift(
        bandwidth=bandwidth, bin_seeding=X.shape[1] == 2, seeds=seeds_of(X)
    )


def seeds_of(X):
    """A climb from each of a million rows of many features would take hours."""
    return None if X.shape[1] == 2 else X[:500]


def main():
    data.take_folder(__doc__)
    print(f"{'':17}" + "".join(f"{name:>28}" for name in ("HDBSCAN", "Ward", "mean shift")))
    for name, X, labels, bandwidth in (*public(), *generated()):
        shuffled = np.random.default_rng(0).permutation(len(X))
        orders = shuffled, shuffled[labels[shuffled].argsort(kind="stable")], X[:, 0].argsort()
        # A batch hierarchy of wide rows takes close to quadratic time.
        batch = shuffled[: len(X) if X.shape[1] == 2 else 100_000]
        line = f"{name:17}"
        for whole, make in zip(
            methods(X[batch], labels, bandwidth), methods(X, labels, bandwidth), strict=True
        ):
            line += f"{adjusted_rand_score(labels[batch], whole().fit_predict(X[batch])):7.3f}"
            for order in orders:
                line += (
                    f"{adjusted_rand_score(labels, make().fit_stream(X[order]).predict(X)):7.3f}"
                )
        print(line, flush=True)


if __name__ == "__main__":
    main()
