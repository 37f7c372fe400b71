"""What every estimator does with a batch, its reads and its file. `_streaming` adds the rest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

import numpy as np

import shoal
from shoal import _core, _files, _streams
from shoal._arrays import SparseRows, as_integers, as_row, as_rows, as_weights, is_sparse
from shoal._chunks import Columns
from shoal._core import is_readable
from shoal._exceptions import not_fitted, warn_of_fit
from shoal._names import UNNAMED, names_of
from shoal._parameters import defaults_of
from shoal._progress import stages
from shoal._records import Cluster, ClusterEvent, ClusterOfPoints, ClusterWithExemplar, as_events
from shoal._sklearn import Routable

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from shoal._types import Column, Labels, Name, Names, Path, Row, Rows, Source


class Estimator(Routable):
    """The calls that all of shoal's estimators share.

    Any number of threads may use one estimator. A call that learns commits whole or not at all,
    and readers see the last call that did, without waiting for the next.
    """

    n_jobs: int | None
    # All that has been learned. The attribute appears with the first row, or `advance`.
    _model: _core.Model | None = None
    _takes_sparse: ClassVar[bool] = False

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        """An empty model for the parameters, which are valid, that is about to learn `rows`."""
        raise NotImplementedError

    def _fixed_parameters(self) -> dict[str, object]:
        """The parameters that cannot change during a stream, in a form that compares as text."""
        return {}

    def _rows(self, X: Any, model: _core.Model | None) -> Any:
        """`X` as the core takes it, with its features in the order that the model knows."""
        if is_readable(X, 2):
            return X
        if self._takes_sparse and is_sparse(X) and X.ndim == 2:
            return SparseRows(X)
        return as_rows(X, known=_names_in(model))

    def _row(self, x: Any, model: _core.Model | None) -> Any:
        if is_readable(x, 1):
            return x
        # A row of a matrix in Fortran order, as a frame gives.
        if type(x) is np.ndarray and is_readable(row := x.copy(), 1):
            return row
        if self._takes_sparse and is_sparse(x):
            if len(sparse := SparseRows(x)) != 1:
                raise ValueError(f"x must be one row, but has shape {x.shape}")
            return sparse
        return as_row(x, _names_in(model))

    # Learning

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Forget everything, and learn from the rows of `X`."""
        self._fit(X, sample_weight)
        return self

    def fit_predict(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Labels:
        """`fit`, and return the labels of the rows."""
        return self._fit(X, sample_weight).labels()

    def _fit(self, X: ArrayLike, sample_weight: ArrayLike | None) -> _core.Model:
        self._check_parameters()
        rows = self._rows(X, None)
        if len(rows) == 0:
            raise ValueError("X has no rows (n_samples=0), but fit needs some")
        weights = as_weights(sample_weight, len(rows))
        model = self._new_model(self._identity(), rows)
        with stages(type(self).__name__, getattr(self, "verbose", 0)) as on_progress:
            model.fit(rows, weights, self.n_jobs, on_progress)
        model.adopt_names(names_of(rows))
        self._model = model
        self._review_fit(model)
        return model

    def _review_fit(self, model: _core.Model) -> None:
        """Warn if a fit ended with less than was asked for."""

    def _warn_if_short(self, found: int, name: str, cause: str = "") -> None:
        if found < (asked := getattr(self, name)):
            cause = cause or f"X probably has only {found} distinct points"
            warn_of_fit(f"found {found} distinct clusters for {name}={asked}; {cause}")

    def _identity(self) -> _core.Identity:
        return {"name": type(self).__name__, "fixed": self._fixed_text()}

    def _fixed_text(self) -> dict[str, str]:
        return {name: str(value) for name, value in self._fixed_parameters().items()}

    # Reading

    def predict(self, X: ArrayLike) -> Labels:
        """The label of each row. The model does not change."""
        model = self._model or self._not_fitted()
        return model.predict(self._rows(X, model), self.n_jobs)

    def score_samples(self, X: ArrayLike) -> Column:
        """How typical each row is. Lower is more anomalous."""
        model = self._model or self._not_fitted()
        return model.score(self._rows(X, model), self.n_jobs)

    def predict_one(self, x: Row) -> int:
        """The label of one row: 1-d, or a mapping from the names of its features."""
        model = self._model or self._not_fitted()
        return model.predict_one(self._row(x, model))

    def score_one(self, x: Row) -> float:
        """How typical one row is."""
        model = self._model or self._not_fitted()
        return model.score_one(self._row(x, model))

    def resolve(self, labels: ArrayLike) -> Labels:
        """Labels stored earlier, as they are now: followed through merges, and -1 once dead."""
        model, stored = self._fitted(), as_integers(labels, "labels")
        return model.resolve(stored.ravel()).reshape(stored.shape)

    @property
    def labels_(self) -> Labels:
        """The labels of the rows of the last call that learned."""
        return self._fitted().labels()

    @property
    def clusters_(self) -> Sequence[Cluster | ClusterOfPoints | ClusterWithExemplar]:
        """Each cluster's label, weight, centre and spread."""
        return [
            Cluster(*fields[:4]) if fields[4] is None else ClusterOfPoints(*fields[:4], *fields[4])
            for fields in self._fitted().clusters()
        ]

    @property
    def events_(self) -> list[ClusterEvent]:
        """What happened to clusters in the last call that changed the model, in order."""
        return as_events(self._fitted().events())

    @property
    def n_features_in_(self) -> int:
        return self._fitted().width()

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The names of the features, if they came from a frame or a mapping and are text."""
        names = self._fitted().names()
        if not names or not all(isinstance(name, str) for name in names):
            raise AttributeError("the model learned no rows whose features are named by text")
        return np.array(names, dtype=object)

    @property
    def n_seen_(self) -> int:
        """The number of rows learned, whatever their weight."""
        return self._fitted().seen()

    def _fitted(self) -> _core.Model:
        model = self._model
        return model if model is not None and model.is_fitted() else self._not_fitted()

    def _not_fitted(self) -> NoReturn:
        raise not_fitted(type(self).__name__)

    def predict_stream(
        self,
        source: Source,
        *,
        chunk_size: int | None = None,
        progress: bool = False,
        columns: Sequence[Name] | None = None,
        time_column: Name | None = None,
        weight_column: Name | None = None,
        id_column: Name | None = None,
    ) -> Iterator[Labels]:
        """Yield the labels of each chunk of a source, as for `stream`, without learning."""
        self._fitted()
        picked = Columns(columns, weight_column, time_column, id_column)
        return _streams.run(lambda it: self.predict(it.X), source, chunk_size, picked, progress)

    # Saving

    def save(self, path: Path) -> None:
        """Write the model to a file, atomically. `shoal.load` reads it."""
        cls = self._saved_class()
        parameters = {name: getattr(self, name) for name in defaults_of(cls)}
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        _files.write(path, _files.Saved(cls.__name__, parameters, output, self._model))

    def _saved_class(self) -> type[Estimator]:
        return next(cls for cls in type(self).__mro__ if cls is _estimator_named(cls.__name__))

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in dict(vars(self)).items() if name != "_checked"}
        if model := state.pop("_model", None):
            state["_model"] = (_core.encode("", model), model.names())
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_model" in state:
            data, names = state["_model"]
            state = state | {"_model": (model := _core.decode(data)[1])}
            if model is not None:
                model.adopt_names(names)
        vars(self).update(state)

    # scikit-learn

    def __sklearn_is_fitted__(self) -> bool:
        model = self._model
        return model is not None and model.is_fitted()


def _names_in(model: _core.Model | None) -> Names | None:
    if model is None:
        return None
    return model.names() or (UNNAMED if model.is_fitted() else None)


def _estimator_named(name: str) -> type[Estimator] | None:
    """A file may name only the estimators that shoal exports."""
    cls = getattr(shoal, name) if name in shoal.__all__ else None
    return cls if isinstance(cls, type) and Estimator in cls.__mro__[1:] else None


def load(path: Path) -> Any:
    """Read a model that `save` wrote. It goes on exactly as the saved one would have.

    Raises `ValueError` for a file that is damaged, not a model, or from a newer shoal.
    """
    name, parameters, output, model = _files.read(path)
    cls = _estimator_named(name)
    if cls is None or parameters.keys() - defaults_of(cls).keys():
        raise ValueError(f"the model file holds a {name!r} that needs a newer shoal")
    estimator: Any = cls(**parameters)
    if output is not None and hasattr(estimator, "set_output"):
        estimator.set_output(transform=output)
    if model is not None:
        estimator._model = model
    return estimator
