"""Progress bars."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from shoal._extras import require


def bar(**options: object) -> Any:
    return require("tqdm.auto", "progress").tqdm(**options)


@contextlib.contextmanager
def stages(name: str, verbose: int) -> Iterator[Callable[[str, int, int | None], None] | None]:
    """What the core calls, about 20 times a second, with the stage of a fit and its count."""
    if not verbose:
        yield None
        return

    def show(stage: str, done: int, total: int | None) -> None:
        if (shown.unit, shown.total) != (f" {stage}", total) or done < shown.n:
            shown.unit, shown.total = f" {stage}", total
            shown.reset()
        shown.update(done - shown.n)

    with bar(desc=name, unit=" ", miniters=0) as shown:
        yield show
