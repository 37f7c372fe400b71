import copy
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

import shoal

NAMES = ["a", "b", "c"]
READS = ["predict", "score_samples", "predict_proba", "transform", "score"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_columns_are_read_by_name(make, X, table, settled, frame):
    columns = dict(zip(NAMES, X.T.copy(), strict=True))
    shuffled = frame({name: columns[name] for name in "cab"})
    model = settled(make().fit(frame(columns)).partial_fit(shuffled))
    expected = settled(make().fit(X).partial_fit(X))
    assert model.feature_names_in_.tolist() == NAMES
    assert not hasattr(expected, "feature_names_in_")
    assert_array_equal(table(model), table(expected))
    for read in filter(lambda name: hasattr(model, name), READS):
        assert_array_equal(getattr(model, read)(shuffled), getattr(expected, read)(X))
        with pytest.raises(ValueError, match="lacks 'b'"):
            getattr(model, read)(frame({name: columns[name] for name in "ac"}))


def test_single_rows_are_read_by_name(make, X, table, settled):
    model, expected = make(), make()
    for at, row in enumerate(X[:120]):
        record = dict(zip(NAMES, row.tolist(), strict=True))
        record = dict(reversed(record.items())) if at % 2 else record
        assert model.learn_one(record) == expected.learn_one(row)
    assert_array_equal(table(settled(model)), table(settled(expected)))
    for one in record, pd.Series(record):
        assert model.predict_one(one) == expected.predict_one(row)
        assert model.score_one(one) == expected.score_one(row)
    with pytest.raises(ValueError, match="without"):
        expected.predict_one(record)


def test_names_last_until_the_next_fit(make, X, saved, numbered, tmp_path):
    frame = pd.DataFrame(X, columns=NAMES)
    model = make().partial_fit(frame)
    before = saved(model)
    with pytest.raises(ValueError, match="lacks 'c' and has the unknown 'd'"):
        model.partial_fit(frame.rename(columns={"c": "d"}))
    with pytest.raises(ValueError, match="orders"):
        model.merge(make().fit_stream(numbered(frame[NAMES[::-1]], 1000)))
    assert saved(model) == before
    for other in shoal.load(tmp_path / "state"), copy.deepcopy(model), make().merge(model):
        assert other.feature_names_in_.tolist() == NAMES
    assert not hasattr(model.fit(X), "feature_names_in_")
    assert model.partial_fit(frame).feature_names_in_.tolist() == NAMES


def test_output_can_be_a_frame(cls, make, X, tmp_path):
    if not hasattr(cls, "transform"):
        pytest.skip(f"{cls.__name__} has no transform")
    for check in (
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
    ):
        getattr(estimator_checks, check)(cls.__name__, make(threshold=0.1, n_clusters=2))
    model = sklearn.clone(make().set_output(transform="polars"))
    assert isinstance(model.fit_transform(X), pl.DataFrame)
    model.save(tmp_path / "model")
    assert isinstance(shoal.load(tmp_path / "model").transform(X), pl.DataFrame)


def test_weights_are_routed(make, X, table):
    weights = np.arange(len(X)) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(sklearn.exceptions.UnsetMetadataPassedError):
            make_pipeline(FunctionTransformer(), make()).fit(X, sample_weight=weights)
        with pytest.raises(TypeError, match="nonsense"):
            make().set_fit_request(nonsense=True)
        pipeline = make_pipeline(
            FunctionTransformer(), make().set_fit_request(sample_weight="mass")
        )
        fitted = sklearn.clone(pipeline).fit(X, mass=weights)[-1]
    assert_array_equal(table(fitted), table(make().fit(X, sample_weight=weights)))


def test_verbose_shows_the_progress_of_a_fit(make, needs, X, capsys, table):
    needs("verbose")
    quiet = make().fit(X)
    assert capsys.readouterr().err == ""
    assert_array_equal(table(make(verbose=1).fit(X)), table(quiet))
    stages = "iterations|batches|splits|candidates|edges|merges|rows"
    assert re.search(rf"{type(quiet).__name__}: .*[1-9].* ({stages})", capsys.readouterr().err)
