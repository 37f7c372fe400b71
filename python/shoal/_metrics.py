"""The names of metrics, with scikit-learn's aliases."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from shoal import _rules as rules

_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}
_NAMES = ("euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine", "geo")

METRIC = rules.one_of(*_NAMES, *_ALIASES)
METRIC_OR_MATRIX = METRIC | rules.one_of("precomputed")
POWER = rules.NONE | rules.number(1)
METRIC_PARAMS = rules.NONE | rules.Rule(
    "a dict with no key but 'p', a number of at least 1",
    lambda value: (
        isinstance(value, Mapping) and value.keys() <= {"p"} and POWER.allows(value.get("p"))
    ),
)


def as_metric(
    name: str, p: Any = None, metric_params: Mapping[str, float] | None = None
) -> tuple[str, float]:
    """The core's name of a metric, and Minkowski's power, which is 2 unless it matters."""
    name, p = _ALIASES.get(name, name), (metric_params or {}).get("p", p)
    return name, float(p) if name == "minkowski" and p is not None else 2.0


def checked_metric(name: str, p: object, rule: rules.Rule = METRIC) -> tuple[str, float]:
    rule.check("metric", name)
    POWER.check("p", p)
    return as_metric(name, p)
