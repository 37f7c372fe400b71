"""Driving a function over the chunks of a source, with or without an event loop."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator
from typing import Any, TypeVar

from shoal._chunks import Batcher, Chunk, Columns, began_at, height_of, read
from shoal._progress import bar

_Result = TypeVar("_Result")


def run(
    work: Callable[[Chunk], _Result],
    source: Any,
    size: int | None,
    columns: Columns,
    progress: bool,
) -> Iterator[_Result]:
    """A bad source or size is refused here, and not at the first step."""
    return _run(work, read(source, size, columns), progress and {"total": height_of(source)})


def _run(
    work: Callable[[Chunk], _Result], chunks: Iterator[Chunk], options: Any
) -> Iterator[_Result]:
    with _tracked(work, options) as tracked:
        for chunk in chunks:
            yield tracked(chunk)


def run_async(
    work: Callable[[Chunk], _Result],
    source: Any,
    size: int | None,
    columns: Columns,
    max_wait: float | None,
    progress: bool,
) -> AsyncIterator[_Result]:
    if isinstance(source, AsyncIterable):
        chunks = _batch_async(aiter(source), Batcher(size, columns), max_wait)
    else:
        chunks = _pull_in_thread(read(source, size, columns))
    return _run_async(work, chunks, progress and {"total": height_of(source)})


async def _run_async(
    work: Callable[[Chunk], _Result], chunks: Any, options: Any
) -> AsyncIterator[_Result]:
    import asyncio  # Slow to import, and already loaded wherever this runs.

    with _tracked(work, options) as tracked:
        async with contextlib.aclosing(chunks):
            async for chunk in chunks:
                yield await asyncio.to_thread(tracked, chunk)


async def _pull_in_thread(chunks: Iterator[Chunk]) -> Any:
    import asyncio

    while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
        yield chunk


async def _batch_async(items: AsyncIterator[Any], batcher: Batcher, max_wait: float | None) -> Any:
    import asyncio

    clock, deadline = asyncio.get_running_loop().time, 0.0
    arrival: Any = None
    try:
        while True:
            arrival = anext(items)
            if max_wait is not None and batcher.waiting:
                # Cancelling the wait for an item would end the source, so it goes on as a task.
                arrival = asyncio.ensure_future(arrival)
                await asyncio.wait([arrival], timeout=max(0.0, deadline - clock()))
                if clock() >= deadline or not arrival.done():
                    for chunk in batcher.flush():
                        yield chunk
            item = await arrival
            arrived, has_older_rows = clock(), batcher.waiting > 0
            for chunk in batcher.add(item):
                has_older_rows = False
                yield chunk
            if max_wait is not None and not has_older_rows:
                deadline = arrived + max_wait
    except Exception as error:
        for chunk in batcher.flush():
            yield chunk
        if not isinstance(error, StopAsyncIteration):
            raise
    finally:
        if isinstance(arrival, asyncio.Future):
            arrival.cancel()


@contextlib.contextmanager
def _tracked(
    work: Callable[[Chunk], _Result], options: Any
) -> Iterator[Callable[[Chunk], _Result]]:
    """`work`, counting rows to say where a refused chunk began, and for a bar with `options`."""
    position = 0

    def tracked(chunk: Any) -> _Result:
        nonlocal position
        try:
            result = work(chunk)
        except ValueError as error:
            raise began_at(error, position) from None
        position += chunk.X.shape[0]
        if shown is not None:
            shown.update(chunk.X.shape[0])
        return result

    with (
        bar(unit=" rows", unit_scale=True, **options)
        if options
        else contextlib.nullcontext() as shown
    ):
        yield tracked
