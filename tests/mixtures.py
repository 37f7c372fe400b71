"""What the tests of mixtures share."""

import numpy as np
import pytest

every_kind = pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])


def blobs(rows, width, count, spread, seed=0):
    """Shuffled Gaussians of different shapes and weights, and the source of each row."""
    random = np.random.default_rng(seed)
    truth = random.choice(count, rows, p=random.dirichlet(np.full(count, 10)))
    turns = np.linalg.qr(random.normal(size=(count, width, width)))[0]
    roots = turns * np.exp(random.uniform(-0.6, 0.6, size=(count, 1, width)))
    X = random.normal(size=(rows, width))
    for label, root in enumerate(roots):
        X[truth == label] = X[truth == label] @ root.T + spread * random.normal(size=width)
    return X, truth


def matrices(model):
    """A full covariance for each component."""
    (count, width), covariances = model.means_.shape, model.covariances_
    if model.covariance_type in ("diag", "spherical"):
        return covariances.reshape(count, -1, 1) * np.eye(width)
    return np.broadcast_to(covariances, (count, width, width))
