"""The k-means family."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from shoal import _core
from shoal import _rules as rules
from shoal._centers import CentersEstimator
from shoal._fixed_count import INIT, FixedCountEstimator, as_starts
from shoal._rules import Rule, draw_seed
from shoal._streaming import spans_of

if TYPE_CHECKING:
    from shoal._types import Init, Rows, Seed, Span


class _KMeansFamily(FixedCountEstimator, CentersEstimator):
    n_clusters: int
    metric: str

    _takes_sparse = True
    _rules: ClassVar[Mapping[str, Rule]] = {
        **FixedCountEstimator._rules,
        "n_clusters": rules.COUNT,
        "metric": rules.one_of("euclidean", "l2", "cosine"),
    }

    def _fixed_parameters(self) -> dict[str, object]:
        return self._shared_settings()

    def _shared_settings(self) -> dict[str, Any]:
        metric = "euclidean" if self.metric == "l2" else self.metric
        return {"n_clusters": self.n_clusters, "metric": metric, **spans_of(self)}

    def _review_fit(self, model: _core.Model) -> None:
        if self.half_life is None:
            self._warn_if_short(_core.kmeans_progress(model)[3], "n_clusters")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def n_steps_(self) -> int:
        """The number of times that centres have been updated."""
        return _core.kmeans_progress(self._fitted())[2]


class _SeededKMeans(_KMeansFamily):
    init: Init
    n_init: int | str
    max_iter: int
    tol: float

    # What n_init="auto" means for a start that is random and not greedy.
    _random_starts: ClassVar[int]

    _rules: ClassVar[Mapping[str, Rule]] = {
        **_KMeansFamily._rules,
        "init": INIT,
        "n_init": rules.one_of("auto") | rules.STARTS,
        "max_iter": rules.integer(1),
        "tol": rules.NOT_NEGATIVE,
        "verbose": rules.VERBOSE,
    }

    def _seeded_settings(self, rows: Rows | None) -> dict[str, Any]:
        seed, init = draw_seed(self.random_state), self.init
        is_greedy = isinstance(init, str) and init == "k-means++"
        automatic = 1 if is_greedy else self._random_starts
        n_init = automatic if isinstance(self.n_init, str) else self.n_init
        starts = as_starts(init, rows, self.n_clusters, n_init, seed)
        own = {"seed": seed, "init": starts, "n_init": n_init}
        return self._shared_settings() | own | {"max_iter": self.max_iter, "tol": self.tol}


class KMeans(_SeededKMeans):
    """k-means by exact Lloyd iterations. `partial_fit` continues in mini-batches.

    `score_samples` is minus the distance to the nearest centre. A row equally near two centres
    takes the lower label.

    Parameters
    ----------
    n_clusters : int
    init : {"k-means++", "random", "random-partition"}, array or callable
        From a named seeding, the fit also moves misplaced centres to where they lower the inertia.
        From an array of centres, or a callable ``init(X, n_clusters, random_state=)`` that returns
        one, it is Lloyd's algorithm alone, with scikit-learn's result.
    n_init : "auto" or int
        The number of starts, of which the best wins. "auto" is 1 for k-means++ and 10 otherwise.
        An array is always one start.
    max_iter : int
        The most iterations of one start.
    tol : float
        Stop when the centres' squared moves sum to this share of the features' mean variance.
    random_state : int, RandomState, Generator or None
    metric : {"euclidean", "cosine"}
        "cosine" is spherical k-means: centres have length 1, and the inertia sums 1 - cos.
    half_life : float, timedelta or None
        The age at which a streamed row counts half: in rows, or in the unit of `timestamps`.
    max_gap : float, timedelta or None
        How far ahead of the clock a timestamp may be. The default is 1,000 half-lives.
    n_jobs : int or None
        The most threads for a call. The default is `shoal.get_num_threads()`.
    verbose : int
        If not 0, `fit` shows a progress bar.
    copy_x, algorithm
        Accepted for scikit-learn's sake. They change nothing.

    Examples
    --------
    >>> model = KMeans(2, random_state=0).fit([[0.0], [1.0], [10.0], [11.0]])
    >>> sorted(model.cluster_centers_.ravel().tolist()), model.inertia_
    ([0.5, 10.5], 1.0)
    """

    _random_starts = 10
    _rules: ClassVar[Mapping[str, Rule]] = {
        **_SeededKMeans._rules,
        "copy_x": rules.BOOLEAN,
        "algorithm": rules.one_of("lloyd", "elkan", "auto"),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Init = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Seed = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
        half_life: Span | None = None,
        max_gap: Span | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        return _core.kmeans(identity, **self._seeded_settings(rows))


class MiniBatchKMeans(_SeededKMeans):
    """k-means with one update of the centres for each chunk, whatever the order of the rows.

    Each cluster keeps a small summary of its rows, from which misplaced centres are moved to where
    they are needed; `events_` reports those moves. `fit` learns random batches until they stop
    helping, and ends with one step over all rows. `score_samples` is minus the distance to the
    nearest centre.

    Parameters
    ----------
    n_clusters, init, random_state, metric, half_life, max_gap, n_jobs, verbose
        As in `KMeans`. In a stream, a seeding or a callable needs `n_clusters` rows in the first
        chunk. Otherwise the first distinct rows become the centres.
    n_init : "auto" or int
        The number of seedings, of which the best is used. "auto" is 1 for k-means++, else 3.
    init_size : int or None
        The number of rows that seeding samples. The default is three times the larger of
        `batch_size` and `n_clusters`.
    batch_size : int
        The rows in each batch of `fit`.
    max_iter : int
        The most passes over the data that the batches of `fit` add up to.
    max_no_improvement : int or None
        End `fit` after this many batches without a new low of their smoothed inertia.
    tol : float
        If positive, also end `fit` when a batch moves the centres this little, as in `KMeans`.
    reassignment_ratio : float
        0 turns the moving of centres off. Any positive value turns it on.
    compute_labels
        Accepted for scikit-learn's sake. It changes nothing.

    Examples
    --------
    >>> model = MiniBatchKMeans(2, random_state=0)
    >>> for chunk in [[0.0], [1.0]], [[10.0], [11.0]]:
    ...     model = model.partial_fit(chunk)
    >>> sorted(model.cluster_centers_.ravel().tolist())
    [0.5, 10.5]
    """

    batch_size: int
    max_no_improvement: int | None
    init_size: int | None
    reassignment_ratio: float

    _random_starts = 3
    _rules: ClassVar[Mapping[str, Rule]] = {
        **_SeededKMeans._rules,
        "batch_size": rules.integer(1),
        "compute_labels": rules.BOOLEAN,
        "max_no_improvement": rules.NONE | rules.integer(0),
        "init_size": rules.NONE | rules.integer(1),
        "reassignment_ratio": rules.NOT_NEGATIVE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Init = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Seed = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        metric: str = "euclidean",
        half_life: Span | None = None,
        max_gap: Span | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _fixed_parameters(self) -> dict[str, object]:
        return super()._fixed_parameters() | {"reassignment_ratio": self.reassignment_ratio > 0}

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        init_size = self.init_size or 3 * max(self.batch_size, self.n_clusters)
        if init_size < self.n_clusters:
            init_size = 3 * self.n_clusters
        return _core.kmeans(
            identity,
            **self._seeded_settings(rows),
            relocates=bool(self.reassignment_ratio > 0),
            batches=(self.batch_size, init_size, self.max_no_improvement),
        )


class OnlineKMeans(_KMeansFamily):
    """k-means with an update for each row. The result does not depend on how rows are chunked.

    The first distinct rows become the centres. Misplaced ones are moved as in `MiniBatchKMeans`.
    `fit` is one pass over the rows in order. `score_samples` is minus the distance to the nearest
    centre.

    Parameters
    ----------
    n_clusters, half_life, metric, max_gap, n_jobs
        As in `KMeans`.
    random_state : int, RandomState, Generator or None
        Changes nothing, as the method draws no random numbers.

    Examples
    --------
    >>> model = OnlineKMeans(2)
    >>> [model.learn_one([x]) for x in (0.0, 10.0, 1.0, 11.0)]
    [0, 1, 0, 1]
    >>> model.predict_one([9.0]), model.score_one([9.0])
    (1, -1.5)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        half_life: Span | None = None,
        metric: str = "euclidean",
        random_state: Seed = None,
        max_gap: Span | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        return _core.kmeans(identity, **self._shared_settings(), seed=0)
