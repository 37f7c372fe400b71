"""Streams 100 million generated rows through each estimator, and shows that memory stays flat."""

import time

import numpy as np
from run import memory_peak

import shoal

CHUNK, CHUNKS = 10_000, 10_000


def drifting():
    random = np.random.default_rng(0)
    centers = random.normal(0, 3, (48, 8)).astype(np.float32)
    noise = random.standard_normal((50 * CHUNK, 8), dtype=np.float32)
    for _ in range(CHUNKS):
        centers += random.normal(0, 0.02, centers.shape)
        first = random.integers(len(noise) - CHUNK)
        yield centers[random.integers(48, size=CHUNK)] + noise[first : first + CHUNK]


for model in (
    shoal.KMeans(48),
    shoal.MiniBatchKMeans(48, half_life=200_000),
    shoal.OnlineKMeans(48, half_life=200_000),
):
    start, peaks = time.perf_counter(), []
    memory_peak(reset=True)
    for step in model.stream(drifting()):
        if step.n_seen in (10**6, 10**7, 10**8):
            peaks.append(f"{memory_peak() / 2**20:.1f} MiB at {step.n_seen:,} rows")
    print(f"{model}: {time.perf_counter() - start:.0f} s; peak {', '.join(peaks)}")
