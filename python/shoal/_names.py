"""The names of features, and how those of some rows are matched to those that a model knows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from shoal._types import Names


# Those of a model that learned arrays. It stands for their numbering, which can be vast.
UNNAMED = ()


class NamedRows(np.ndarray):
    """Rows that came with names. Some of the rows keep them, but no other array made from these."""

    names: Names | None = None

    def __getitem__(self, key: Any) -> Any:
        found = self.view(np.ndarray)[key]
        return found if isinstance(key, tuple) or self.ndim < 2 else named(found, self.names)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return named, (self.view(np.ndarray), self.names)


class Keys(tuple[Any, ...]):
    """The names of a mapping, whose order means nothing."""


def named(rows: NDArray[Any], names: Names | None) -> NDArray[Any]:
    if names is None or is_numbering(names):
        return rows
    view = rows.view(NamedRows)
    view.names = names
    return view


def names_of(rows: object) -> Names | None:
    return rows.names if isinstance(rows, NamedRows) else None


def as_names(labels: Iterable[Any]) -> Names:
    """Labels in a form that a model file can hold."""
    names = tuple(
        label if type(label) is str else int(label) if hasattr(label, "__index__") else str(label)
        for label in labels
    )
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise ValueError(f"X has more than one column named {repeated!r}")
    return names


def numbering(width: int) -> Names:
    """What the features of an array are called, as pandas would."""
    return tuple(range(width))


def is_numbering(names: Names) -> bool:
    return names[:1] == (0,) and names == numbering(len(names))


def match(names: Names, known: Names | None) -> tuple[Names, list[int] | None]:
    """The names of some features once they are in the `known` order, and their positions before.

    There are no positions if they stand as they are.
    """
    known = numbering(len(names)) if known == UNNAMED else known
    if known is None or names == known:
        return known or names, None
    positions = {name: at for at, name in enumerate(names)}
    missing = [name for name in known if name not in positions]
    if not missing and len(names) == len(known):
        return known, [positions[name] for name in known]
    if is_numbering(known) and isinstance(names, Keys):
        raise ValueError("a mapping needs a model that learned names, but this one learned without")
    if is_numbering(known) or (is_numbering(names) and len(missing) == len(known)):
        return names, None
    expected = set(known)
    faults = {"lacks": missing, "has the unknown": [it for it in names if it not in expected]}
    told = " and ".join(f"{fault} {_some(its)}" for fault, its in faults.items() if its)
    raise ValueError(f"X {told}; the model learned the features {_some(known)}")


def is_reordered(names: Names | None, known: Names | None) -> bool:
    return names is not None and match(names, known)[1] is not None


def _some(names: Sequence[object]) -> str:
    return ", ".join(map(repr, names[:8])) + (f" and {len(names) - 8} more" * (len(names) > 8))
