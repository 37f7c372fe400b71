"""What estimators share that stream into a given number of clusters."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from shoal import _rules as rules
from shoal._arrays import SparseRows, as_points
from shoal._rules import Rule
from shoal._streaming import FADING, StreamingEstimator

if TYPE_CHECKING:
    from shoal._types import Init, Rows, Seed, Span

INIT = rules.one_of("k-means++", "random", "random-partition") | rules.ARRAY | rules.CALLABLE


class FixedCountEstimator(StreamingEstimator):
    half_life: Span | None
    max_gap: Span | None
    random_state: Seed

    _rules: ClassVar[Mapping[str, Rule]] = {
        **FADING,
        "random_state": rules.SEED,
        "n_jobs": rules.JOBS,
    }


def as_starts(
    init: Init, rows: Rows | SparseRows | None, count: int, n_init: int, seed: int
) -> str | list[Rows]:
    """The name of a seeding, or the centres of each start."""
    if isinstance(init, str):
        return init
    if not callable(init):
        return [as_points(init, "init", rows)]
    if rows is None or len(rows) < count:
        return "k-means++"
    random_state = np.random.RandomState(seed % 2**32)
    if isinstance(rows, SparseRows):
        view = rows.matrix
    else:
        view = rows.view(np.ndarray)
        view.flags.writeable = False
    return [
        as_points(init(view, count, random_state=random_state), "init", rows) for _ in range(n_init)
    ]
