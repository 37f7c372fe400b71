import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import shoal
from shoal.metrics import adjusted_rand_score

FAMILY = [shoal.KMeans, shoal.MiniBatchKMeans, shoal.OnlineKMeans]
each_class = pytest.mark.parametrize("cls", FAMILY)
each_metric = pytest.mark.parametrize("metric", ["euclidean", "cosine"])


def documents(count=1200, topics=6, width=3000, seed=0):
    """Rows of length 1, sorted by topic, with unsorted columns that can repeat."""
    random, truth = np.random.default_rng(seed), np.arange(count) * topics // count
    common = random.zipf(1.5, size=(count, 15)) % width
    own = 500 + 100 * truth[:, None] + random.integers(60, size=(count, 15))
    columns = np.hstack([common, own]).ravel()
    rows = sp.csr_array(
        (np.tile(np.repeat([0.25, 1], 15), count), columns, 30 * np.arange(count + 1)),
        (count, width),
    )
    rows.data /= np.repeat(np.linalg.norm(rows.toarray(), axis=1), 30)
    return rows, truth


def assert_is_consistent(model, X, metric):
    """Everything that the model says of rows follows from its centres."""
    dense = X.toarray()
    with np.errstate(invalid="ignore"):
        distances = np.nan_to_num(cdist(dense, model.cluster_centers_, metric), nan=1.0)
    assert_allclose(model.transform(X), distances, rtol=1e-9, atol=1e-9)
    assert_allclose(distances[np.arange(len(dense)), model.predict(X)], distances.min(1), atol=1e-9)
    assert_allclose(model.score_samples(X), -distances.min(1), rtol=1e-9, atol=1e-9)
    assert_array_equal(model.predict(dense), model.predict(X))
    cost = (distances.min(1) ** (2 if metric == "euclidean" else 1)).sum()
    assert model.score(X) == pytest.approx(-cost, abs=1e-8)


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.integers(1, 35), st.sampled_from([0, 1e6]), st.booleans())
def test_lloyd_equals_the_dense_fit(seed, k, offset, is_cosine):
    random, metric = (
        np.random.default_rng(seed),
        "cosine" if is_cosine and not offset else "euclidean",
    )
    dense = random.normal(size=(150, 12)) * (random.random((150, 12)) < 0.4)
    dense[:, 0] = random.normal(size=150) + offset
    dense, weights = dense[random.integers(150, size=300)], random.integers(3, size=300)
    start = np.unique(dense, axis=0)[:k] + random.normal(0, 0.01, size=(k, 12))
    ours, theirs = (
        shoal.KMeans(k, init=start, tol=0, metric=metric).fit(rows, sample_weight=weights)
        for rows in (sp.csr_array(dense), dense)
    )
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol=1e-13, atol=1e-9)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    for our, their in zip(ours.clusters_, theirs.clusters_, strict=True):
        assert (our.weight, our.spread) == pytest.approx((their.weight, their.spread), abs=1e-7)
    assert_is_consistent(ours, sp.csr_array(dense), metric)


@pytest.mark.parametrize("tol", [0, 1e-4, 30])
def test_lloyd_equals_scikit_learns(tol):
    X = sp.csr_matrix(documents()[0].toarray())
    X.data *= np.random.default_rng(0).uniform(0.5, 2, X.nnz)
    start = X[:9].toarray()
    start[3] = 5
    ours = shoal.KMeans(9, init=start, tol=tol).fit(X)
    theirs = sklearn.cluster.KMeans(9, init=start, tol=tol, n_init=1).fit(X)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.n_iter_ == theirs.n_iter_
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=0)


@each_class
@each_metric
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_stream_finds_the_topics_in_any_order(cls, metric, is_sorted):
    X, truth = documents(6000)
    order = np.arange(6000) if is_sorted else np.random.default_rng(0).permutation(6000)
    model = cls(6, metric=metric, random_state=0).fit_stream(X[order], chunk_size=250)
    assert adjusted_rand_score(truth, model.predict(X)) > 0.95
    assert sum(cluster.weight for cluster in model.clusters_) == pytest.approx(6000)
    assert_is_consistent(model, X[::20], metric)


@each_class
@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_stream_keeps_the_moments_of_its_rows(cls, X, offset):
    rows = sp.csr_array(X[np.argsort(X.argmax(1))] + offset)
    clusters = cls(3, random_state=0).fit_stream(rows, chunk_size=50).clusters_
    for cluster in clusters:
        own = X[X.argmax(1) == cluster.center.argmax()]
        assert cluster.weight == pytest.approx(len(own))
        assert_allclose(cluster.center - offset, own.mean(0), atol=1e-7)
        assert cluster.spread == pytest.approx(own.var(0).sum() ** 0.5, rel=1e-6)


@pytest.mark.parametrize(
    "init", ["k-means++", "random", "random-partition", lambda X, k, **_: X[:k]]
)
@pytest.mark.parametrize("cls", FAMILY[:2])
@each_metric
def test_a_fit_is_as_good_as_a_dense_one(cls, init, metric):
    X = documents(600, width=1100)[0][np.random.default_rng(0).permutation(600)]
    model = cls(6, init=init, n_init=3, metric=metric, random_state=0)
    assert model.fit(X.toarray()).inertia_ * 1.1 > model.fit(X).inertia_
    assert_array_equal(model.labels_, model.predict(X))
    assert_is_consistent(model, X[:50], metric)


@each_class
def test_a_saved_stream_resumes_bit_for_bit(cls, tmp_path):
    X = documents()[0]
    model = cls(4, half_life=10, random_state=0).fit_stream(X[:500], chunk_size=100)
    model.save(tmp_path / "model")
    loaded = shoal.load(tmp_path / "model").set_params(n_jobs=1)
    for each in model, loaded:
        each.fit_stream(X[500:], chunk_size=100).set_params(n_jobs=None)
    assert loaded.__getstate__() == model.__getstate__()
    assert_is_consistent(model.advance(1e9).partial_fit(X[:9]), X[:50], "euclidean")


def test_readers_of_a_stream_see_whole_versions():
    X = documents(6000)[0]
    model, answers = shoal.MiniBatchKMeans(6, random_state=0), set()
    expected = {model.score_samples(X[::99]).tobytes() for _ in model.stream(X, chunk_size=200)}
    model = shoal.MiniBatchKMeans(6, random_state=0).partial_fit(X[:200])
    with ThreadPoolExecutor(1) as pool:
        learning, probe = pool.submit(model.fit_stream, X[200:], chunk_size=200), X[::99]
        while not learning.done():
            answers.add(model.score_samples(probe).tobytes())
    assert answers | {learning.result().score_samples(probe).tobytes()} <= expected


def test_online_results_do_not_depend_on_chunks():
    X = documents(400)[0]
    whole, single = shoal.OnlineKMeans(5).fit(X), shoal.OnlineKMeans(5)
    for at in range(400):
        assert single.learn_one(row := X[at]) == single.predict_one(row) == single.predict(X[[at]])
    for other in single, shoal.OnlineKMeans(5).fit_stream([X[:7], X[7:7], X[7:]], chunk_size=33):
        assert_array_equal(other.cluster_centers_, whole.cluster_centers_)
    assert single.score_one(row) == single.score_one(row.toarray()) == whole.score_samples(X)[-1]


@each_class
def test_dense_and_sparse_rows_mix(cls, X):
    sparse, halves = sp.csr_array(X), [X[X.argmax(1) == 0], X[X.argmax(1) > 0]]
    dense = cls(3, random_state=0).fit(X)
    assert_is_consistent(dense, sparse, "euclidean")
    mixed = [copy.deepcopy(dense).partial_fit(sparse).partial_fit(X)]
    for kinds in (sp.csr_array, sp.csr_array), (np.array, sp.csr_array), (sp.csr_array, np.array):
        ours, theirs = (
            cls(3, random_state=0).partial_fit(kind(it))
            for kind, it in zip(kinds, halves, strict=True)
        )
        mixed.append(ours.merge(theirs))
    for model in mixed:
        centers = model.cluster_centers_[model.predict(dense.cluster_centers_)]
        assert_allclose(centers, dense.cluster_centers_, atol=1e-9)


@each_class
def test_width_costs_nothing_for_each_row(cls):
    X, truth = documents()
    X = sp.csr_array((X.data, 5000 * X.indices, X.indptr), (len(truth), 2**24))
    model = cls(6, metric="cosine", random_state=0).fit(X).partial_fit(X)
    assert adjusted_rand_score(truth, model.labels_) > 0.95
    assert len(pickle.dumps(model)) < 1e6


@each_class
def test_few_distinct_rows_give_as_many_clusters(cls):
    with pytest.warns(shoal.ConvergenceWarning, match="2 distinct"):
        model = cls(3, random_state=0).fit(sp.csr_array([[0.0, 0], [0.1, 0.7]] * 7))
    assert model.inertia_ == 0


@each_class
def test_bad_rows_are_refused_and_the_model_loses_nothing(cls, X):
    def spoiled(part, value):
        rows = sp.csr_array(X)
        getattr(rows, part)[-1] = value
        return rows

    for model in cls(3).fit(X), cls(3).fit(sp.csr_array(X)):
        before = pickle.dumps(model)
        for rows, cause in [
            (spoiled("data", np.nan), "row 599 of X contains NaN"),
            (spoiled("data", 1e200), "row 599 .* range"),
            (spoiled("indices", 3), "row 599 .* out of range"),
            (spoiled("indices", -1), "row 599 .* out of range"),
            (spoiled("indptr", 10**6), "row 599 .* out of range"),
            (sp.csr_array(X[:, :2]), "2 features"),
            (sp.csr_array(X + 1j), "Complex"),
        ]:
            for call in model.partial_fit, model.predict, model.transform, model.score:
                with pytest.raises(ValueError, match=cause):
                    call(rows)
        with pytest.raises(ValueError, match="one row"):
            model.learn_one(sp.csr_array(X))
        assert pickle.dumps(model) == before
    with pytest.raises(MemoryError, match="fewer clusters"):
        cls(10**9).partial_fit(sp.csr_array(X))


@pytest.mark.parametrize("cls", FAMILY[1:])
@pytest.mark.parametrize(("share", "is_sorted"), [(0.6, True), (0.35, False)])
def test_neither_outliers_nor_one_large_cluster_take_over_a_stream(cls, share, is_sorted):
    for seed in range(4):
        random = np.random.default_rng(seed)
        truth = np.arange(20_000) // 2000 if is_sorted else random.integers(10, size=20_000)
        own = 40 * truth[:, None] + random.integers(40, size=(20_000, 20))
        words = np.where(
            random.random(own.shape) < share, own, random.integers(2000, size=own.shape)
        )
        X = sp.csr_array((np.ones(own.size), words.ravel(), 20 * np.arange(20_001)))
        model = cls(10, random_state=seed).fit_stream(X, chunk_size=500)
        assert adjusted_rand_score(truth, model.predict(X)) > 0.85


def test_tol_ends_mini_batches():
    models = (shoal.MiniBatchKMeans(6, tol=tol, random_state=0) for tol in (0, 1e3))
    whole, short = (model.fit(documents()[0]).n_steps_ for model in models)
    assert short == 1 < whole


def test_narrow_rows_are_refused_without_a_look_at_every_feature():
    model = shoal.OnlineKMeans(1).fit(sp.csr_array(([1.0], [7], [0, 1]), (1, 2**28)))
    tracemalloc.start()
    with pytest.raises(ValueError, match="2 features"):
        model.predict([[1, 2]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
