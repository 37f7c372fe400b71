"""Streams 20 million generated rows through each bounded estimator, and shows their memory."""

import time

import numpy as np
from run import memory_peak

import shoal

CHUNK, CHUNKS = 10_000, 2000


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
    shoal.GaussianMixture(48, covariance_type="diag", half_life=200_000),
    shoal.FuzzyCMeans(48, m=1.3, half_life=200_000),
    shoal.HDBSCAN(1000, min_samples=20, half_life=500_000),
    shoal.OPTICS(min_samples=20, min_cluster_size=0.01),
    shoal.AgglomerativeClustering(48),
    shoal.DivisiveClustering(48),
    shoal.BisectingKMeans(48),
    shoal.MeanShift(bandwidth=4),
    shoal.KMedians(48),
    shoal.KMedoids(48),
    shoal.CLARA(48),
    shoal.CLARANS(48),
    shoal.Birch(threshold=2, n_clusters=48, max_subclusters=4000),
    shoal.DenStream(4, half_life=200_000),
    shoal.GridClustering(6, half_life=200_000),
    shoal.CLIQUE(bounds=(-15, 15)),
):
    start, peaks = time.perf_counter(), []
    memory_peak(reset=True)
    for step in model.stream(drifting()):
        if step.n_seen in (2 * 10**6, 10**7, 2 * 10**7):
            peaks.append(f"{memory_peak() / 2**20:.1f} MiB at {step.n_seen:,} rows")
    print(f"{model}: {time.perf_counter() - start:.0f} s; peak {', '.join(peaks)}", flush=True)
