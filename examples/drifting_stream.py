"""Follow clusters that drift, and one that jumps, through a stream of 20 million rows."""

import time

import numpy as np

import shoal

CLUSTERS, WIDTH, CHUNK, CHUNKS = 6, 8, 10_000, 2_000

random = np.random.default_rng(0)
truth = random.uniform(-20, 20, (CLUSTERS, WIDTH)).astype(np.float32)
velocity = random.normal(0, 0.004, truth.shape).astype(np.float32)
noise = random.standard_normal((20 * CHUNK, WIDTH), dtype=np.float32)
seconds_generating = 0.0


def source():
    global seconds_generating
    for number in range(CHUNKS):
        start = time.perf_counter()
        truth[:] += velocity
        if number == CHUNKS // 2:
            truth[0] = -truth[0]
        first = random.integers(len(noise) - CHUNK)
        rows = truth[random.integers(CLUSTERS, size=CHUNK)] + noise[first : first + CHUNK]
        seconds_generating += time.perf_counter() - start
        yield rows


print(f"shoal {shoal.__version__}: {shoal.simd_level()}, {shoal.get_num_threads()} threads")
model = shoal.MiniBatchKMeans(CLUSTERS, half_life=50_000, random_state=0)
began = time.perf_counter()
for step in model.stream(source()):
    for event in step.events:
        others = f" with {event.others[0]}" if event.others else ""
        print(f"{step.n_seen:>12,} rows  cluster {event.cluster} {event.kind}{others}")
    if step.n_seen % (CHUNK * CHUNKS // 5) == 0:
        rate = step.n_seen / (time.perf_counter() - began - seconds_generating)
        print(f"{step.n_seen:>12,} rows  {rate:,.0f} rows/s, not counting the source")

print("\nlabel    weight  spread  distance from the true centre")
for cluster in model.clusters_:
    error = np.linalg.norm(truth - cluster.center, axis=1).min()
    print(f"{cluster.label:>5} {cluster.weight:>9,.0f} {cluster.spread:>7.2f} {error:>9.2f}")
