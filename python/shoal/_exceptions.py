"""Exceptions that are also scikit-learn's, once the program has loaded that."""

import functools
import sys
import warnings
from typing import Any, TypeVar, cast

_Class = TypeVar("_Class", bound=type[Exception])


class NotFittedError(ValueError, AttributeError):
    """A model was read before it had learned any row."""


class ConvergenceWarning(UserWarning):
    """A fit ended with less than it was asked for."""


def not_fitted(estimator: str) -> NotFittedError:
    return compatible(NotFittedError)(
        f"this {estimator} is not fitted: it has learned no rows yet; call fit or partial_fit first"
    )


def warn_of_fit(message: str) -> None:
    """Warn the nearest caller outside shoal."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("shoal."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, compatible(ConvergenceWarning), stacklevel=level)


def compatible(ours: _Class) -> _Class:
    """`ours`, or a subclass that code written for scikit-learn catches too."""
    theirs = getattr(sys.modules.get("sklearn.exceptions"), ours.__name__, None)
    base: type = ours
    return ours if theirs is None else cast(_Class, _subclass_of_both(base, theirs))


@functools.cache
def _subclass_of_both(ours: type[Exception], theirs: type[Exception]) -> type:
    members = {
        "__module__": ours.__module__,
        # Pickle cannot find a class made at run time by its name.
        "__reduce__": lambda error: (_rebuild, (ours, error.args)),
    }
    return type(ours.__name__, (ours, theirs), members)


def _rebuild(ours: type[Exception], arguments: tuple[Any, ...]) -> Exception:
    return compatible(ours)(*arguments)
