"""Draws the README's picture of the methods side by side: `python examples/methods.py FILE`."""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_moons

import shoal

random = np.random.default_rng(0)
blobs = random.normal(size=(3, 400, 2))
slanted = (blobs + np.array([[[0, 0]], [[0, 7]], [[0, 14]]])) @ [[0.5, 0.4], [0.14, -0.03]]
uneven = blobs * np.array([0.12, 0.25, 0.45])[:, None, None] + [[[-1.5, 1]], [[-1, -1]], [[1, 0]]]
inputs = [
    (1.5 * make_moons(1200, noise=0.06, random_state=0)[0], 2),
    (slanted.reshape(-1, 2), 3),
    (np.vstack([*uneven, random.uniform(-2.5, 2.5, size=(80, 2))]), 3),
]


def models(k):
    return [
        shoal.KMeans(k, random_state=0),
        shoal.GaussianMixture(k, n_init=5, init_params="k-means++", random_state=0),
        shoal.AgglomerativeClustering(k),
        shoal.MeanShift(bandwidth=0.9),
        shoal.DBSCAN(0.2, min_samples=10),
        shoal.HDBSCAN(60, min_samples=10),
    ]


figure = Figure(figsize=(12, 6), layout="constrained")
for row, (X, k) in zip(figure.subplots(3, 6), inputs, strict=True):
    for ax, model in zip(row, models(k), strict=True):
        shoal.plot.clusters(X, model.fit_predict(X), ax=ax).set(
            xticks=[], yticks=[], xlabel="", ylabel=""
        )
for ax, model in zip(figure.axes, models(2), strict=False):
    ax.set_title(type(model).__name__)
figure.savefig(sys.argv[1], dpi=80)
