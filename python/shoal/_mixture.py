"""Gaussian mixtures."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from shoal import _core
from shoal import _rules as rules
from shoal._arrays import as_doubles, as_points, as_weights
from shoal._exceptions import warn_of_fit
from shoal._fixed_count import FixedCountEstimator
from shoal._frames import is_frame
from shoal._names import is_reordered, names_of
from shoal._prior import GaussianPrior
from shoal._rules import Rule, draw_seed
from shoal._streaming import spans_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from shoal._types import Column, Labels, Rows, Seed, Span

_STARTS = ("weights_init", "means_init", "precisions_init")


class GaussianMixture(FixedCountEstimator):
    """A mixture of Gaussians, by EM. From the same start, `fit` gives scikit-learn's result.

    `partial_fit` is online EM, and moves components to groups of rows that appear late. `predict`
    gives the most likely component, the lowest of equals. `score_samples` is the log density.

    Parameters
    ----------
    n_components : int
    covariance_type : {"full", "tied", "diag", "spherical"}
        A matrix for each component, one matrix for all, a variance for each component and feature,
        or one for each component.
    tol : float
        Stop when an iteration changes the mean log-likelihood by less.
    reg_covar : float
        Added to every variance. It should be far below the variances that matter.
    max_iter, n_init : int
        The most iterations of a start, and the number of starts, of which the best wins.
    init_params : {"kmeans", "k-means++", "random_from_data", "random"}
        Where the means start: at a `KMeans` fit, at its seeding, at random rows, or at the means of
        random shares of all rows.
    weights_init, means_init, precisions_init : array or None
        Parts of the start, in the shapes of `weights_`, `means_` and `precisions_`.
    random_state : int, RandomState, Generator or None
    warm_start : bool
        Start `fit` from the present model, if there is one.
    prior : None, "default" or GaussianPrior
        With a prior, the estimate is the maximum a posteriori and not the maximum likelihood.
    half_life, max_gap, n_jobs, verbose
        As in `KMeans`.
    verbose_interval
        Accepted for scikit-learn's sake. It changes nothing.

    Examples
    --------
    >>> model = GaussianMixture(2, random_state=0).fit([[0.0], [2.0], [20.0], [24.0]])
    >>> sorted(model.covariances_.ravel().round(3).tolist())
    [1.0, 4.0]
    >>> model.predict_proba([[1.0]]).max().item()
    1.0
    """

    n_components: int
    covariance_type: str
    tol: float
    reg_covar: float
    max_iter: int
    n_init: int
    init_params: str
    means_init: ArrayLike | None
    warm_start: bool
    prior: str | GaussianPrior | None

    _rules: ClassVar[Mapping[str, Rule]] = {
        **FixedCountEstimator._rules,
        **dict.fromkeys(_STARTS, rules.NONE | rules.ARRAY),
        "n_components": rules.COUNT,
        "covariance_type": rules.one_of("full", "tied", "diag", "spherical"),
        "tol": rules.NOT_NEGATIVE,
        "reg_covar": rules.between(0, 1e200),
        "max_iter": rules.integer(0),
        "n_init": rules.STARTS,
        "init_params": rules.one_of("kmeans", "k-means++", "random_from_data", "random"),
        "warm_start": rules.BOOLEAN,
        "verbose": rules.VERBOSE,
        "verbose_interval": rules.integer(1),
        "prior": rules.NONE
        | rules.one_of("default")
        | Rule("a GaussianPrior", lambda value: isinstance(value, GaussianPrior)),
    }

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        prior: str | GaussianPrior | None = None,
        half_life: Span | None = None,
        max_gap: Span | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _prior(self) -> GaussianPrior | None:
        return GaussianPrior() if isinstance(self.prior, str) else self.prior

    def _fixed_parameters(self) -> dict[str, Any]:
        prior = self._prior()
        return {
            "n_components": self.n_components,
            "covariance_type": self.covariance_type,
            "reg_covar": float(self.reg_covar),
            "prior": prior and prior._text(),
            **spans_of(self),
        }

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        start, objective = [as_doubles(getattr(self, name), name) for name in _STARTS], None
        if is_frame(self.means_init) or names_of(self.means_init):
            start[1] = as_points(self.means_init, "means_init", rows).astype(np.float64)
        if self.warm_start and rows is not None and self.__sklearn_is_fitted__():
            if is_reordered(names_of(rows), self._fitted().names()):
                raise ValueError("warm_start needs the features in the order of feature_names_in_")
            mixture = self._mixture()
            shape = (self.covariance_type, self.n_components, rows.shape[1])
            if shape != (mixture.covariance_type(), *mixture.means().shape):
                raise ValueError(
                    "warm_start needs the covariance_type, n_components and features of the model"
                )
            # With an objective to go on from, the core takes covariances in place of precisions.
            start = [mixture.weights(), mixture.means(), mixture.matrices("covariances")]
            objective = self.lower_bound_
        settings, prior = self._fixed_parameters(), self._prior()
        settings["prior"] = prior and prior._fields()
        return _core.gaussian_mixture(
            identity,
            **settings,
            seed=draw_seed(self.random_state),
            init_params=self.init_params,
            n_init=self.n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            start=start,
            objective=objective,
        )

    def _review_fit(self, model: _core.Model) -> None:
        objectives, has_converged, occupied = _core.Mixture(model).progress()
        if objectives and not has_converged:
            warn_of_fit(f"EM did not converge in max_iter={self.max_iter}; raise that, or tol")
        cause = "X has too few distinct points, or a component started far from all"
        self._warn_if_short(occupied, "n_components", cause)

    def _mixture(self) -> _core.Mixture:
        return _core.Mixture(self._fitted())

    @property
    def weights_(self) -> Column:
        """Each component's share of the mixture."""
        return self._mixture().weights()

    @property
    def means_(self) -> Column:
        return self._mixture().means()

    @property
    def covariances_(self) -> Column:
        """With k components and d features, of shape (k, d, d), (d, d), (k, d) or (k,) by type."""
        return self._mixture().matrices("covariances")

    @property
    def precisions_(self) -> Column:
        """The inverses of `covariances_`."""
        return self._mixture().matrices("precisions")

    @property
    def precisions_cholesky_(self) -> Column:
        """For each precision, the upper triangular U for which it is ``U @ U.T``."""
        return self._mixture().matrices("factors")

    @property
    def lower_bounds_(self) -> list[float]:
        """The mean log-likelihood, with the prior's share, before each iteration of batch EM.

        In a stream that began without `fit`, that EM is the last on the stream's first rows.
        """
        return self._mixture().progress()[0]

    @property
    def lower_bound_(self) -> float:
        """The last of `lower_bounds_`."""
        return (self.lower_bounds_ or [-math.inf])[-1]

    @property
    def n_iter_(self) -> int:
        return len(self.lower_bounds_)

    @property
    def converged_(self) -> bool:
        return self._mixture().progress()[1]

    def predict_proba(self, X: ArrayLike) -> Column:
        """For each row, the probability that it is from each component."""
        model = self._model or self._not_fitted()
        return _core.soft_labels(model, self._rows(X, model), self.n_jobs)

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The mean log density of the rows of `X`."""
        likelihood, weight = self._likelihood(X, sample_weight)
        return likelihood / weight

    def bic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The Bayesian information criterion on `X`. Lower is better."""
        likelihood, weight = self._likelihood(X, sample_weight)
        return self._n_parameters() * math.log(weight) - 2 * likelihood

    def aic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Akaike's information criterion on `X`. Lower is better."""
        return 2 * (self._n_parameters() - self._likelihood(X, sample_weight)[0])

    def _likelihood(self, X: ArrayLike, sample_weight: ArrayLike | None) -> tuple[float, float]:
        """The log-likelihood of some rows, and their weight."""
        scores = self.score_samples(X)
        weights = as_weights(1 if sample_weight is None else sample_weight, len(scores))
        if weights is None or not (0 < weights.sum() < np.inf and weights.min() >= 0):
            raise ValueError(
                "X needs rows, and sample_weight must be finite and not negative, nor all 0"
            )
        return float((scores * weights).sum()), float(weights.sum())

    def _n_parameters(self) -> int:
        mixture = self._mixture()
        count, width = mixture.means().shape
        matrix = width * (width + 1) // 2
        free = {"full": count * matrix, "tied": matrix, "diag": count * width, "spherical": count}
        return int(free[mixture.covariance_type()] + count * width + count - 1)

    def sample(self, n_samples: int = 1) -> tuple[Column, Labels]:
        """Rows drawn from the mixture with `random_state`, and their components, in order."""
        mixture = self._mixture()
        rules.integer(1).check("n_samples", n_samples)
        random = np.random.default_rng(draw_seed(self.random_state))
        means, covariances = mixture.means(), mixture.matrices("covariances")
        counts = random.multinomial(n_samples, mixture.weights() / mixture.weights().sum())
        labels = np.repeat(np.arange(len(means)), counts)
        rows = random.standard_normal((n_samples, means.shape[1]))
        if mixture.covariance_type() in ("diag", "spherical"):
            rows *= np.sqrt(covariances).reshape(len(means), -1)[labels]
        else:
            roots = np.linalg.cholesky(covariances)
            roots = np.broadcast_to(roots, (len(means), *roots.shape[-2:]))
            for block, root in zip(np.split(rows, counts.cumsum()[:-1]), roots, strict=True):
                block[:] = block @ root.T
        return rows + means[labels], labels
