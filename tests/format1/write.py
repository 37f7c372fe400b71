"""Writes a fixture for each estimator that has none: `python tests/format1/write.py`.

The fixtures stand for users' files, so one that has been released is never written again. Only the
`later_scores` beside it, which follow more learning, change when an algorithm is meant to.
"""

from pathlib import Path

import numpy as np
import scipy.sparse

import shoal

SETTINGS = {"n_clusters": 3, "n_components": 3, "random_state": 0, "min_samples": 3, "eps": 3}
SETTINGS |= {"bandwidth": 4, "min_cluster_size": 10, "cell_size": 4, "min_weight": 2}
SETTINGS |= {"n_intervals": 3, "bounds": [-10, 30], "max_subclusters": 40, "threshold": 1}
SETTINGS |= {"half_life": 500, "window": 60}


def make(name, **changes):
    model = getattr(shoal, name)()
    return model.set_params(
        **{key: SETTINGS[key] for key in SETTINGS.keys() & model.get_params()} | changes
    )


def models(X):
    """Each estimator after a fit and after a stream, and the states that only some reach."""
    for name in (name for name in shoal.__all__ if hasattr(getattr(shoal, name), "partial_fit")):
        yield f"{name}-fit", make(name).fit(X[:45])
        yield (
            f"{name}-stream",
            make(name).fit_stream(X[: 90 if name == "DBSCAN" else None], chunk_size=70),
        )
    yield "KMeans-sparse", make("KMeans").fit_stream(scipy.sparse.csr_array(X), chunk_size=70)
    yield "GaussianMixture-early", make("GaussianMixture", prior="default").partial_fit(X[:20])
    yield "IncrementalDBSCAN-geo", make("IncrementalDBSCAN", metric="geo", eps=3e5).fit_stream(X)
    for name in "DBSCAN", "HDBSCAN", "KMedoids":
        distances = shoal.pairwise_distances(X[:30])
        yield f"{name}-precomputed", make(name, metric="precomputed").fit(distances)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    X = np.array([[0, 0], [20, 0], [0, 20]])[np.arange(1530) % 3] + random.normal(size=(1530, 2))
    for name, model in models(X[30:]):
        path = Path(__file__).with_name(f"{name}.shoal")
        if not path.exists():
            rows = shoal.pairwise_distances(X[:30], X[30:60]) if "precomputed" in name else X[:30]
            model.save(path)
            found = {"labels": model.predict(rows), "scores": model.score_samples(rows)}
            if "precomputed" not in name:
                found["later_scores"] = model.fit_stream(rows + 0.5).score_samples(rows)
            np.savez_compressed(path.with_suffix(".npz"), rows=rows, **found)
