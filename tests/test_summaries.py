"""Batch methods on streams, through the bounded summary."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shoal
from shoal.metrics import adjusted_rand_score

CENTERS = np.array([[10, 10], [22, 10], [14, 40], [70, 50], [75, 10]])
METHODS = {
    "HDBSCAN": lambda **more: shoal.HDBSCAN(100, min_samples=10, **more),
    "OPTICS": lambda **more: shoal.OPTICS(min_samples=10, cluster_method="dbscan", eps=2, **more),
    "ward": lambda **more: shoal.AgglomerativeClustering(5, **more),
    "average": lambda **more: shoal.AgglomerativeClustering(5, linkage="average", **more),
    "single": lambda **more: shoal.AgglomerativeClustering(5, linkage="single", **more),
    "DIANA": lambda **more: shoal.DivisiveClustering(5, **more),
    "bisecting": lambda **more: shoal.BisectingKMeans(5, n_init=5, random_state=0, **more),
    "MeanShift": lambda **more: shoal.MeanShift(bandwidth=4, **more),
    "KMedoids": lambda **more: shoal.KMedoids(5, random_state=0, **more),
    "CLARA": lambda **more: shoal.CLARA(5, random_state=0, **more),
    "CLARANS": lambda **more: shoal.CLARANS(5, random_state=0, **more),
    "KMedians": lambda **more: shoal.KMedians(5, random_state=0, **more),
}


@pytest.fixture(params=METHODS)
def make(request):
    return METHODS[request.param]


def blobs(rows, spread=1):
    random = np.random.default_rng(0)
    truth = random.integers(5, size=rows)
    return CENTERS[truth] + spread * random.normal(size=(rows, 2)), truth


def test_under_the_budget_a_refreshed_stream_equals_a_fit(make):
    X, weights = blobs(1200, spread=5)[0], np.arange(1200) % 4
    whole, model = (
        make().fit(X, sample_weight=weights),
        make().fit(X[:500], sample_weight=weights[:500]),
    )
    model.fit_stream(shoal.Chunk(X[500:], weights[500:]), chunk_size=37)
    assert_array_equal(model.subcluster_centers_, X[weights > 0])
    expected = whole.labels_[weights > 0]
    assert adjusted_rand_score(model.subcluster_labels_, expected) == 1
    assert_array_equal(model.subcluster_labels_ < 0, expected < 0)


@pytest.mark.parametrize("order", ["shuffled", "by cluster", "by feature"])
def test_over_the_budget_clusters_are_found_and_described(make, order):
    X, truth = blobs(30_000)
    rows = {
        "shuffled": np.arange(len(X)),
        "by cluster": truth.argsort(),
        "by feature": X[:, 1].argsort(),
    }
    X, truth = X[rows[order]], truth[rows[order]]
    model = make(max_subclusters=300).fit_stream(X, chunk_size=1000)
    labels, weights = model.predict(X), model.subcluster_weights_
    assert adjusted_rand_score(labels, truth) > 0.99
    assert len(weights) <= 300
    assert weights.sum() == pytest.approx(len(X))
    for cluster in model.clusters_:
        assert cluster.weight == pytest.approx((labels == cluster.label).sum(), rel=0.01)
        assert labels[cluster.exemplar] == cluster.label
        assert np.linalg.norm(X[cluster.exemplar] - cluster.center) < 0.5
        assert 1.1 < cluster.spread < 1.8
    if hasattr(model, "cluster_centers_"):
        assert_allclose(model.cluster_centers_, [each.center for each in model.clusters_])
    if hasattr(model, "medoid_indices_"):
        assert_array_equal(model.cluster_centers_, X[model.medoid_indices_])


@pytest.mark.parametrize("name", ["HDBSCAN", "OPTICS", "MeanShift", "KMedians"])
@pytest.mark.parametrize("width", [2, 30])
def test_far_outliers_do_not_use_up_the_budget(name, width):
    (X, truth), random = blobs(40_000), np.random.default_rng(1)
    X, is_outlier = np.pad(X, [(0, 0), (0, width - 2)]), random.random(len(X)) < 0.05
    X[is_outlier] = random.normal(0, 1e6, size=X[is_outlier].shape)
    model = METHODS[name](max_subclusters=400).fit_stream(X)
    assert adjusted_rand_score(model.predict(X[~is_outlier]), truth[~is_outlier]) > 0.99
    assert model.subcluster_weights_.sum() == pytest.approx(len(X))


def test_crowding_outliers_leaves_a_subcluster_for_every_cluster():
    X = np.r_[np.arange(4) / 1000, np.arange(100, 1800, 100)][:, np.newaxis]
    model = shoal.KMedians(10, max_subclusters=20, random_state=0)
    model.partial_fit(X, sample_weight=[1000] * 4 + [1] * 17)
    assert len(np.unique(model.cluster_centers_)) == 10


def test_few_distinct_rows_lose_nothing():
    X = np.random.default_rng(0).integers(6, size=(20_000, 2))
    model = shoal.AgglomerativeClustering(max_subclusters=100).fit_stream(X)
    assert_array_equal(np.unique(model.subcluster_centers_, axis=0), np.unique(X, axis=0))


def test_no_subcluster_takes_all_rows_in_many_dimensions():
    X = np.random.default_rng(0).normal(size=(50_000, 32))
    model = shoal.AgglomerativeClustering(1, max_subclusters=300).fit_stream(X)
    assert model.subcluster_weights_.max() < len(X) / 25
    assert_allclose(model.clusters_[0].center, X.mean(axis=0), atol=1e-12)
    assert model.clusters_[0].spread == pytest.approx(X.var(axis=0).sum() ** 0.5)


@pytest.mark.parametrize("budget", [1, 2, 7])
def test_a_tiny_budget_keeps_the_weight(make, budget):
    model = make(max_subclusters=budget).fit_stream(blobs(2000)[0], chunk_size=300)
    assert model.subcluster_weights_.sum() == pytest.approx(2000)


def test_clusters_on_the_globe_may_straddle_the_date_line():
    X, truth = blobs(20_000)
    X[:, 1] = (X[:, 1] + 350) % 360 - 180
    for name in "HDBSCAN", "average", "KMedoids":
        model = METHODS[name](metric="geo", max_subclusters=200).fit_stream(X)
        assert adjusted_rand_score(model.predict(X), truth) > 0.99
        assert all(90_000 < cluster.spread < 170_000 for cluster in model.clusters_)


@pytest.mark.parametrize("name", ["HDBSCAN", "average", "bisecting", "KMedoids"])
def test_over_the_budget_cosine_goes_by_direction(name):
    random = np.random.default_rng(0)
    truth = random.integers(5, size=5000)
    X = np.eye(20)[truth] + random.normal(0, 0.05, size=(5000, 20))
    X *= 10 ** random.uniform(-3, 3, size=(5000, 1))
    model = METHODS[name](metric="cosine", max_subclusters=200).fit_stream(X, chunk_size=500)
    assert len(model.subcluster_weights_) <= 200
    assert adjusted_rand_score(model.predict(X), truth) > 0.99


def test_rows_without_weight_keep_their_positions_through_a_merge():
    model = shoal.KMedoids(1).partial_fit([[0], [1]])
    model.merge(shoal.KMedoids(1).partial_fit([[5]] * 3, sample_weight=0))
    assert model.partial_fit([[9]], sample_weight=99).refresh().medoid_indices_.tolist() == [5]


@pytest.mark.parametrize("name", ["HDBSCAN", "OPTICS", "average", "DIANA", "CLARA"])
@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "precomputed"])
def test_a_metric_that_means_cannot_serve_is_refused_by_name(name, metric):
    with pytest.raises(ValueError, match=metric):
        METHODS[name](metric=metric).partial_fit(np.zeros((9, 9)))


def test_connectivity_is_refused_in_a_stream():
    with pytest.raises(ValueError, match="connectivity"):
        shoal.AgglomerativeClustering(connectivity=np.ones((3, 3))).partial_fit(np.eye(3))


@pytest.mark.parametrize("chunk", [1, 100])
def test_clustering_grows_rare_whatever_the_chunks(chunk):
    X, model, totals = blobs(12_000)[0], METHODS["ward"](max_subclusters=200), set()
    for _ in model.stream(X, chunk_size=chunk):
        totals.add(model.subcluster_weights_.sum().round())
    assert 8 < len(totals) < 30


def test_reads_do_not_change_when_a_stream_is_clustered(make):
    X, read, unread = blobs(3000)[0], make(max_subclusters=100), make(max_subclusters=100)
    lags = []
    for chunk in np.split(X, 30):
        unread.partial_fit(chunk)
        assert len(read.partial_fit(chunk).labels_) == len(read.score_samples(chunk))
        assert len(read.clusters_) <= len(read.subcluster_weights_)
        lags.append(read.n_seen_ - read.subcluster_weights_.sum())
    assert max(lags) > 1, "some reads must come while a clustering is outstanding"
    assert pickle.dumps(read) == pickle.dumps(unread)


def test_a_new_cluster_is_noticed_long_before_the_stream_has_doubled():
    X, truth = blobs(200_000)
    model = METHODS["HDBSCAN"](max_subclusters=1000).fit_stream(X[truth < 4])
    steps = model.stream(X[:10_000], chunk_size=500)
    assert [event.kind for step in steps for event in step.events] == ["born"]


def test_reads_by_cluster_are_in_the_order_of_the_labels():
    X, truth = blobs(3000)
    model = METHODS["HDBSCAN"](store_centers="both", half_life=2000)
    model.fit_stream(X[truth > 2]).fit_stream(X[truth == 0]).fit_stream(X[truth < 4])
    labels = np.array([cluster.label for cluster in model.clusters_])
    assert_array_equal(model.predict(model.centroids_), labels)
    assert_array_equal(model.predict(model.medoids_), labels)
    assert_array_equal(labels[model.predict_proba(CENTERS).argmax(axis=1)], model.predict(CENTERS))


def test_merged_summaries_find_the_clusters_of_all_rows(make):
    X, truth = blobs(20_000)
    ours, theirs = (make(max_subclusters=200).fit_stream(X[own]) for own in (truth < 3, truth >= 3))
    labels, order = ours.merge(theirs).predict(X), np.argsort(truth >= 3, kind="stable")
    assert adjusted_rand_score(labels, truth) > 0.99
    assert all(labels[order[each.exemplar]] == each.label for each in ours.clusters_)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_subclusters_have_the_density_of_their_rows_in_any_order(is_sorted):
    X = np.random.default_rng(0).normal(size=(100_000, 2))
    model = shoal.HDBSCAN(1000, min_samples=50, max_subclusters=300)
    model.fit_stream(X[X[:, 0].argsort()] if is_sorted else X)
    true = shoal.KDTree(X).query(model.subcluster_centers_, 50)[0][:, -1]
    ratio = np.average(model.core_distances_ / true, weights=model.subcluster_weights_)
    assert ratio == pytest.approx(1, abs=0.08)


def test_labels_read_late_are_those_of_the_clustering_that_learned_them(make, tmp_path):
    random = np.random.default_rng(0)
    first, second = CENTERS[:3].repeat(700, axis=0), CENTERS[3:].repeat(30, axis=0)
    first, second = (X + random.normal(size=X.shape) for X in (first, second))
    model = make(max_subclusters=200).partial_fit(first).partial_fit(second)
    expected = model.predict(second)
    second[:] = 0
    model.refresh().save(tmp_path / "model")
    assert_array_equal(shoal.load(tmp_path / "model").labels_, expected)
    assert_array_equal(model.labels_, expected)


def test_a_new_model_takes_the_labels_of_a_stream_that_it_merges(make):
    streamed = make(max_subclusters=1000).fit_stream(blobs(6000)[0], chunk_size=500)
    assert_array_equal(
        make(max_subclusters=1000).merge(streamed).predict(CENTERS), streamed.predict(CENTERS)
    )
