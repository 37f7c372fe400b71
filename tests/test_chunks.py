import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import shoal

ROWS = np.arange(80.0).reshape(40, 2)


@given(cuts=st.lists(st.integers(0, 40)), size=st.integers(1, 50), as_rows=st.booleans())
def test_chunks_keep_every_row_and_extra_in_order(cuts, size, as_rows):
    ids = np.arange(40)
    parts = ids if as_rows else np.split(ids, sorted(cuts))
    source = (shoal.Chunk(ROWS[at], at / 2, at.astype("M8[s]"), at) for at in parts)
    chunks = list(shoal.chunks(source, size))
    assert [len(chunk.X) for chunk in chunks] == [len(ids[at : at + size]) for at in ids[::size]]
    columns = zip(*chunks, strict=True)
    for column, expected in zip(columns, (ROWS, ids / 2, ids.astype("M8[s]"), ids), strict=True):
        assert_array_equal(np.concatenate(column), expected)


@pytest.mark.parametrize(
    "source", [ROWS, ROWS.tolist(), pd.DataFrame(ROWS), [ROWS[:3], [], *ROWS[3:]]]
)
def test_plain_sources_give_arrays(source):
    assert_array_equal(list(shoal.chunks(source, 10)), ROWS.reshape(4, 10, 2))


@pytest.mark.parametrize("shape", [(2,), (4, 2)])
def test_a_source_may_reuse_its_buffer(shape):
    def source(buffer):
        for buffer[:] in ROWS.reshape(-1, *shape):
            yield buffer

    chunks = [chunk.copy() for chunk in shoal.chunks(source(np.empty(shape)), 10)]
    assert_array_equal(np.concatenate(chunks), ROWS)


def test_an_array_is_not_copied():
    assert all(np.shares_memory(chunk, ROWS) for chunk in shoal.chunks(ROWS, 7))


def test_extras_are_never_mixed_up():
    first, second = shoal.chunks([shoal.Chunk(ROWS, sample_weight=2), ROWS], 100)
    assert_array_equal(first.sample_weight, np.full(40, 2))
    assert_array_equal(second, ROWS)


@pytest.mark.parametrize(
    ("source", "size", "error", "cause"),
    [
        (ROWS, 0, ValueError, "size"),
        (ROWS[0], 5, ValueError, "2-d"),
        ([1.0, 2.0], 5, ValueError, "2-d"),
        ("rows.csv", 5, TypeError, "file name"),
        (shoal.Chunk(ROWS, timestamps=[1, 2]), 5, ValueError, "timestamps"),
    ],
)
def test_bad_sources_are_refused(source, size, error, cause):
    with pytest.raises(error, match=cause):
        list(shoal.chunks(source, size))
