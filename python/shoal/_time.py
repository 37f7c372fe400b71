"""Moments and lengths of time, as a number and whether it counts seconds of real time."""

from __future__ import annotations

from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal._arrays import as_column, as_floats, refuse_masked

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from shoal._types import Column, Moment, Span


_EPOCH = np.datetime64(0, "s")
_SECOND = np.timedelta64(1, "s")


def as_span(span: Span | None) -> tuple[float, bool] | None:
    if span is None:
        return None
    if isinstance(span, timedelta):
        # A file keeps these three, and not the nanoseconds that pandas adds.
        return timedelta(span.days, span.seconds, span.microseconds).total_seconds(), True
    if isinstance(span, np.timedelta64):
        return float(span / _SECOND), True
    return float(span), False


def as_moment(moment: Moment, name: str) -> tuple[float, bool]:
    if isinstance(moment, (float, int)):
        return moment, False
    if isinstance(moment, datetime):
        return _seconds(moment), True
    value, is_date = _as_times(np.asarray(moment), name)
    if value.ndim:
        raise ValueError(f"{name} must be one moment, but has shape {value.shape}")
    return float(value), is_date


def as_timestamps(timestamps: ArrayLike | None, count: int) -> tuple[Column, bool] | None:
    if timestamps is None:
        return None
    values, are_dates = _as_times(as_array(timestamps, "timestamps"), "timestamps")
    return as_column(values, count, "timestamps"), are_dates


def as_array(values: Any, name: str) -> NDArray[Any]:
    """As `asarray`, which would make an object of each pandas time that has a zone."""
    refuse_masked(values, name)
    is_zoned = getattr(getattr(values, "dtype", None), "tz", None) is not None
    return np.asarray(values, f"datetime64[{values.dtype.unit}]" if is_zoned else None)


def to_moment(value: float, is_date: bool) -> float | np.datetime64:
    return np.datetime64(round(value * 1e6), "us") if is_date else value


def _as_times(times: NDArray[Any], name: str) -> tuple[NDArray[Any], bool]:
    if times.dtype.kind == "M":
        return np.asarray((times - _EPOCH) / _SECOND), True
    if times.dtype.kind == "O" and any(isinstance(time, datetime) for time in times.flat):
        return np.reshape([_seconds(time) for time in times.flat], times.shape), True
    if times.dtype.kind == "O" and any(isinstance(time, date) for time in times.flat):
        return _as_times(times.astype("datetime64[D]"), name)
    return as_floats(times, name), False


def _seconds(moment: object) -> float:
    """NaN for a missing moment. One without a zone is in UTC, as a datetime64 is."""
    if not isinstance(moment, datetime) or moment != moment:
        return float("nan")
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
