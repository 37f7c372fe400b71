"""What an estimator that learns chunk by chunk adds."""

from __future__ import annotations

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from shoal import _core, _streams
from shoal._arrays import as_weights
from shoal._chunks import CHUNK_SIZE, Chunk, Columns
from shoal._estimator import Estimator
from shoal._names import is_reordered, named, names_of
from shoal._records import Step, as_events
from shoal._rules import NONE, NOT_NEGATIVE, SPAN
from shoal._time import as_moment, as_span, as_timestamps

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from shoal._types import Ids, Moment, Name, Row, Rows, Source, Span

_Result = TypeVar("_Result")

FADING = {"half_life": NONE | SPAN, "max_gap": NONE | SPAN}


def spans_of(estimator: Estimator) -> dict[str, Any]:
    """The parameters of fading, as the core takes them."""
    return {name: as_span(getattr(estimator, name)) for name in FADING}


def _is_named(model: _core.Model, rows: Rows) -> bool:
    """Whether the model has no names to learn from these rows."""
    return names_of(rows) is model.names() or names_of(rows) is None


class StreamingEstimator(Estimator):
    """An estimator with `partial_fit`, and the calls that build on it."""

    # The model that the parameters were last found to suit. Any assignment resets it.
    _checked: _core.Model | None = None

    def _as_ids(self, ids: ArrayLike, count: int) -> Ids | None:
        """Most estimators have no use for the ids of a `Chunk`."""
        return None

    def partial_fit(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        timestamps: ArrayLike | None = None,
    ) -> Self:
        """Learn one more chunk, of any size. `timestamps` are numbers or datetime64."""
        self._learn(_core.Model.learn, X, sample_weight, timestamps, None)
        return self

    def learn_one(self, x: Row, *, weight: float = 1.0, timestamp: Moment | None = None) -> int:
        """Learn one row, 1-d or a mapping from the names of its features. Return its label."""
        # Each further Python call would add a twentieth to the time of a plain row.
        model = self._checked
        if model is self._model and model is not None and timestamp is None:
            label = model.learn_plain(x, weight, self.n_jobs)
            if label is not None:
                return label
        return self._learn_one(x, weight, timestamp, None)

    def advance(self, now: Moment) -> Self:
        """Move the clock to `now` without data, so that what was learned fades or expires."""
        moment = as_moment(now, "now")
        self._update(None, _core.Model.advance, moment, self.n_jobs)
        return self

    def merge(self, other: Self) -> Self:
        """Absorb a model with equal parameters that learned other rows. Ours keep their labels."""
        if not isinstance(other, Estimator) or other._saved_class() is not self._saved_class():
            raise TypeError(f"{type(self).__name__} cannot merge a {type(other).__name__}")
        self._check_parameters()
        if (theirs := other._model) is None:
            other._check_parameters()
        if name := self._differing(theirs.fixed_parameters() if theirs else other._fixed_text()):
            raise ValueError(f"cannot merge models that differ in {name}")
        if theirs is not None:
            self._merge(theirs)
        return self

    def _merge(self, theirs: _core.Model) -> None:
        names, known = theirs.names(), self._model.names() if self._model else None
        if is_reordered(names, known):
            raise ValueError(
                f"cannot merge models whose features are in the orders {known} and {names}"
            )
        self._update(None, _core.Model.merge, theirs, self.n_jobs)
        if self._model is not None:
            self._model.adopt_names(names)

    def _learn(
        self,
        call: Callable[..., _Result],
        X: ArrayLike,
        sample_weight: ArrayLike | None,
        timestamps: ArrayLike | None,
        ids: ArrayLike | None,
    ) -> _Result:
        rows = self._rows(X, model := self._model)
        weights, times = as_weights(sample_weight, len(rows)), as_timestamps(timestamps, len(rows))
        ids = None if ids is None else self._as_ids(ids, len(rows))
        if model is not None and model is self._checked and (rows is X or _is_named(model, rows)):
            return call(model, rows, weights, times, ids, self.n_jobs)
        return self._update(rows, call, rows, weights, times, ids, self.n_jobs)

    def _learn_one(self, x: Row, weight: float, timestamp: Moment | None, id: int | None) -> int:
        row = self._row(x, model := self._model)
        moment = None if timestamp is None else as_moment(timestamp, "timestamp")
        if model is not None and model is self._checked and (row is x or _is_named(model, row)):
            return model.learn_one(row, weight, moment, id, self.n_jobs)
        learn = _core.Model.learn_one
        rows = named(row[np.newaxis], names_of(row)) if isinstance(row, np.ndarray) else row
        return self._update(rows, learn, row, weight, moment, id, self.n_jobs)

    def _update(
        self, rows: Rows | None, change: Callable[..., _Result], *arguments: object
    ) -> _Result:
        """Check the parameters and change the model, making it if there is none."""
        self._check_parameters()
        if (model := self._model) is None:
            new = self._new_model(self._identity(), rows)
            result = change(new, *arguments)
            new.adopt_names(names_of(rows))
            is_blank = not new.seen() and change is not _core.Model.advance
            # If another thread made one meanwhile, that one must get the change.
            if is_blank or vars(self).setdefault("_model", new) is new:
                return result
            return self._update(rows, change, *arguments)
        if name := self._differing(model.fixed_parameters()):
            raise ValueError(
                f"{name} cannot change during a stream; restore it, or start again with fit"
            )
        if is_reordered(names := names_of(rows), model.names()):
            raise ValueError(
                "another thread has just begun the model with its features in another order"
            )
        vars(self)["_checked"] = model
        result = change(model, *arguments)
        model.adopt_names(names)
        return result

    def _differing(self, fixed: dict[str, str]) -> str:
        ours = self._fixed_text()
        return ", ".join(name for name in ours if ours[name] != fixed.get(name))

    def __setattr__(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)
        vars(self).pop("_checked", None)

    # Sources

    def stream(
        self,
        source: Source,
        *,
        chunk_size: int | None = None,
        scores: bool = False,
        progress: bool = False,
        columns: Sequence[Name] | None = None,
        time_column: Name | None = None,
        weight_column: Name | None = None,
        id_column: Name | None = None,
    ) -> Iterator[Step]:
        """Learn a source lazily, yielding a `Step` for each chunk.

        A source is an array, a memory map, a data frame, or an iterable of those or of rows. With
        `scores`, each step has the rows' scores from before they were learned: NaN while the model
        is empty. In frames and mappings, the last three arguments name the timestamps, weights and
        ids, and `columns` the features, which are by default all the rest.
        """
        picked = Columns(columns, weight_column, time_column, id_column)
        return _streams.run(lambda it: self._step(it, scores), source, chunk_size, picked, progress)

    def astream(
        self,
        source: AsyncIterable[Any] | Source,
        *,
        chunk_size: int | None = None,
        scores: bool = False,
        progress: bool = False,
        max_wait: Span | None = None,
        columns: Sequence[Name] | None = None,
        time_column: Name | None = None,
        weight_column: Name | None = None,
        id_column: Name | None = None,
    ) -> AsyncIterator[Step]:
        """`stream` for an async source. Learning runs in a thread, off the event loop.

        A partial chunk is learned once its first row has waited `max_wait` seconds.
        """
        CHUNK_SIZE.check("chunk_size", chunk_size)
        (NONE | SPAN | NOT_NEGATIVE).check("max_wait", max_wait)
        seconds = span[0] if (span := as_span(max_wait)) else None
        picked = Columns(columns, weight_column, time_column, id_column)
        return _streams.run_async(
            lambda chunk: self._step(chunk, scores), source, chunk_size, picked, seconds, progress
        )

    def fit_stream(
        self,
        source: Source,
        *,
        chunk_size: int | None = None,
        progress: bool = False,
        columns: Sequence[Name] | None = None,
        time_column: Name | None = None,
        weight_column: Name | None = None,
        id_column: Name | None = None,
    ) -> Self:
        """Learn a whole source, on top of what the model already knows.

        An estimator that has `refresh` ends with that.
        """
        picked, learn = Columns(columns, weight_column, time_column, id_column), _core.Model.learn
        for _ in _streams.run(
            lambda it: self._learn(learn, *it), source, chunk_size, picked, progress
        ):
            pass
        self._end_stream()
        return self

    def _end_stream(self) -> None:
        """What is due once a whole source is learned."""

    def _step(self, chunk: Chunk, wants_scores: bool) -> Step:
        scores = None
        if wants_scores:
            is_fitted = self.__sklearn_is_fitted__()
            scores = (
                self.score_samples(chunk.X) if is_fitted else np.full(np.shape(chunk.X)[0], np.nan)
            )
        labels, events, n_seen = self._learn(_core.Model.step, *chunk)
        return Step(labels, as_events(events), n_seen, scores)
