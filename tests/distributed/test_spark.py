"""These need Java, so they have a target of their own: `make test-spark`."""

import sys

import pytest
from numpy.testing import assert_array_equal

import shoal
from shoal.distributed import fit, predict

pytestmark = [pytest.mark.spark, pytest.mark.filterwarnings("ignore:PySpark does not yet fully")]
FEATURES = ["a", "b.b", "c"]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        # A short run ends before the optimising compiler pays.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
            yield session


@pytest.fixture
def data(spark, frame):
    """Two partitions with rows, and an empty one."""
    rows = frame.to_numpy().tolist()
    parts = spark.sparkContext.parallelize([rows[:700], [], rows[700:]], 3).flatMap(list)
    return spark.createDataFrame(parts, "a double, `b.b` double, c double, w long, note string")


@pytest.mark.parametrize("name", ["k-means", "mixture", "fuzzy"])
def test_iterative_fits_equal_local_ones(data, frame, iterative, assert_same, name):
    model = fit(iterative[name](), data, columns=FEATURES, weight_column="w")
    assert model.feature_names_in_.tolist() == FEATURES
    assert_same(
        model, iterative[name]().fit(frame[FEATURES], sample_weight=frame.w), frame[FEATURES]
    )


def test_merged_models_label_a_frame(data, frame):
    model = fit(shoal.AgglomerativeClustering(3), data, columns=FEATURES[::-1])
    labelled = predict(model, data, label_column="group").toArrow().to_pandas()
    assert list(labelled) == [*frame, "group"]
    assert_array_equal(labelled.group, model.predict(frame[FEATURES]))
    local = shoal.AgglomerativeClustering(3).fit(frame[FEATURES])
    assert shoal.metrics.adjusted_rand_score(labelled.group, local.predict(frame[FEATURES])) == 1
    with pytest.raises(ValueError, match="label_column"):
        predict(model, data, label_column="note")
    with pytest.raises(Exception, match="column 'note' of X must hold real numbers"):
        fit(model, data)
