import warnings

import numpy as np
import pytest
import scipy.stats
import sklearn.mixture
from hypothesis import given, settings
from hypothesis import strategies as st
from mixtures import blobs, every_kind, matrices
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import shoal
from shoal import GaussianMixture, GaussianPrior

unconverged = pytest.mark.filterwarnings("ignore:EM did not converge", "ignore:Best performing")


def start(X, count, kind):
    matrix = np.linalg.inv(np.atleast_2d(np.cov(X.T)))
    precision = {"diag": matrix.diagonal(), "spherical": matrix[0, 0]}.get(kind, matrix)
    return {
        "n_components": count,
        "covariance_type": kind,
        "weights_init": np.full(count, 1 / count),
        "means_init": X[:count],
        "precisions_init": matrix if kind == "tied" else np.array([precision] * count),
    }


FITTED = ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"]


@unconverged
@every_kind
@given(st.integers(1, 35), st.integers(1, 6), st.sampled_from([0.3, 1, 5]), st.integers(0, 99))
@settings(max_examples=15)
def test_matches_scikit_learn_from_the_same_start(kind, width, count, spread, seed):
    X, _ = blobs(150 + 20 * width * count + seed, width, count, spread, seed)
    options = start(X, count, kind) | {"max_iter": 12}
    ours = GaussianMixture(**options).fit(X)
    theirs = sklearn.mixture.GaussianMixture(**options).fit(X)
    for name in *FITTED, "lower_bound_", "lower_bounds_", "n_iter_", "converged_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-7, atol=1e-7)
    for name in "predict", "predict_proba", "score_samples", "score", "bic", "aic":
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), rtol=1e-7, atol=1e-7)
    assert_array_equal(ours.labels_, theirs.predict(X))


@unconverged
@every_kind
def test_weights_are_repeats_from_a_fixed_start(kind):
    X, _ = blobs(500, 3, 3, 1)
    weights, options = np.arange(500) % 4, start(X, 3, kind) | {"prior": "default"}
    weighted = GaussianMixture(**options).fit(X, sample_weight=weights)
    repeated = GaussianMixture(**options).fit(X.repeat(weights, axis=0))
    for name in *FITTED, "lower_bounds_":
        assert_allclose(getattr(weighted, name), getattr(repeated, name), atol=1e-9)
    for name in "score", "bic", "aic":
        expected = getattr(repeated, name)(X.repeat(weights, axis=0))
        assert getattr(weighted, name)(X, sample_weight=weights) == pytest.approx(expected)


@unconverged
@every_kind
def test_warm_starts_add_up_to_one_fit(kind):
    X, _ = blobs(800, 4, 3, 1)
    options = start(X, 3, kind) | {"tol": 0}
    model = GaussianMixture(**options, max_iter=2, warm_start=True).fit(X).fit(X).fit(X)
    assert_allclose(model.means_, GaussianMixture(**options, max_iter=6).fit(X).means_, atol=1e-10)
    assert model.set_params(tol=1).fit(X).n_iter_ == 1
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X[:, :3])


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("init_params", ["kmeans", "k-means++", "random_from_data", "random"])
def test_every_start_finds_plain_clusters(X, kind, init_params):
    options = {"n_init": 12, "tol": 1e-9, "max_iter": 5000, "random_state": 0}
    model = GaussianMixture(3, covariance_type=kind, init_params=init_params, **options)
    assert adjusted_rand_score(model.fit_predict(X), X.argmax(axis=1)) == 1


def test_labels_follow_the_given_means(X):
    for call in "fit", "partial_fit":
        model = getattr(GaussianMixture(3, means_init=15 * np.eye(3)), call)(X)
        assert_array_equal(model.labels_, X.argmax(axis=1))


def test_a_given_mean_beside_flat_rows_keeps_them(X):
    X[X[:, 2] > 10, 2] = 20
    labels = GaussianMixture(3, means_init=20.5 * np.eye(3)).fit_predict(X)
    assert_array_equal(labels, X.argmax(axis=1))


@every_kind
def test_no_iterations_keep_the_start(X, kind):
    options = start(X, 3, kind)
    model = GaussianMixture(**options, max_iter=0).fit(X)
    assert_allclose(model.precisions_, options["precisions_init"])
    assert (model.n_iter_, model.lower_bound_, model.converged_) == (0, -np.inf, False)


def test_warns_when_it_stops_short():
    with pytest.warns(shoal.ConvergenceWarning, match="max_iter") as caught:
        GaussianMixture(3, max_iter=1).fit(blobs(300, 2, 3, 1)[0])
    assert caught[0].filename == __file__


BAD_STARTS = [
    ({"weights_init": [0.5, 0.6]}, "weights_init"),
    ({"weights_init": [1.5, -0.5]}, "weights_init"),
    ({"means_init": np.zeros((2, 2))}, r"means_init has shape \[2, 2\]"),
    ({"means_init": np.full((2, 3), np.nan)}, "means_init"),
    ({"precisions_init": -np.array([np.eye(3)] * 2)}, "positive-definite"),
    ({"precisions_init": np.array([np.tri(3)] * 2)}, "symmetric"),
    ({"precisions_init": [1, 0], "covariance_type": "spherical"}, "positive"),
    ({"prior": GaussianPrior(mean=[0, 0])}, "mean of prior"),
    ({"prior": GaussianPrior(degrees_of_freedom=2)}, "degrees_of_freedom"),
    ({"prior": GaussianPrior(scale=np.ones((3, 3)))}, "scale of prior"),
]


@pytest.mark.parametrize(("options", "cause"), BAD_STARTS)
@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_bad_starts_and_priors_are_refused(X, call, options, cause):
    with pytest.raises(ValueError, match=cause):
        getattr(GaussianMixture(2, **options), call)(X)


def test_a_mixture_too_large_is_refused_at_once():
    with pytest.raises(MemoryError, match="diag"):
        GaussianMixture(2).fit(np.eye(2, 1_000_000))


@every_kind
def test_samples_follow_the_mixture(kind):
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(blobs(900, 3, 2, 5)[0])
    rows, labels = model.sample(100_000)
    assert_array_equal(rows, model.sample(100_000)[0])
    assert_allclose(np.bincount(labels) / 100_000, model.weights_, atol=0.01)
    for label, covariance in enumerate(matrices(model)):
        assert_allclose(rows[labels == label].mean(axis=0), model.means_[label], atol=0.05)
        assert_allclose(np.cov(rows[labels == label].T), covariance, atol=0.08)


# Priors

SCALE = np.array([[2, 0.5, 0], [0.5, 1, 0], [0, 0, 3]])
PRIOR = GaussianPrior(
    weight_concentration=30, mean=[1, 2, 3], mean_precision=4, degrees_of_freedom=7, scale=SCALE
)


@every_kind
@pytest.mark.parametrize("chunk", [None, 1, 700])
def test_one_component_has_the_closed_form(kind, chunk):
    X, _ = blobs(5000, 3, 1, 3)
    model = GaussianMixture(covariance_type=kind, prior=PRIOR, reg_covar=0)
    model.fit(X) if chunk is None else model.fit_stream(X, chunk_size=chunk)
    n, gap = len(X), X.mean(axis=0) - [1, 2, 3]
    scatter = SCALE + n * np.cov(X.T, bias=True) + 4 * n / (4 + n) * np.outer(gap, gap)
    mode = scatter / (7 + n + 3 + 2)
    mode = {"diag": np.diag(mode.diagonal()), "spherical": np.eye(3) * mode.trace() / 3}.get(
        kind, mode
    )
    assert_allclose(model.means_[0], [1, 2, 3] + gap * n / (4 + n), rtol=1e-10)
    assert_allclose(matrices(model)[0], mode, rtol=1e-10)


def log_posterior(model, X):
    covariances = matrices(model)
    shared = covariances[: 1 if model.covariance_type == "tied" else None]
    return (
        model.score_samples(X).sum()
        + scipy.stats.dirichlet([30] * 3).logpdf(model.weights_)
        + sum(scipy.stats.invwishart(7, SCALE).logpdf(each) for each in shared)
        + sum(
            scipy.stats.multivariate_normal([1, 2, 3], each / 4).logpdf(mean)
            for mean, each in zip(model.means_, covariances, strict=True)
        )
    )


@unconverged
@every_kind
def test_the_objective_is_the_log_posterior(kind):
    X, _ = blobs(200, 3, 3, 2)
    options = start(X, 3, kind) | {"prior": PRIOR, "reg_covar": 0, "tol": 0}
    found = GaussianMixture(**options, max_iter=5).fit(X).lower_bounds_
    expected = [log_posterior(GaussianMixture(**options, max_iter=n).fit(X), X) for n in range(5)]
    assert_allclose(np.diff(found) * len(X), np.diff(expected), atol=1e-8)


@unconverged
@every_kind
@pytest.mark.parametrize("prior", [None, "default", PRIOR])
def test_the_objective_never_falls(kind, prior):
    for seed in range(5):
        options = {"prior": prior, "reg_covar": 0, "tol": 0, "random_state": seed}
        model = GaussianMixture(4, covariance_type=kind, **options)
        assert np.diff(model.fit(blobs(600, 3, 3, 1, seed)[0]).lower_bounds_).min() > -1e-12


def test_the_default_prior_is_weak_scales_with_the_data_and_stops_collapse():
    X, _ = blobs(5000, 2, 3, 4)
    fit = lambda X, **options: GaussianMixture(3, random_state=0, **options).fit(X)  # noqa: E731
    model = fit(X, prior="default", reg_covar=0)
    assert model.score(X) > fit(X).score(X) - 1e-3
    scaled = fit(X * 2.0**-40, prior="default", reg_covar=0)
    assert_allclose(scaled.covariances_ * 2.0**80, model.covariances_, rtol=1e-6)
    lonely = GaussianMixture(2, prior="default", reg_covar=0).fit([*X[:50], [500, 500]])
    assert np.linalg.eigvalsh(lonely.covariances_).min() > 0.1


def test_an_outlier_does_not_strengthen_the_default_prior(X):
    model = GaussianMixture(4, prior="default", random_state=0).fit([*X, [1e6] * 3])
    assert adjusted_rand_score(model.labels_[:-1], X.argmax(axis=1)) == 1


def test_a_prior_is_checked_compared_and_saved(X, tmp_path):
    with pytest.raises(ValueError, match="weight_concentration"):
        GaussianPrior(weight_concentration=0.5)
    GaussianMixture(3, prior=PRIOR).fit(X).save(tmp_path / "model")
    loaded = shoal.load(tmp_path / "model").partial_fit(X)
    assert loaded.prior == PRIOR != GaussianPrior()


# Hard inputs


@every_kind
@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_repeated_float32_rows_have_the_variance_of_reg_covar(kind, call):
    model = GaussianMixture(2, covariance_type=kind)
    getattr(model, call)(np.float32([[0], [0], [4097], [4097]]))
    assert_allclose(model.covariances_, 1e-6, rtol=1e-12)


def degenerate():
    random = np.random.default_rng(0)
    line = random.normal(size=(300, 1))
    return {
        "three on a line": ([[0, 0], [1, 1], [2, 2]], 1),
        "constant columns": (np.hstack([line, 0 * line, 0 * line + 1e9 + 0.1]), 3),
        "large and collinear": (1e8 * line * [1, 2, -3, 0.7], 3),
        "more columns than rows": (1e4 * random.normal(size=(12, 40)), 3),
        "all zero": (np.zeros((5, 2)), 1),
    }


@unconverged
@every_kind
@pytest.mark.parametrize(("X", "count"), degenerate().values(), ids=degenerate())
@pytest.mark.parametrize("reg_covar", [0, 1e-6])
def test_degenerate_rows_fit(kind, X, count, reg_covar):
    model = GaussianMixture(count, covariance_type=kind, reg_covar=reg_covar, random_state=0)
    for learn in model.fit, model.partial_fit:
        assert np.isfinite(learn(X).score_samples(X)).all()
        assert_allclose(model.predict_proba(np.add(X, 1e99)).sum(axis=1), 1)
        assert np.isfinite(model.sample(5)[0]).all()


@unconverged
@every_kind
def test_a_far_start_loses_no_digits(kind):
    X, _ = blobs(300, 2, 1, 0)
    options = start(X, 1, kind) | {"max_iter": 1}
    near, far = (GaussianMixture(**options).fit(X + shift) for shift in (0, 1e9))
    assert_allclose(far.covariances_, near.covariances_, rtol=1e-6)


def test_too_few_distinct_rows_give_one_warning():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = GaussianMixture(3, max_iter=10**9).fit([[0], [0], [0], [1], [1]])
    assert [str(each.message)[:16] for each in caught] == ["found 2 distinct"]
    assert sorted(model.weights_.round(9)) == [0, 0.4, 0.6]
