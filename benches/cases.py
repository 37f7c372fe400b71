"""The benchmark cases. To add one, add a line."""

from collections.abc import Callable
from typing import NamedTuple

import contenders as who
import numpy as np
from data import blobs, digit_images, embeddings, pixels, public, uniform


class Case(NamedTuple):
    rows: Callable
    k: int
    contenders: dict
    # The ratio to the fastest peer that shoal aims for.
    goal: float = 2
    # Report the time for each row rather than for the run.
    per_row: bool = False
    # Only the first run in a process counts.
    is_cold: bool = False


def _stream(rows):
    return lambda: blobs(rows, 24, 48)


CASES = {
    "lloyd-2d": Case(lambda: blobs(230_000, 2, 300, 10), 300, who.SAME_START, 5),
    "lloyd-2d-birch1": Case(lambda: public("birch1"), 100, who.SAME_START, 5),
    "lloyd-3d-pixels": Case(pixels, 64, who.SAME_START, 5),
    "lloyd-20d": Case(lambda: blobs(800_000, 20, 50), 50, who.SAME_START, 4),
    "lloyd-32d-noise": Case(lambda: uniform(300_000, 32), 64, who.SAME_START, 4),
    "lloyd-48d-float64": Case(lambda: blobs(200_000, 48, 80, 0.6, float), 120, who.SAME_START, 4),
    "lloyd-384d": Case(lambda: embeddings(80_000, 384, 300), 200, who.SAME_START_WIDE),
    "lloyd-784d": Case(lambda: digit_images(5_000), 10, who.SAME_START_WIDE),
    "fit-24d": Case(lambda: blobs(300_000, 24, 100), 100, who.default_fit(1), 5),
    "fit-pixels": Case(pixels, 64, who.default_fit(1), 5),
    "fit-tiny-10-seeds": Case(lambda: blobs(900, 6, 5, 1.5, np.float64), 5, who.default_fit(10)),
    "mini-batch-fit": Case(_stream(300_000), 48, who.MINI_BATCH_FIT),
    "partial-fit-2000": Case(_stream(400_000), 48, who.partial_fit(2000), 5, per_row=True),
    "partial-fit-100": Case(_stream(100_000), 48, who.partial_fit(100), 20, per_row=True),
    "partial-fit-384d": Case(
        lambda: embeddings(100_000, 384, 100), 64, who.partial_fit(1000), per_row=True
    ),
    "learn-one": Case(_stream(20_000), 48, who.LEARN_ONE, 50, per_row=True),
    "predict-row": Case(_stream(5_000), 48, who.PREDICT_ROW, 3, per_row=True),
    "predict-one": Case(_stream(5_000), 48, who.PREDICT_ONE, 3, per_row=True),
    "predict": Case(_stream(1_000_000), 48, who.PREDICT, per_row=True),
    "transform": Case(_stream(300_000), 48, who.read("transform"), per_row=True),
    "import": Case(lambda: None, 0, who.IMPORT, 10, is_cold=True),
}
