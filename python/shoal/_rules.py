"""Declarative rules for parameters."""

from __future__ import annotations

import os
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shoal._time import as_span

if TYPE_CHECKING:
    from shoal._types import Ids, Seed


_LARGEST_INTEGER = 2**62


class Rule(NamedTuple):
    description: str
    allows: Callable[[Any], bool]

    def __or__(self, other: Rule) -> Rule:
        return Rule(
            f"{self.description}, or {other.description}",
            lambda value: self.allows(value) or other.allows(value),
        )

    def check(self, name: str, value: object) -> None:
        if not self.allows(value):
            raise ValueError(f"{name} must be {self.description}; got {value!r}")


def integer(least: int, most: int = _LARGEST_INTEGER) -> Rule:
    limit = "" if most == _LARGEST_INTEGER else f" and at most {most}"
    return Rule(
        f"an integer of at least {least}{limit}",
        lambda value: _is_integer(value) and least <= value <= most,
    )


def number(least: float) -> Rule:
    return Rule(f"a number of at least {least}", lambda value: _is_number(value) and value >= least)


def between(least: float, most: float) -> Rule:
    return Rule(
        f"a number from {least} to {most}",
        lambda value: _is_number(value) and least <= value <= most,
    )


def above(least: float) -> Rule:
    return Rule(
        f"a finite number above {least}", lambda value: _is_number(value) and least < value < np.inf
    )


def one_of(*options: str) -> Rule:
    return Rule(
        " or ".join(map(repr, options)), lambda value: isinstance(value, str) and value in options
    )


def _is_integer(value: object) -> bool:
    return isinstance(value, (int, np.integer)) and not isinstance(value, (bool, np.timedelta64))


def _is_number(value: Any) -> bool:
    return isinstance(value, (float, np.floating)) or (
        _is_integer(value) and -1e308 < value < 1e308
    )


def _is_array(value: object) -> bool:
    # NumPy's scalars and strings have `__array__` too.
    is_like = hasattr(value, "__array__") and not isinstance(value, np.generic)
    return is_like or isinstance(value, (list, tuple))


def _is_span(value: Any) -> bool:
    if isinstance(value, np.timedelta64):
        # Years and months have no fixed length.
        if np.datetime_data(value.dtype)[0] in ("Y", "M", "generic"):
            return False
    elif not (_is_number(value) or isinstance(value, timedelta)):
        return False
    span = as_span(value)
    return span is not None and span[0] > 0


NONE = Rule("None", lambda value: value is None)
BOOLEAN = Rule("True or False", lambda value: isinstance(value, (bool, np.bool_)))
CALLABLE = Rule("a callable", callable)
ARRAY = Rule("an array", _is_array)
NOT_NEGATIVE = Rule(
    "a finite number of at least 0", lambda value: _is_number(value) and 0 <= value < np.inf
)
POSITIVE = Rule("a positive number", lambda value: _is_number(value) and value > 0)
SPAN = Rule("a positive number or timedelta", _is_span)
# Of clusters or subclusters.
COUNT = integer(1, 2**31 - 1)
STARTS = integer(1, 10_000)
VERBOSE = integer(0) | BOOLEAN
JOBS = NONE | Rule(
    "an integer other than 0",
    lambda value: _is_integer(value) and 0 < abs(value) <= _LARGEST_INTEGER,
)
# scikit-learn's cache of trees.
MEMORY = NONE | Rule(
    "a path or a joblib.Memory",
    lambda value: isinstance(value, (str, os.PathLike)) or callable(getattr(value, "cache", None)),
)
SEED = (
    NONE
    | integer(0, 2**64 - 1)
    | Rule(
        "a NumPy RandomState or Generator",
        lambda value: isinstance(value, (np.random.RandomState, np.random.Generator)),
    )
)


def draw_seed(random_state: Seed) -> int:
    """None draws from NumPy's global generator, as in scikit-learn."""
    if isinstance(random_state, (int, np.integer)):
        return int(random_state)
    return int((random_state or np.random).random() * 2**53)


def draw_rows(random_state: Seed, count: int, size: int) -> Ids:
    """The positions that scikit-learn picks among `count` rows, for a sample of this size."""
    SEED.check("random_state", random_state)
    if isinstance(random_state, (int, np.integer)):
        random_state = np.random.RandomState(int(random_state) % 2**32)
    return (random_state or np.random).permutation(count)[:size]
