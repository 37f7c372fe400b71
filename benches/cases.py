"""The benchmark cases. To add one, add a line."""

from collections.abc import Callable
from typing import NamedTuple

import density
import kmeans as who
import numpy as np
import robust
import soft
import summaries
import text
import trees
from data import (
    articles,
    blobs,
    digit_images,
    docstrings,
    embeddings,
    inertia,
    pixels,
    places,
    public,
    uniform,
)
from density import Density
from soft import Fuzzy, Mixture
from summaries import Stream


class Case(NamedTuple):
    rows: Callable
    # What contenders get beside the rows, such as k.
    setting: object
    contenders: dict
    # The ratio to the fastest peer that shoal aims for.
    goal: float = 2
    # Report the time for each row rather than for the run.
    per_row: bool = False
    # Only the first run in a process counts.
    is_cold: bool = False
    # From the rows and a result: a cost, which is shown relative to shoal's, or a description.
    quality: Callable = inertia
    # Report the time for each of this many steps.
    steps: int = 1


def _stream(rows):
    return lambda: blobs(rows, 24, 48)


def _tree(rows, name="BallTree", slow_peers=True):
    return Case(rows, 10, density.trees(name, slow_peers), quality=density.total_distance)


def _dbscan(rows, setting, goal, *peers):
    return Case(rows, setting, density.fit(*peers), goal, quality=density.census)


def _window(make, setting, goal, *peers):
    rows = lambda: make(setting.window + 6 * density.STEPS * setting.chunk)  # noqa: E731
    contenders = density.window(*peers)
    return Case(rows, setting, contenders, goal, quality=density.census, steps=density.STEPS)


def _mixture(rows, width, setting, contenders=soft.SAME_START, goal=2, dtype=float, **options):
    # Components overlap about equally at any width.
    spread = (12 / width) ** 0.5
    make = lambda: blobs(rows, width, setting.count, spread, dtype)  # noqa: E731
    return Case(make, setting, contenders, goal, quality=soft.likelihood, **options)


def _fuzzy(rows, setting, goal=2, contenders=soft.FUZZY):
    return Case(rows, setting, contenders, goal, quality=soft.fuzzy_cost)


def _modes(rows, bandwidth, goal, *peers, **options):
    return Case(rows, bandwidth, soft.mean_shift(*peers, **options), goal, quality=soft.count_modes)


def _linkage(rows, method, goal, *peers):
    return Case(rows, method, trees.linkage(*peers), goal, quality=trees.total_height)


def _hdbscan(rows, goal, setting=(10, "euclidean"), peers=("quitefastmst", "hdbscan-rs")):
    return Case(rows, setting, trees.hdbscan(*peers), goal, quality=trees.describe)


def _medoids(rows, k, goal=4, contenders=robust.MEDOIDS):
    return Case(rows, k, contenders, goal, quality=robust.loss)


def _medians(rows, k, contenders=robust.MEDIANS):
    return Case(rows, k, contenders, 10, quality=robust.manhattan_loss)


def _score(rows, name, goal=2):
    return Case(rows, 10, robust.score(name), goal, quality=lambda X, found: f"{found:.9g}")


def _streamed(rows, name, chunk=4096, **parameters):
    contenders = summaries.streamed(name, **parameters)
    return Case(rows, Stream(0, chunk), contenders, per_row=True, quality=density.census)


def _denstream(rows, stream, contenders=summaries.DENSTREAM):
    return Case(rows, stream, contenders, per_row=True, quality=density.census)


def _text(rows, k, contenders):
    return Case(rows, k, contenders, quality=text.inertia)


def _skewed(rows):
    """Nine features of falling variance, with ties."""
    return np.round(2 * blobs(rows, 9, 7, 3, float) * 0.8 ** np.arange(9), 1)


def _map(rows, width=2, spread=12):
    return blobs(rows, width, 150, spread, np.float64)


LOW = ("dbscan", "rustcluster", "scikit-learn")
HIGH = ("scikit-learn", "intelex")

CASES = {
    "lloyd-2d": Case(lambda: blobs(230_000, 2, 300, 10), 300, who.SAME_START, 5),
    "lloyd-2d-birch1": Case(lambda: public("birch1"), 100, who.SAME_START, 5),
    "lloyd-3d-pixels": Case(pixels, 64, who.SAME_START, 5),
    "lloyd-20d": Case(lambda: blobs(800_000, 20, 50), 50, who.SAME_START, 4),
    "lloyd-32d-noise": Case(lambda: uniform(300_000, 32), 64, who.SAME_START, 4),
    "lloyd-48d-float64": Case(lambda: blobs(200_000, 48, 80, 0.6, float), 120, who.SAME_START, 4),
    "lloyd-384d": Case(lambda: embeddings(80_000, 384, 300), 200, who.SAME_START_WIDE),
    "lloyd-784d": Case(lambda: digit_images(5_000), 10, who.SAME_START_WIDE),
    "sparse-lloyd": _text(lambda: articles(50_000, 30), 30, text.SAME_START),
    "sparse-lloyd-real": _text(docstrings, 20, text.SAME_START),
    "sparse-lloyd-k200": _text(docstrings, 200, text.SAME_START),
    "sparse-lloyd-k4": _text(lambda: articles(100_000, 4, 20), 4, text.SAME_START),
    "sparse-fit": _text(docstrings, 20, text.FIT),
    "sparse-minibatch-fit": _text(lambda: articles(50_000, 30), 30, text.MINI_BATCH_FIT),
    "sparse-stream": _text(lambda: articles(50_000, 30), 30, text.partial_fit(1000)),
    "sparse-stream-real": _text(docstrings, 20, text.partial_fit(200)),
    "sparse-stream-hashed": _text(lambda: docstrings(hashed=True), 20, text.partial_fit(1000)),
    "sparse-predict": _text(lambda: articles(50_000, 30), 30, text.PREDICT),
    "sparse-predict-one": _text(docstrings, 20, text.PREDICT_ONE),
    "sparse-transform": _text(docstrings, 20, text.TRANSFORM),
    "fit-24d": Case(lambda: blobs(300_000, 24, 100), 100, who.default_fit(1), 5),
    "fit-pixels": Case(pixels, 64, who.default_fit(1), 5),
    "fit-tiny-10-seeds": Case(lambda: blobs(900, 6, 5, 1.5, np.float64), 5, who.default_fit(10)),
    "mini-batch-fit": Case(_stream(300_000), 48, who.MINI_BATCH_FIT),
    "partial-fit-2000": Case(_stream(2_000_000), 48, who.partial_fit(2000), 5, per_row=True),
    "partial-fit-100": Case(_stream(500_000), 48, who.partial_fit(100), 20, per_row=True),
    "partial-fit-384d": Case(
        lambda: embeddings(100_000, 384, 100), 64, who.partial_fit(1000), per_row=True
    ),
    "learn-one": Case(_stream(20_000), 48, who.learn_one(is_new=False), 50, per_row=True),
    "learn-one-new": Case(_stream(20_000), 48, who.learn_one(is_new=True), 50, per_row=True),
    "predict-row": Case(_stream(5_000), 48, who.PREDICT_ROW, 3, per_row=True),
    "predict-one": Case(_stream(5_000), 48, who.PREDICT_ONE, 3, per_row=True),
    "predict": Case(_stream(1_000_000), 48, who.PREDICT, per_row=True),
    "transform": Case(_stream(300_000), 48, who.read("transform"), per_row=True),
    "ball-tree-2d": _tree(lambda: _map(230_000)),
    "ball-tree-16d": _tree(lambda: blobs(100_000, 16, 50, 2, float), slow_peers=False),
    "ball-tree-pixels": _tree(pixels, slow_peers=False),
    "kd-tree-8d-noise": _tree(lambda: uniform(100_000, 8), "KDTree", slow_peers=False),
    "pairwise-16d": Case(lambda: blobs(5000, 16, 10, 1, float), {}, density.PAIRWISE),
    "pairwise-minkowski": Case(
        lambda: blobs(2000, 16, 10, 1, float), {"metric": "minkowski", "p": 2.5}, density.PAIRWISE
    ),
    "pairwise-384d": Case(
        lambda: embeddings(4000, 384, 50), {"metric": "cosine"}, density.PAIRWISE
    ),
    "dbscan-2d": _dbscan(lambda: _map(230_000), Density(0.15, 10), 4, *LOW),
    "dbscan-2d-worms": _dbscan(lambda: public("worms_2"), Density(25, 20), 4, *LOW),
    "dbscan-2d-dense": _dbscan(lambda: _map(230_000), Density(1, 50), 4, "dbscan"),
    "dbscan-3d": _dbscan(lambda: _map(1_000_000, 3, 8), Density(0.25, 10), 4, "dbscan"),
    "dbscan-9d-ties": _dbscan(
        lambda: np.round(2 * blobs(49_000, 9, 7, 3, float) * 0.8 ** np.arange(9)),
        Density(2, 10),
        3,
        *LOW,
        "intelex",
    ),
    "dbscan-64d": _dbscan(lambda: blobs(30_000, 64, 40, 0.8, float), Density(9, 10), 4, *HIGH),
    "dbscan-384d-cosine": _dbscan(
        lambda: embeddings(20_000, 384, 300), Density(0.55, 5, "cosine"), 2, "scikit-learn"
    ),
    "dbscan-haversine": _dbscan(
        lambda: np.radians(places(230_000)), Density(0.002, 10, "haversine"), 50, "scikit-learn"
    ),
    "window-20k": _window(
        _map, Density(0.4, 10, window=20_000, chunk=100), 25, "dbscan", "incdbscan-rs"
    ),
    "window-2k": _window(
        _map, Density(1.0, 5, window=2000, chunk=20), 2, "dbscan", "incdbscan", "incdbscan-rs"
    ),
    "window-150k": _window(_map, Density(0.17, 10, window=150_000, chunk=500), 25, "dbscan"),
    "window-giant": _window(
        lambda rows: uniform(rows, 2, float),
        Density(0.006, 8, window=150_000, chunk=500),
        25,
        "dbscan",
    ),
    "window-crowd": _window(
        lambda rows: uniform(rows, 2, float),
        Density(0.1, 10, window=150_000, chunk=500),
        2,
        "dbscan",
    ),
    "window-384d": _window(
        lambda rows: embeddings(rows, 384, 300),
        Density(0.55, 5, "cosine", 20_000, 100),
        0.5,
        "matmul alone",
    ),
    "em-full": _mixture(150_000, 12, Mixture(10), goal=20),
    "em-full-float32": _mixture(150_000, 12, Mixture(10), goal=20, dtype=np.float32),
    "em-full-2d": _mixture(300_000, 2, Mixture(20), goal=20),
    "em-full-64d": _mixture(30_000, 64, Mixture(10)),
    "em-full-256d": _mixture(15_000, 256, Mixture(6)),
    "em-tied": _mixture(100_000, 24, Mixture(16, "tied")),
    "em-diag": _mixture(100_000, 48, Mixture(32, "diag"), goal=8),
    "em-diag-apart": Case(
        lambda: blobs(100_000, 48, 32, 1, float),
        Mixture(32, "diag"),
        soft.SAME_START,
        8,
        quality=soft.likelihood,
    ),
    "em-diag-float32": _mixture(100_000, 48, Mixture(32, "diag"), goal=8, dtype=np.float32),
    "em-diag-256d": _mixture(30_000, 256, Mixture(16, "diag")),
    "em-spherical": _mixture(100_000, 24, Mixture(16, "spherical")),
    "em-default": _mixture(150_000, 12, Mixture(10), soft.DEFAULT_FIT),
    "em-tiny": _mixture(500, 4, Mixture(3), soft.DEFAULT_FIT),
    "em-stream-2d": _mixture(1_000_000, 2, Mixture(20, chunk=1000), soft.STREAM, per_row=True),
    "em-stream-12d": _mixture(1_000_000, 12, Mixture(10, chunk=1000), soft.STREAM, per_row=True),
    "em-stream-64d": _mixture(200_000, 64, Mixture(10, chunk=2000), soft.STREAM, per_row=True),
    "em-stream-256d": _mixture(100_000, 256, Mixture(6, chunk=4000), soft.STREAM, per_row=True),
    "em-stream-diag": _mixture(500_000, 48, Mixture(32, "diag", 1000), soft.STREAM, per_row=True),
    "em-learn-one": _mixture(20_000, 12, Mixture(10), soft.LEARN_ONE, per_row=True),
    "em-score-row": _mixture(
        5000, 12, Mixture(10), soft.read_mixture("score_samples", by_row=True), 50, per_row=True
    ),
    "em-proba": _mixture(
        500_000, 12, Mixture(10), soft.read_mixture("predict_proba"), per_row=True
    ),
    "fuzzy": _fuzzy(lambda: blobs(100_000, 12, 10, 2, float), Fuzzy(10), 20),
    "fuzzy-any-m": _fuzzy(lambda: blobs(100_000, 12, 10, 2, float), Fuzzy(10, 1.7), 20),
    "fuzzy-pixels": _fuzzy(pixels, Fuzzy(16), 20),
    "fuzzy-stream": _fuzzy(
        lambda: blobs(1_000_000, 12, 10, 2, float), Fuzzy(10), contenders=soft.FUZZY_STREAM
    ),
    "mean-shift-4k": _modes(lambda: blobs(4000, 2, 10, 5, float), 1.5, 200, "scikit-learn"),
    "mean-shift-12d": _modes(lambda: blobs(4000, 12, 10, 2, float), None, 200, "scikit-learn"),
    "mean-shift-gaussian": _modes(lambda: blobs(4000, 2, 10, 5, float), 1, 2, kernel="gaussian"),
    "mean-shift-binned": _modes(
        lambda: _map(230_000), 3, 5, "scikit-learn", "mlpack", bin_seeding=True
    ),
    "mean-shift-pixels": _modes(pixels, 0.1, 5, "scikit-learn", "mlpack", bin_seeding=True),
    "bandwidth": Case(lambda: _map(10_000), None, soft.BANDWIDTH, quality=lambda X, found: found),
    "hdbscan-2d": _hdbscan(
        lambda: _map(230_000), 1.5, peers=("quitefastmst", "hdbscan-rs", "fast-hdbscan")
    ),
    "hdbscan-2d-5": _hdbscan(lambda: _map(230_000), 1.5, (5, "euclidean")),
    "hdbscan-worms": _hdbscan(lambda: public("worms_2"), 1.5, (25, "euclidean")),
    "hdbscan-pixels": _hdbscan(pixels, 1.5),
    "hdbscan-5d": _hdbscan(lambda: blobs(100_000, 5, 20, 3, float), 1.5),
    "hdbscan-9d": _hdbscan(lambda: _skewed(49_000), 1.5),
    "hdbscan-32d": _hdbscan(lambda: blobs(30_000, 32, 20, 1, float), 2),
    "hdbscan-384d": _hdbscan(lambda: embeddings(12_000, 384, 100), 10, (10, "cosine")),
    "optics": Case(lambda: _map(15_000), 10, trees.OPTICS, 100, quality=density.census),
    "optics-200k": Case(lambda: _map(200_000), 10, trees.OPTICS_ALONE, quality=density.census),
    "optics-16d": Case(
        lambda: blobs(10_000, 16, 10, 1, float), 10, trees.OPTICS, 10, quality=density.census
    ),
    "single": _linkage(lambda: _map(230_000), "single", 2, "quitefastmst"),
    "single-9d": _linkage(lambda: _skewed(49_000), "single", 2, "quitefastmst"),
    "single-1m": _linkage(lambda: _map(1_000_000), "single", 2, "quitefastmst"),
    "ward-12d": _linkage(lambda: blobs(16_000, 12, 10, 1, float), "ward", 5, "fastcluster"),
    "ward-2d": _linkage(lambda: _map(60_000), "ward", 20, "fastcluster"),
    "ward-384d": _linkage(lambda: embeddings(5000, 384, 50), "ward", 2, "fastcluster"),
    "ward-1m": _linkage(lambda: _map(1_000_000), "ward", 20),
    "centroid": _linkage(lambda: blobs(16_000, 12, 10, 1, float), "centroid", 2, "fastcluster"),
    "average": _linkage(lambda: blobs(16_000, 12, 10, 1, float), "average", 4, "fastcluster"),
    "complete": _linkage(lambda: blobs(16_000, 12, 10, 1, float), "complete", 4, "fastcluster"),
    "average-384d": _linkage(lambda: embeddings(5000, 384, 50), "average", 4, "fastcluster"),
    "average-condensed": _linkage(
        lambda: trees.condensed(blobs(10_000, 12, 10)), "average", 2, "fastcluster", "scipy"
    ),
    "diana": Case(
        lambda: blobs(20_000, 8, 10, 2, float), None, trees.DIANA, quality=trees.total_height
    ),
    "bisecting": Case(lambda: blobs(1_000_000, 16, 64), 64, trees.BISECTING, 4),
    "bisecting-pixels": Case(pixels, 64, trees.BISECTING, 4),
    "medoids": _medoids(lambda: blobs(9000, 12, 20, 1, float), 20),
    "medoids-2d": _medoids(lambda: _map(10_000), 100),
    "medoids-digits": _medoids(lambda: digit_images(5000), 10),
    "medoids-tiny": _medoids(lambda: blobs(500, 4, 5, 2, float), 5),
    "clarans": _medoids(lambda: blobs(300, 4, 5, 2, float), 5, 10, robust.CLARANS),
    "clarans-1m": _medoids(
        lambda: blobs(1_000_000, 12, 20), 20, 10, {"shoal": robust.ours("CLARANS")}
    ),
    "clara-1m": _medoids(lambda: blobs(1_000_000, 12, 20), 20, 10, {"shoal": robust.ours("CLARA")}),
    "medians": _medians(lambda: blobs(100_000, 12, 20, 1, float), 20),
    "medians-pixels": _medians(lambda: np.random.default_rng(0).permutation(pixels()), 32),
    "medians-64d": _medians(lambda: blobs(30_000, 64, 10, 0.4, float), 10),
    "medians-default": _medians(
        lambda: blobs(300_000, 24, 100), 100, {"shoal": robust.ours("KMedians")}
    ),
    "clique": Case(lambda: _map(200_000), 40, robust.CLIQUE, 10, quality=robust.count_clusters),
    "clique-4d": Case(
        lambda: blobs(30_000, 4, 8, 5, float), 8, robust.CLIQUE, 10, quality=robust.count_clusters
    ),
    "grid": Case(lambda: _map(1_000_000), 0.3, robust.GRID, per_row=True, quality=density.census),
    "silhouette": _score(lambda: blobs(20_000, 24, 10, 1, float), "silhouette_score", 10),
    "silhouette-2d": _score(lambda: _map(20_000), "silhouette_score", 10),
    "silhouette-384d": _score(lambda: embeddings(10_000, 384, 50), "silhouette_score"),
    "score-davies": _score(lambda: blobs(1_000_000, 16, 10), "davies_bouldin_score"),
    "score-calinski": _score(lambda: blobs(1_000_000, 16, 10), "calinski_harabasz_score"),
    "score-rand": _score(lambda: uniform(1_000_000, 1), "adjusted_rand_score"),
    "score-information": _score(lambda: uniform(1_000_000, 1), "normalized_mutual_info_score"),
    "birch": Case(lambda: blobs(1_000_000, 16, 50, 2, float), Stream(50), summaries.BIRCH),
    "birch-overlapping": Case(lambda: blobs(1_000_000, 16, 50), Stream(50), summaries.BIRCH),
    "birch-2d": Case(lambda: _map(1_000_000), Stream(100), summaries.BIRCH),
    "birch-pixels": Case(lambda: 255 * pixels(), Stream(64), summaries.BIRCH),
    "birch-128d": Case(lambda: 10 * embeddings(200_000, 128, 50), Stream(50), summaries.BIRCH),
    "denstream-2d": _denstream(lambda: blobs(1_000_000, 2, 20, 20, float), Stream(0.6)),
    "denstream-16d": _denstream(lambda: blobs(500_000, 16, 50, 3, float), Stream(6)),
    "denstream-small": _denstream(
        lambda: blobs(20_000, 2, 5, 20, float),
        Stream(1, 100, half_life=2000),
        summaries.DENSTREAM_SMALL,
    ),
    "stream-hdbscan": _streamed(
        lambda: _map(1_000_000), "HDBSCAN", min_cluster_size=500, min_samples=50
    ),
    "stream-ward": _streamed(
        lambda: blobs(1_000_000, 16, 50, 2), "AgglomerativeClustering", n_clusters=50
    ),
    "stream-mean-shift": _streamed(lambda: _map(1_000_000), "MeanShift", bandwidth=2),
    "stream-medoids": _streamed(lambda: blobs(1_000_000, 16, 50, 2), "KMedoids", n_clusters=50),
    "stream-grid": _streamed(lambda: _map(1_000_000), "GridClustering", half_life=100_000),
    "import": Case(lambda: None, 0, who.IMPORT, 10, is_cold=True),
}
