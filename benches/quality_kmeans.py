"""How good k-means is: `python benches/quality_kmeans.py --data FOLDER`.

Streams make one pass in chunks of 250, and are scored by their inertia over the mean of default
batch fits by scikit-learn. A batch fit finds every cluster when each true centre is the nearest of
some fitted centre and the reverse (a centroid index of 0).
"""

import data
import numpy as np
from sklearn import cluster
from sklearn.datasets import load_digits, make_blobs

import shoal

SEEDS = range(10)
CHUNK = 250


def labelled_sets():
    yield from data.labelled("s2", "a3", "birch1", "unbalance", "statlog", "worms_2")
    yield "digits", *load_digits(return_X_y=True)
    yield "blobs-24d", *make_blobs(40_000, 24, centers=48, cluster_std=5, random_state=0)
    yield "blobs-5d", *make_blobs(40_000, 5, centers=30, cluster_std=2, random_state=0)
    # Without true clusters, a batch fit says which rows belong together.
    for name, X, k in (
        ("noise-2d", data.uniform(40_000, 2), 40),
        ("noise-6d", data.uniform(40_000, 6), 20),
        ("pixels", data.pixels()[::4], 32),
        ("embeddings", data.embeddings(20_000, 128, 40), 40),
    ):
        yield name, X, cluster.KMeans(k, random_state=99).fit_predict(X)


def finds_every_cluster(centers, truth):
    distances = np.linalg.norm(centers[:, np.newaxis] - truth, axis=2)
    return all(len(set(distances.argmin(axis=axis))) == len(truth) for axis in (0, 1))


def orders(X, labels):
    shuffled = np.random.default_rng(0).permutation(len(X))
    yield shuffled
    yield shuffled[np.argsort(labels[shuffled], kind="stable")]
    yield np.argsort(X[:, X.var(axis=0).argmax()], kind="stable")


def streamed(model, X):
    for start in range(0, len(X), CHUNK):
        model.partial_fit(X[start : start + CHUNK])
    return data.inertia(X, model.cluster_centers_)


def main():
    data.take_folder(__doc__)
    streams = (shoal.MiniBatchKMeans, shoal.OnlineKMeans, cluster.MiniBatchKMeans)
    print("Streams: shuffled, sorted by cluster, sorted by a coordinate.")
    print(f"{'':11}{'batch':>6}{'found':>7}{'peer':>5}{'MiniBatch':>21}{'Online':>21}{'peer':>21}")
    for name, X, labels in labelled_sets():
        truth = np.array([X[labels == label].mean(axis=0) for label in np.unique(labels)])
        k = len(truth)
        ours, theirs = (
            [library.KMeans(k, random_state=seed).fit(X).cluster_centers_ for seed in SEEDS]
            for library in (shoal, cluster)
        )
        cost, reference = (np.mean([data.inertia(X, c) for c in fits]) for fits in (ours, theirs))
        found = [sum(finds_every_cluster(c, truth) for c in fits) for fits in (ours, theirs)]
        ratios = [
            streamed(estimator(k, random_state=0), X[order]) / reference
            for estimator in streams
            for order in orders(X, labels)
        ]
        line = f"{name:11}{cost / reference:6.3f}{found[0]:7}{found[1]:5}"
        print(
            line + "".join(f"{ratio:7.{3 if ratio < 10 else 1}f}" for ratio in ratios), flush=True
        )


if __name__ == "__main__":
    main()
