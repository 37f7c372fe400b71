"""Files of format 1 open for good, and no alteration of one does worse than raise."""

import zlib

import numpy as np
import pytest
from alterations import FIXTURES, try_alterations, use
from numpy.testing import assert_allclose, assert_array_equal

import shoal

pytestmark = pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*.shoal")), ids=lambda it: it.stem
)


def test_a_fixture_predicts_and_learns_as_it_did(path):
    model, expected = shoal.load(path), dict(np.load(path.with_suffix(".npz")))
    rows = expected["rows"]
    assert_array_equal(model.predict(rows), expected["labels"])
    assert_allclose(model.score_samples(rows), expected["scores"], rtol=1e-9)
    if "later_scores" in expected:
        later = model.fit_stream(rows + 0.5).score_samples(rows)
        assert_allclose(later, expected["later_scores"], rtol=1e-6)


def test_altered_fields_never_panic(path, tmp_path):
    tried = 0
    for description, attempt in try_alterations(path, tmp_path, share=0.08):
        print(description)
        attempt()
        tried += 1
    assert tried > 10


@pytest.mark.filterwarnings("ignore")
def test_altered_bytes_never_panic(path, tmp_path):
    good, rows = path.read_bytes()[:-4], dict(np.load(path.with_suffix(".npz")))["rows"]
    random, refused = np.random.default_rng(0), 0
    for _ in range(150):
        data = bytearray(good)
        # Most of a file's structure is at its start.
        data[int(12 * (len(data) / 12) ** random.random())] = random.integers(256)
        (tmp_path / "altered").write_bytes(data + zlib.crc32(data).to_bytes(4, "little"))
        try:
            use(shoal.load(tmp_path / "altered"), rows)
        except ValueError:
            refused += 1
    assert refused > 10
