import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


LAYOUTS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "float32": lambda X: X.astype(np.float32),
    "objects": lambda X: X.astype(object),
    "frame": pd.DataFrame,
    "read-only": read_only,
    "unaligned": unaligned,
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_gives_the_same_result_and_is_not_changed(make, X, table, layout):
    given, expected = layout(X), make().fit(X).partial_fit(X)
    model = make().fit(given).partial_fit(given)
    assert_allclose(table(model), table(expected), atol=1e-9)
    assert_array_equal(model.predict(given), expected.predict(X))
    assert_array_equal(np.asarray(given, dtype=float), X)


def test_chunks_may_alternate_their_type(make, X):
    whole = np.round(X)
    model = make(n_init=5).fit(whole.astype(np.float32))
    labels = model.labels_
    for dtype in np.float64, np.int16, np.float32, np.float16:
        assert_array_equal(model.predict(whole.astype(dtype)), labels)
        assert_array_equal(model.partial_fit(whole.astype(dtype)).labels_, labels)


def test_a_fit_keeps_no_view_of_its_rows(make, X, saved):
    rows, weights = X.copy(), np.full(len(X), 2.0)
    model, expected = make().fit(rows, sample_weight=weights), make().fit(X, sample_weight=2)
    rows[:], weights[:] = np.nan, np.nan
    assert_array_equal(model.score_samples(X), expected.score_samples(X))
    assert saved(model) == saved(expected)


def test_the_caller_may_reuse_its_buffers(make, X, saved):
    model, expected = make(), make()
    rows, weights = np.empty((2, 3)), np.empty(2)
    for chunk in X.reshape(-1, 2, 3):
        rows[:], weights[:] = chunk, 2
        model.partial_fit(rows, sample_weight=weights)
        rows[:], weights[:] = np.nan, np.nan
        assert_array_equal(model.labels_, expected.partial_fit(chunk, sample_weight=[2, 2]).labels_)
    assert saved(model) == saved(expected)


def spoil(X, value):
    X = X.astype(type(value))
    X[-1, -1] = value
    return X


BAD_ROWS = {
    "nan": (lambda X: spoil(X, np.nan), "row 599 .* NaN"),
    "nan32": (lambda X: spoil(X, np.float32("nan")), "row 599 .* NaN"),
    "late nan": (lambda X: spoil(np.tile(X, (100, 1)), np.nan), "row 59999 .* NaN"),
    "infinity": (lambda X: spoil(X, -np.inf), "row 599 .* infinity"),
    "huge": (lambda X: spoil(X, 1e200), "row 599 .* range"),
    "masked": (lambda X: np.ma.masked_invalid(spoil(X, np.nan)), "row 599 .* masked"),
    "1-d": (lambda X: X[0], "2-d"),
    "3-d": (lambda X: X[np.newaxis], "2-d"),
    "text": (lambda X: X.astype(str), "real numbers"),
    "complex": (lambda X: X + 1j, "Complex"),
}


@pytest.mark.parametrize(("bad", "cause"), BAD_ROWS.values(), ids=BAD_ROWS)
def test_bad_rows_are_refused_and_the_model_loses_nothing(make, X, saved, bad, cause):
    for model in make(), make(half_life=100).partial_fit(X):
        before = saved(model)
        reads = [model.predict, model.score_samples] if hasattr(model, "labels_") else []
        for call in model.fit, model.partial_fit, *reads:
            with pytest.raises(ValueError, match=cause):
                call(bad(X))
        assert saved(model) == before


BAD_SINGLE_ROWS = [([1, 2], "features"), ([1, 2, np.nan], "NaN"), ([[1, 2, 3]], "1-d"), ([], "1-d")]


def test_other_bad_arguments_are_refused_too(make, X, saved, call):
    model = getattr(make(), call)(X)
    before, is_stream = saved(model), call == "partial_fit"
    for method in ["partial_fit"] * is_stream + ["predict", "score_samples"]:
        with pytest.raises(ValueError, match=r"2 features.* expecting 3"):
            getattr(model, method)(X[:, :2])
        if not model.__sklearn_tags__().input_tags.sparse:
            with pytest.raises(TypeError, match="sparse"):
                getattr(model, method)(scipy.sparse.csr_array(X))
    for method in ["learn_one"] * is_stream + ["predict_one", "score_one"]:
        for row, cause in BAD_SINGLE_ROWS:
            with pytest.raises(ValueError, match=cause):
                getattr(model, method)(row)
    for weight in -1, np.nan, np.inf:
        with pytest.raises(ValueError, match="sample_weight of row 1"):
            getattr(model, call)(X[:3], sample_weight=[1, weight, 1])
        if is_stream:
            with pytest.raises(ValueError, match="weight"):
                model.learn_one(X[0], weight=weight)
    with pytest.raises(ValueError, match="sample_weight"):
        getattr(model, call)(X, sample_weight=[1, 2])
    assert saved(model) == before


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_hold_far_from_the_origin(make, X, call, dtype):
    models = {shift: make(bounds=[shift - 10, shift + 30]) for shift in (0, 1e6)}
    near, far = (getattr(models[shift], call)((X + shift).astype(dtype)) for shift in models)
    assert_array_equal(far.labels_, near.labels_)
    for moved, cluster in zip(far.clusters_, near.clusters_, strict=True):
        assert_allclose(moved.center - 1e6, cluster.center, atol=1e-7)
        assert moved.spread == pytest.approx(cluster.spread, rel=1e-7)


def test_extreme_scales_work_or_name_the_range(make, X, call):
    labels = getattr(make(), call)(X).labels_
    for dtype, power in ("d", 300), ("d", -300), ("f", 122), ("f", -140):
        lengths = {"eps": 6, "threshold": 1, "cell_size": 4, "bounds": np.array([-10, 30])}
        lengths = {name: length * 2.0**power for name, length in lengths.items()}
        scaled = make(reg_covar=1e-6 * 4.0**power, **lengths)
        model = getattr(scaled, call)(X.astype(dtype) * 2.0**power)
        assert_array_equal(model.labels_, labels)
    for scale in 1e200, 1e-200:
        with pytest.raises(ValueError, match="range"):
            getattr(make(), call)(X * scale)


COSINE = {"metric": "cosine", "linkage": "average", "eps": 0.1, "min_samples": 2}


def test_a_zero_row_has_no_direction(make, needs, X, table):
    needs("metric")
    model = make(**COSINE).fit(X)
    before = table(model)
    assert model.score_one([0, 0, 0]) == -1
    assert_array_equal(table(model.partial_fit(np.zeros((40, 3)))), before)
    assert_allclose(table(make(**COSINE).fit(np.vstack([0 * X, X]))), before, atol=1e-9)


def test_cosine_ignores_length(make, needs, X, table):
    needs("metric")
    lengths = 10 ** np.random.default_rng(0).uniform(-200, 90, size=(len(X), 1))
    plain, scaled = (make(**COSINE).fit(rows) for rows in (X, X * lengths))
    assert_allclose(table(scaled), table(plain), atol=1e-9)
