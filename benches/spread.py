"""Times k-means on Dask beside dask-ml, and on Spark beside MLlib: `python benches/spread.py`.

Both engines run locally, with a worker for each core, on rows that they already hold in memory.
"""

import os
import sys
import time

import numpy as np
from data import blobs, inertia
from kmeans import ITERATIONS, start_of

import shoal

CORES = os.cpu_count()
SHAPES = [(2_000_000, 20, 50), (200_000, 128, 100), (100_000, 8, 10)]


def compare(name, X, contenders):
    results = {}
    for _ in range(2):
        for who, run in contenders.items():
            start = time.perf_counter()
            centers = run()
            seconds = min(time.perf_counter() - start, results.get(who, [np.inf])[0])
            results[who] = (seconds, inertia(X, centers))
    (ours, our_cost), *_ = results.values()
    print(f"{name}, {X.shape[0]:,} x {X.shape[1]}, k={len(centers)}")
    for who, (seconds, cost) in results.items():
        print(
            f"  {who:10}{seconds:8.2f} s{seconds / ours:7.1f}x  inertia {cost / our_cost:.4f}",
            flush=True,
        )


def on_dask(X, k):
    import dask.array as da
    from dask_ml.cluster import KMeans

    rows = da.from_array(X, (len(X) // (4 * CORES), -1)).persist()
    settings = {"n_clusters": k, "init": start_of(X, k), "max_iter": ITERATIONS, "tol": 0}
    contenders = {
        "shoal": lambda: shoal.distributed.fit(shoal.KMeans(**settings), rows).cluster_centers_,
        "dask-ml": lambda: KMeans(**settings).fit(rows).cluster_centers_,
    }
    compare("Dask", X, contenders)


def on_spark(spark, X, k):
    """MLlib's data frame API takes no start, so each library makes its default one."""
    import pyarrow as pa
    from pyspark.ml.clustering import KMeans
    from pyspark.ml.feature import VectorAssembler

    frame = spark.createDataFrame(pa.table({f"x{at}": X[:, at] for at in range(X.shape[1])}))
    frame = frame.repartition(CORES).cache()
    vectors = VectorAssembler(inputCols=frame.columns, outputCol="features").transform(frame)
    vectors = vectors.select("features").cache()
    vectors.count()
    ours = shoal.KMeans(k, max_iter=ITERATIONS, tol=0, random_state=0)
    theirs = KMeans(k=k, maxIter=ITERATIONS, tol=0, seed=0)
    contenders = {
        "shoal": lambda: shoal.distributed.fit(ours, frame).cluster_centers_,
        "MLlib": lambda: theirs.fit(vectors).clusterCenters(),
    }
    compare("Spark", X, contenders)
    spark.catalog.clearCache()


def main(engines):
    inputs = [(blobs(rows, width, k, dtype=float), k) for rows, width, k in SHAPES]
    if "dask" in engines:
        from dask.distributed import Client

        with Client(
            n_workers=CORES, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ):
            for X, k in inputs:
                on_dask(X, k)
    if "spark" in engines:
        from pyspark.sql import SparkSession

        os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
        settings = {
            "spark.driver.memory": "8g",
            "spark.ui.enabled": "false",
            "spark.log.level": "ERROR",
            "spark.ui.showConsoleProgress": "false",
        }
        with (
            SparkSession.builder.master(f"local[{CORES}]")
            .config(map=settings)
            .getOrCreate() as spark
        ):
            for X, k in inputs:
                on_spark(spark, X, k)


if __name__ == "__main__":
    main(sys.argv[1:] or ["dask", "spark"])
