"""What an estimator that learns chunk by chunk adds."""

from __future__ import annotations

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from shoal import _core, _streams
from shoal._arrays import as_row, as_rows, as_weights
from shoal._chunks import CHUNK_SIZE, Chunk, read
from shoal._estimator import Estimator
from shoal._records import Step, as_events
from shoal._rules import NONE, NOT_NEGATIVE, SPAN
from shoal._time import as_moment, as_span, as_timestamps

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from shoal._types import Ids, Moment, Rows, Source, Span

_Result = TypeVar("_Result")

FADING = {"half_life": NONE | SPAN, "max_gap": NONE | SPAN}


def spans_of(estimator: Estimator) -> dict[str, Any]:
    """The parameters of fading, as the core takes them."""
    return {name: as_span(getattr(estimator, name)) for name in FADING}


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

    def learn_one(
        self, x: ArrayLike, *, weight: float = 1.0, timestamp: Moment | None = None
    ) -> int:
        """Learn one 1-d row, and return its label."""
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
            self._update(None, _core.Model.merge, theirs, self.n_jobs)
        return self

    def _learn(
        self,
        call: Callable[..., _Result],
        X: ArrayLike,
        sample_weight: ArrayLike | None,
        timestamps: ArrayLike | None,
        ids: ArrayLike | None,
    ) -> _Result:
        rows = as_rows(X)
        weights, times = as_weights(sample_weight, len(rows)), as_timestamps(timestamps, len(rows))
        model, ids = self._model, None if ids is None else self._as_ids(ids, len(rows))
        if model is not None and model is self._checked:
            return call(model, rows, weights, times, ids, self.n_jobs)
        return self._update(rows, call, rows, weights, times, ids, self.n_jobs)

    def _learn_one(
        self, x: ArrayLike, weight: float, timestamp: Moment | None, id: int | None
    ) -> int:
        row, model = as_row(x), self._model
        moment = None if timestamp is None else as_moment(timestamp, "timestamp")
        if model is not None and model is self._checked:
            return model.learn_one(row, weight, moment, id, self.n_jobs)
        learn = _core.Model.learn_one
        return self._update(row[np.newaxis], learn, row, weight, moment, id, self.n_jobs)

    def _update(
        self, rows: Rows | None, change: Callable[..., _Result], *arguments: object
    ) -> _Result:
        """Check the parameters and change the model, making it if there is none."""
        self._check_parameters()
        if (model := self._model) is None:
            new = self._new_model(self._identity(), rows)
            result = change(new, *arguments)
            is_blank = not new.seen() and change is not _core.Model.advance
            # If another thread made one meanwhile, that one must get the change.
            if is_blank or vars(self).setdefault("_model", new) is new:
                return result
            return self._update(rows, change, *arguments)
        if name := self._differing(model.fixed_parameters()):
            raise ValueError(
                f"{name} cannot change during a stream; restore it, or start again with fit"
            )
        vars(self)["_checked"] = model
        return change(model, *arguments)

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
    ) -> Iterator[Step]:
        """Learn a source lazily, yielding a `Step` for each chunk.

        A source is an array, a memory map, or an iterable of chunks or rows. With `scores`, each
        step has the rows' scores from before they were learned: NaN while the model is empty.
        """
        chunks = read(source, chunk_size)
        return _streams.run(lambda chunk: self._step(chunk, scores), chunks, progress)

    def astream(
        self,
        source: AsyncIterable[ArrayLike | Chunk] | Source,
        *,
        chunk_size: int | None = None,
        scores: bool = False,
        progress: bool = False,
        max_wait: Span | None = None,
    ) -> AsyncIterator[Step]:
        """`stream` for an async source. Learning runs in a thread, off the event loop.

        A partial chunk is learned once its first row has waited `max_wait` seconds.
        """
        CHUNK_SIZE.check("chunk_size", chunk_size)
        (NONE | SPAN | NOT_NEGATIVE).check("max_wait", max_wait)
        seconds = span[0] if (span := as_span(max_wait)) else None
        return _streams.run_async(
            lambda chunk: self._step(chunk, scores), source, chunk_size, seconds, progress
        )

    def fit_stream(
        self, source: Source, *, chunk_size: int | None = None, progress: bool = False
    ) -> Self:
        """Learn a whole source, on top of what the model already knows."""
        chunks = read(source, chunk_size)
        for _ in _streams.run(lambda c: self._learn(_core.Model.learn, *c), chunks, progress):
            pass
        return self

    def _step(self, chunk: Chunk, wants_scores: bool) -> Step:
        scores = None
        if wants_scores:
            is_fitted = self.__sklearn_is_fitted__()
            scores = (
                self.score_samples(chunk.X) if is_fitted else np.full(np.shape(chunk.X)[0], np.nan)
            )
        labels, events, n_seen = self._learn(_core.Model.step, *chunk)
        return Step(labels, as_events(events), n_seen, scores)
