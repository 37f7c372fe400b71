"""BIRCH."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from shoal import _core
from shoal import _rules as rules
from shoal._neighbors import pairwise_distances
from shoal._rules import Rule
from shoal._summarised import SummarisedEstimator
from shoal._transformer import TransformingEstimator

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from shoal._chunks import Chunk
    from shoal._records import Step
    from shoal._types import Column, Labels, Rows, Span


class Birch(SummarisedEstimator, TransformingEstimator):
    """Rows as subclusters of a given radius, in one pass, and Ward's linkage of those.

    `predict` gives the label of the nearest subcluster, and `score_samples` is minus the distance
    to it. Unlike scikit-learn's, the linkage counts the weight of each subcluster, and
    `partial_fit` renews the subclusters and clusters that reads see only now and then: call
    `refresh`, or `partial_fit()`, to have them at once. That also applies a new `n_clusters`.

    Parameters
    ----------
    threshold : float
        A subcluster takes a row if the root mean square distance of its rows stays within this.
    n_clusters : int, None or AgglomerativeClustering
        None makes each subcluster a cluster. An estimator lends its linkage and its cut.
    compute_labels : bool
        Whether to keep `labels_`, which can take longer than learning the rows does.
        Without, a stream renews its clusters far less often.
    max_subclusters : int
        Beyond this many, the nearest are merged, and the threshold grows to suit.
    half_life, max_gap, n_jobs
        As in `HDBSCAN`.
    branching_factor
        Accepted for scikit-learn's sake. It changes nothing.

    Examples
    --------
    >>> model = Birch(n_clusters=2).fit([[0.0], [0.5], [3.0], [10.0]])
    >>> model.subcluster_centers_.tolist(), model.labels_.tolist()
    ([[0.25], [3.0], [10.0]], [0, 0, 0, 1])
    """

    threshold: float
    n_clusters: Any
    compute_labels: bool

    _rules: ClassVar[Mapping[str, Rule]] = {
        "threshold": rules.above(0),
        "branching_factor": rules.integer(2),
        "n_clusters": rules.NONE
        | rules.COUNT
        | Rule(
            "an AgglomerativeClustering with Euclidean distances and no connectivity",
            lambda value: (
                type(value).__name__ == "AgglomerativeClustering"
                and value.metric in ("euclidean", "l2")
                and value.connectivity is None
            ),
        ),
        "compute_labels": rules.BOOLEAN,
        **SummarisedEstimator._rules,
    }

    def __init__(
        self,
        *,
        threshold: float = 0.5,
        branching_factor: int = 50,
        n_clusters: Any = 3,
        compute_labels: bool = True,
        max_subclusters: int = 20_000,
        half_life: Span | None = None,
        max_gap: Span | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _cut_and_linkage(self) -> tuple[float, str]:
        if self.n_clusters is None:
            return 0.0, "single"
        if isinstance(self.n_clusters, (int, np.integer)):
            return int(self.n_clusters), "ward"
        from shoal._hierarchy import AgglomerativeClustering

        names = ("n_clusters", "distance_threshold", "linkage")
        lender = AgglomerativeClustering(**{name: getattr(self.n_clusters, name) for name in names})
        lender._check_parameters()
        return lender._metric_and_cut()[1], str(lender.linkage)

    def _fixed_parameters(self) -> dict[str, object]:
        return super()._fixed_parameters() | {"n_clusters": self._cut_and_linkage()}

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        summary, metric = self._summary(bool(self.compute_labels)), ("euclidean", 2.0)
        cut, linkage = self._cut_and_linkage()
        return _core.agglomerative(identity, summary, metric, cut, linkage, None, self.threshold)

    def _review_fit(self, model: _core.Model) -> None:
        if isinstance(self.n_clusters, (int, np.integer)):
            cause = "there are no more subclusters, so lower the threshold"
            self._warn_if_short(_core.Dendrogram(model).counts()[0], "n_clusters", cause)

    def fit_predict(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Labels:
        """`fit`, and return the labels of the rows."""
        model = self._fit(X, sample_weight)
        return (
            model.labels()
            if self.compute_labels
            else model.predict(self._rows(X, model), self.n_jobs)
        )

    def partial_fit(
        self,
        X: ArrayLike | None = None,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        timestamps: ArrayLike | None = None,
    ) -> Self:
        """Learn one more chunk, of any size. Without one, `refresh`."""
        if X is None:
            return self.refresh()
        return super().partial_fit(X, y, sample_weight, timestamps=timestamps)

    def refresh(self) -> Self:
        """Cluster all that has been learned now, into as many clusters as are now asked for.

        A new number of clusters empties `labels_`, so label rows with `predict`.
        """
        self._check_parameters()
        old = self._model
        if old is not None and self._differing(old.fixed_parameters()) == "n_clusters":
            new = self._new_model(self._identity(), None)
            new.merge(old, self.n_jobs)
            new.adopt_names(old.names())
            self._model = new
        return super().refresh()

    def _step(self, chunk: Chunk, wants_scores: bool) -> Step:
        step = super()._step(chunk, wants_scores)
        if self.compute_labels or not self.__sklearn_is_fitted__():
            return step
        return step._replace(labels=self.predict(chunk.X))

    @property
    def labels_(self) -> Labels:
        """The labels of the rows of the last call that learned."""
        labels = super().labels_
        if not self.compute_labels:
            raise AttributeError("labels_ needs compute_labels=True")
        return labels

    @property
    def cluster_centers_(self) -> Column:
        """The mean of each cluster, in label order."""
        centers = [cluster.center for cluster in self.clusters_]
        return np.reshape(centers, (-1, self.n_features_in_))

    def _distances(self, model: _core.Model, rows: Rows) -> Rows:
        # This refuses another width in the words of every estimator.
        model.predict(rows[:1], self.n_jobs)
        centers = self.subcluster_centers_
        rows = rows.reshape(-1, centers.shape[1])
        distances = pairwise_distances(rows, centers, n_jobs=self.n_jobs)
        return distances.astype(rows.dtype, copy=False)
