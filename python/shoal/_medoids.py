"""k-medoids, and its two forms for many rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from shoal import _core
from shoal import _rules as rules
from shoal._arrays import as_integers
from shoal._metrics import METRIC_OR_MATRIX, POWER, as_metric
from shoal._prototypes import PrototypeEstimator
from shoal._rules import Rule, draw_seed
from shoal._summarised import SUBCLUSTERS

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from shoal._types import Ids, Rows, Seed, Span


class _MedoidFamily(PrototypeEstimator):
    metric: str
    p: float | None

    _rules: ClassVar[Mapping[str, Rule]] = {
        **PrototypeEstimator._rules,
        "metric": METRIC_OR_MATRIX,
        "p": POWER,
    }

    def _medoids(
        self, identity: _core.Identity, method: str, size: int, init: str | list[int]
    ) -> _core.Model:
        return _core.medoids(
            identity,
            self._summary(),
            as_metric(self.metric, self.p),
            n_clusters=self.n_clusters,
            method=method,
            size=size,
            init=init,
            n_init=self.n_init,
            max_iter=self.max_iter,
            seed=draw_seed(self.random_state),
        )

    @property
    def medoid_indices_(self) -> Ids:
        """The position of each medoid among all rows learned, in label order."""
        return self._prototypes().positions()


class KMedoids(_MedoidFamily):
    """The rows to which all others have the least sum of distances, in any metric.

    `predict` gives the nearest medoid, the lowest of equals, and `score_samples` is minus the
    distance to it. A cluster's spread is the mean of those distances. Time is quadratic in the
    rows. No matrix is needed, though up to 1 GB of distances are kept if they are dear.

    Parameters
    ----------
    n_clusters : int
    metric : str
        As in `DBSCAN`, but a "precomputed" matrix is dense and symmetric.
    method : {"fasterpam", "pam"}
        Whether to make each swap that helps, or only ever the best of all.
    init : {"auto", "k-medoids++", "build", "random"} or array of row indices
        "auto" is "build" for "pam", and otherwise "k-medoids++". Indices count only in `fit`.
    n_init : int
        The number of runs, of which the best wins.
    max_iter : int
        The most passes over all candidates. "pam" makes one swap in each.
    p : float or None
        The power of "minkowski".
    random_state, n_jobs, verbose
        As in `KMeans`.
    max_subclusters, half_life, max_gap
        For `partial_fit`, as in `HDBSCAN`.

    Examples
    --------
    >>> model = KMedoids(2, method="pam").fit([[0.0], [1.0], [2.0], [10.0], [11.0], [15.0]])
    >>> sorted(model.medoid_indices_.tolist()), model.inertia_
    ([1, 4], 7.0)
    """

    method: str
    init: str | ArrayLike

    _rules: ClassVar[Mapping[str, Rule]] = {
        **_MedoidFamily._rules,
        "method": rules.one_of("fasterpam", "pam"),
        "init": rules.one_of("auto", "k-medoids++", "build", "random") | rules.ARRAY,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        method: str = "fasterpam",
        init: str | ArrayLike = "auto",
        n_init: int = 1,
        max_iter: int = 300,
        p: float | None = None,
        random_state: Seed = None,
        max_subclusters: int = SUBCLUSTERS,
        half_life: Span | None = None,
        max_gap: Span | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        if isinstance(self.init, str):
            is_build = (self.init, self.method) == ("auto", "pam")
            return self._medoids(identity, self.method, 0, "build" if is_build else self.init)
        if (indices := as_integers(self.init, "init")).ndim != 1:
            raise ValueError(f"init must list row indices, but has shape {indices.shape}")
        return self._medoids(identity, self.method, 0, indices.tolist())


class CLARA(_MedoidFamily):
    """`KMedoids` on one sample after another, each judged on all rows. Time and memory are linear.

    Parameters
    ----------
    n_clusters : int
    sample_size : int or None
        The rows that are drawn for each sample, by weight, beside the best medoids so far. The
        default is 2,000, or 40 for each cluster if that is more.
    n_init : int
        The number of samples.
    metric, max_iter, p, random_state, max_subclusters, half_life, max_gap, n_jobs, verbose
        As in `KMedoids`.

    Examples
    --------
    >>> rows = [[x % 3 + 10 * (x % 2)] for x in range(6000)]
    >>> sorted(CLARA(2, random_state=0).fit(rows).cluster_centers_.tolist())
    [[1.0], [11.0]]
    """

    sample_size: int | None

    _rules: ClassVar[Mapping[str, Rule]] = {
        **_MedoidFamily._rules,
        "sample_size": rules.NONE | rules.integer(1),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        sample_size: int | None = None,
        n_init: int = 5,
        max_iter: int = 300,
        p: float | None = None,
        random_state: Seed = None,
        max_subclusters: int = SUBCLUSTERS,
        half_life: Span | None = None,
        max_gap: Span | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        size = self.sample_size or max(2000, 40 * self.n_clusters)
        return self._medoids(identity, "clara", size, "k-medoids++")


class CLARANS(_MedoidFamily):
    """`KMedoids` that tries random candidates on all rows, and gives up early. Memory is linear.

    Parameters
    ----------
    n_clusters : int
    max_neighbors : int
        A run ends once this many rows in succession could replace no medoid with gain. Each is
        tried against every medoid.
    n_init : int
        The number of runs, of which the best wins.
    metric, max_iter, p, random_state, max_subclusters, half_life, max_gap, n_jobs, verbose
        As in `KMedoids`.

    Examples
    --------
    >>> rows = [[x % 3 + 10 * (x % 2)] for x in range(6000)]
    >>> sorted(CLARANS(2, random_state=0).fit(rows).cluster_centers_.tolist())
    [[1.0], [11.0]]
    """

    max_neighbors: int

    _rules: ClassVar[Mapping[str, Rule]] = {
        **_MedoidFamily._rules,
        "max_neighbors": rules.integer(1),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        max_neighbors: int = 250,
        n_init: int = 2,
        max_iter: int = 300,
        p: float | None = None,
        random_state: Seed = None,
        max_subclusters: int = SUBCLUSTERS,
        half_life: Span | None = None,
        max_gap: Span | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        return self._medoids(identity, "clarans", self.max_neighbors, "k-medoids++")
