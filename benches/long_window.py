"""Slides a window over 20 million drifting points, and reports speed and peak memory on the way."""

import time

import numpy as np
from run import memory_peak

import shoal

POINTS, WINDOW, CHUNK, REPORTS = 20_000_000, 100_000, 1000, 5


def main():
    random = np.random.default_rng(0)
    # The clusters move as one, so that the work of a step stays the same.
    centers, drift = random.normal(0, 20, size=(100, 2)), np.array([0.003, 0.001])
    model = shoal.IncrementalDBSCAN(0.2, 10, window=WINDOW)
    for report in range(1, REPORTS + 1):
        seconds = 0.0
        for _ in range(POINTS // REPORTS // CHUNK):
            centers += drift
            chunk = random.normal(centers[random.integers(len(centers), size=CHUNK)])
            start = time.perf_counter()
            model.partial_fit(chunk)
            seconds += time.perf_counter() - start
        rate = POINTS / REPORTS / seconds
        print(
            f"{report * POINTS // REPORTS:>12,} points, {rate:>9,.0f} a second,"
            f" {len(model.clusters_)} clusters, peak {memory_peak() / 2**20:.1f} MiB",
            flush=True,
        )


if __name__ == "__main__":
    main()
