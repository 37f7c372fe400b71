import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from mixtures import blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from shoal import MeanShift, estimate_bandwidth

OPTIONS = [
    {},
    {"bandwidth": 1.37, "cluster_all": False},
    {"bandwidth": 2.125, "bin_seeding": True},
    {"bandwidth": 4.25, "bin_seeding": True, "min_bin_freq": 3},
    {"bandwidth": 2.03, "max_iter": 1},
]


@pytest.mark.filterwarnings("ignore:Binning data failed")
@pytest.mark.parametrize("options", OPTIONS, ids=str)
@given(st.sampled_from([1, 2, 3, 5]), st.integers(0, 99))
@settings(max_examples=5)
def test_matches_scikit_learn(options, width, seed):
    X = blobs(150, width, 3, 4, seed)[0]
    X = np.vstack([X, X[:20]])
    ours, theirs = MeanShift(**options).fit(X), sklearn.cluster.MeanShift(**options).fit(X)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-9)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_array_equal(ours.predict(X), ours.labels_)
    assert ours.n_iter_ == theirs.n_iter_


@pytest.mark.parametrize("options", [{}, {"quantile": 0}, {"quantile": 1}, {"n_samples": 99}])
@pytest.mark.parametrize("width", [1, 2, 20])
def test_the_bandwidth_is_scikit_learns(options, width):
    X = blobs(3000, width, 4, 3)[0].round(2)
    expected = sklearn.cluster.estimate_bandwidth(X, **options)
    assert estimate_bandwidth(X, **options) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("options", [{}, {"kernel": "gaussian"}, OPTIONS[3]], ids=str)
def test_weights_are_repeats(options):
    X, weights = blobs(300, 2, 4, 6)[0], np.arange(300) % 4
    weighted = MeanShift(**options).fit(X, sample_weight=weights)
    repeated = MeanShift(**options).fit(X.repeat(weights, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-9)


def test_weights_need_not_be_counts(X):
    for options in {}, {"bandwidth": 5, "bin_seeding": True}:
        model = MeanShift(**options).fit(X, sample_weight=1e-9)
        assert_array_equal(model.labels_, MeanShift(**options).fit_predict(X))


def test_gaussian_modes_are_the_peaks_of_the_density():
    X, grid = blobs(800, 1, 4, 8, seed=3)[0], np.arange(-20, 20, 0.005)[:, np.newaxis]
    density = np.exp(-0.5 * cdist(grid, X, "sqeuclidean") / 0.9**2).sum(axis=1)
    peaks = 1 + np.flatnonzero(np.diff(np.sign(np.diff(density))) < 0)
    expected = grid[peaks[np.argsort(-density[peaks])]]
    assert len(expected) > 1
    found = MeanShift(bandwidth=0.9, kernel="gaussian").fit(X).cluster_centers_
    assert_allclose(found, expected, atol=0.02)


def test_thousands_of_modes_label_like_a_few():
    random = np.random.default_rng(0)
    X, new = random.random((3000, 2)), random.random((500, 2))
    model = MeanShift(bandwidth=0.01, cluster_all=False).fit(X)
    distances = cdist(new, model.cluster_centers_)
    assert distances.shape[1] > 1000
    expected = np.where(distances.min(axis=1) <= 0.01, distances.argmin(axis=1), -1)
    assert_array_equal(model.predict(new), expected)
    assert_allclose(model.score_samples(new), -distances.min(axis=1))


def test_seeds_without_rows_are_dropped_or_refused(X):
    model = MeanShift(bandwidth=5, seeds=[[18, 0, 0], [99, 99, 99]]).fit(X)
    assert_allclose(model.cluster_centers_, [X[X[:, 0] > 10].mean(axis=0)])
    for seeds, cause in ([[99] * 3], "No point"), ([[1]], "seeds has 1"), ([[np.nan] * 3], "seeds"):
        with pytest.raises(ValueError, match=cause):
            MeanShift(bandwidth=5, seeds=seeds).fit(X)
    with pytest.raises(ValueError, match="seeds must hold real numbers"):
        MeanShift(seeds=[["a"] * 3]).fit(X)
    with pytest.raises(ValueError, match="min_bin_freq"):
        MeanShift(bandwidth=5, bin_seeding=True, min_bin_freq=1000).fit(X)


@pytest.mark.parametrize("kernel", ["flat", "gaussian"])
@pytest.mark.parametrize("bandwidth", [None, 5e-324, 1e-9])
@pytest.mark.parametrize("bin_seeding", [False, True])
def test_with_no_width_each_distinct_row_is_a_mode(kernel, bandwidth, bin_seeding):
    model = MeanShift(bandwidth=bandwidth, kernel=kernel, bin_seeding=bin_seeding)
    model.fit([[0.1]] * 30 + [[7]] * 20)
    assert model.cluster_centers_.tolist() == [[0.1], [7]]


def test_a_window_over_everything_takes_linear_time():
    X = np.random.default_rng(0).random((200_000, 2))
    assert_allclose(MeanShift(bandwidth=2).fit(X).cluster_centers_, [X.mean(axis=0)])
