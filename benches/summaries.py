"""How each library streams rows into a bounded summary, and clusters that."""

from typing import NamedTuple

import numpy as np
from kmeans import library_named


class Stream(NamedTuple):
    """The clusters of BIRCH or the eps of DenStream, and the rows in a chunk."""

    setting: float
    chunk: int = 10_000
    subclusters: int = 2000
    half_life: float = 50_000


def _chunks(X, stream):
    return [X[start : start + stream.chunk] for start in range(0, len(X), stream.chunk)]


def _our_birch(X, stream):
    def run():
        model = library_named("shoal").Birch(
            n_clusters=stream.setting, max_subclusters=stream.subclusters, compute_labels=False
        )
        return model.fit_stream(_chunks(X, stream)).cluster_centers_

    return run


def _betula(method):
    def contender(X, stream):
        def run():
            model = library_named("betula_cluster").Betula(
                stream.setting, "spherical", method, max_leaves=stream.subclusters
            )
            for chunk in _chunks(X, stream):
                model.partial_fit(chunk)
            return model.partial_fit().cluster_centers_

        return run

    return contender


def _our_denstream(X, stream):
    def run():
        model = library_named("shoal").DenStream(stream.setting, half_life=stream.half_life)
        return model.fit_stream(_chunks(X, stream)).predict(X[-10_000:])

    return run


def _their_denstream(X, stream):
    """Its eps bounds the root mean square radius, which is about half of ours in few dimensions."""
    eps = stream.setting * (X.shape[1] / (X.shape[1] + 6)) ** 0.5

    def run():
        model = library_named("betula_cluster").DenStream(eps, 1 / stream.half_life, 0.4, 5)
        for chunk in _chunks(X, stream):
            model.partial_fit(chunk)
        return np.asarray(model.predict(X[-10_000:]))

    return run


def _river(X, stream):
    rows = [dict(enumerate(row)) for row in X.tolist()]

    def run():
        model = library_named("river.cluster").DenStream(
            1 / stream.half_life, 0.4, 5, stream.setting / 2, stream_speed=1
        )
        for row in rows:
            model.learn_one(row)

    return run


def streamed(name, **parameters):
    def contender(X, stream):
        def run():
            model = getattr(library_named("shoal"), name)(**parameters)
            return model.fit_stream(_chunks(X, stream)).labels_

        return run

    return {"shoal": contender}


BIRCH = {"shoal": _our_birch, "betula, Ward": _betula("ward"), "betula, k-means": _betula("kmeans")}
DENSTREAM = {"shoal": _our_denstream, "betula": _their_denstream}
DENSTREAM_SMALL = DENSTREAM | {"river": _river}
