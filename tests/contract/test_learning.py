import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import shoal


def test_fit_finds_plain_clusters_and_forgets_the_past(make, X, saved):
    model = make().partial_fit(X[:, :2] + 100).fit(X)
    assert adjusted_rand_score(model.labels_, X.argmax(axis=1)) == 1
    assert_array_equal(model.labels_, model.predict(X))
    assert_array_equal(model.labels_, make().fit_predict(X))
    assert saved(model) == saved(make().fit(X))


@pytest.mark.parametrize("size", [1, 2, 7, 600])
def test_chunks_of_any_size_find_them_too(make, X, size):
    model = make()
    for start in range(0, len(X), size):
        chunk = X[start : start + size]
        assert model.partial_fit(X[:0]).partial_fit(chunk) is model
        assert_array_equal(model.labels_, model.predict(chunk))
    assert adjusted_rand_score(model.predict(X), X.argmax(axis=1)) == 1
    assert model.n_seen_ == len(X)
    assert model.partial_fit([]).labels_.shape == (0,)


def test_clusters_describe_their_rows(make, X, call, has_means):
    model = make().fit(X) if call == "fit" else make().fit(X[:300]).partial_fit(X[300:])
    labels = model.predict(X)
    assert [cluster.label for cluster in model.clusters_] == sorted(set(labels))
    for cluster in model.clusters_:
        rows = X[labels == cluster.label]
        assert cluster.weight == len(rows)
        assert model.predict_one(cluster.center) == cluster.label
        if has_means:
            assert_allclose(cluster.center, rows.mean(axis=0), atol=1e-9)
            assert cluster.spread == pytest.approx(rows.var(axis=0).sum() ** 0.5)


def test_clusters_keep_their_labels(make, X):
    model = make().partial_fit(X[:100])
    assert {event.cluster for event in model.events_ if event.kind == "born"} == {0, 1, 2}
    labels = model.predict(X)
    for step in model.stream(np.tile(X, (10, 1)), chunk_size=50):
        assert step.events == []
    assert_array_equal(model.predict(X[:100]), model.resolve(labels[:100]))
    assert_array_equal(model.predict(X)[labels >= 0], labels[labels >= 0])


def test_reads_fail_before_any_row(make, X):
    models = [make()]
    models.append(make().partial_fit(X[:0]).partial_fit(X, sample_weight=0))
    for model in models:
        for name in "labels_", "clusters_", "events_", "n_features_in_":
            with pytest.raises(shoal.NotFittedError):
                getattr(model, name)
        for name in "predict", "score_samples", "predict_stream", "resolve":
            with pytest.raises(shoal.NotFittedError):
                getattr(model, name)(X)
        for name in "predict_one", "score_one":
            with pytest.raises(shoal.NotFittedError):
                getattr(model, name)(X[0])


def test_an_answer_depends_on_its_row_alone_and_changes_nothing(make, X, saved):
    model = make().fit(X)
    before = saved(model)
    rows = np.random.default_rng(1).normal(7, 5, size=(200, 3))
    labels, scores = model.predict(rows), model.score_samples(rows)
    for row, label, score in zip(rows, labels, scores, strict=True):
        assert (model.predict_one(row), model.score_one(list(row))) == (label, score)
        assert (model.predict([row]), model.score_samples([row])) == (label, score)
    assert (type(model.predict_one(rows[0])), type(model.score_one(rows[0]))) == (int, float)
    assert model.predict(X[:0]).shape == model.score_samples([]).shape == (0,)
    assert model.labels_ is model.labels_
    assert saved(model) == before


def test_outliers_score_lower(make, X):
    model = make().fit(X)
    assert model.score_one([50, 50, 50]) < model.score_samples(X).min()


def test_learn_one_is_a_chunk_of_one_row(make, X, saved):
    by_row, by_chunk = (make(half_life=50, max_age=50) for _ in range(2))
    for time, row in enumerate(X):
        label = by_row.learn_one(row, weight=1 + time % 3, timestamp=time)
        by_chunk.partial_fit([row], sample_weight=[1 + time % 3], timestamps=[time])
        assert type(label) is int
        assert label == by_chunk.labels_[0]
    assert saved(by_row) == saved(by_chunk)


def test_weight_two_is_the_row_twice_and_zero_is_no_row(make, X, table, call):
    weights = np.arange(len(X)) % 3
    spoiled = np.where(weights[:, np.newaxis] == 0, 1e9, X)
    weighted = getattr(make(), call)(spoiled, sample_weight=weights)
    repeated = getattr(make(), call)(X.repeat(weights, axis=0))
    assert_allclose(table(weighted), table(repeated), atol=1e-9)


def test_a_changed_parameter_takes_effect_or_is_refused_by_name(make, X, saved):
    changes = {"n_clusters": 4, "metric": "cosine", "half_life": 10, "max_gap": 10}
    changes |= {"n_components": 4, "covariance_type": "tied", "reg_covar": 1, "prior": "default"}
    changes |= {"m": 3, "eps": 1, "min_samples": 9, "window": 50, "max_age": 10}
    changes |= {"max_subclusters": 99, "cell_size": 1, "n_intervals": 5, "bounds": [0, 1]}
    for name in changes.keys() & make().get_params().keys():
        model = make().partial_fit(X).partial_fit(X)
        before, original = saved(model), getattr(model, name)
        setattr(model, name, changes[name])
        with pytest.raises(ValueError, match=name):
            model.partial_fit(X)
        with pytest.raises(ValueError, match=name):
            model.learn_one(X[0])
        assert saved(model.set_params(**{name: original})) == before
        assert model.set_params(n_jobs=1).partial_fit(X).n_seen_ == 3 * len(X)


def test_merge_equals_learning_all_rows(make, X, table, saved, numbered):
    first = X.argmax(axis=1) > 0
    ours, theirs = make().fit(X[:200]), make(random_state=1).fit_stream(numbered(X[200:], 200))
    labels, before = ours.predict(X), saved(theirs)
    assert ours.merge(theirs) is ours
    assert_array_equal(ours.predict(X)[labels >= 0], labels[labels >= 0])
    assert saved(theirs) == before
    assert ours.n_seen_ == len(X)
    whole = table(make().fit(X))
    assert_allclose(table(ours), whole, atol=1e-9)
    for own in first, np.arange(len(X)) < 1:
        other = make().fit_stream(numbered(X[~own], len(X)))
        assert_allclose(table(make().partial_fit(X[own]).merge(other)), whole, atol=1e-9)


def test_merge_with_an_empty_model_or_itself(make, X, table):
    model = make().fit(X)
    before = table(model)
    assert_array_equal(make().merge(model).predict(X), model.predict(X))
    assert_array_equal(table(model.merge(make())), before)
    if hasattr(model, "ids_"):
        with pytest.raises(ValueError, match="id 0"):
            model.merge(model)
    else:
        assert_allclose(table(model.merge(model))[:, 0], 2 * before[:, 0])


def test_merge_counts_rows_without_weight(make, X):
    weightless = shoal.Chunk(X[:7], sample_weight=0, ids=len(X) + np.arange(7))
    assert make().fit(X).merge(make().fit_stream(weightless)).n_seen_ == len(X) + 7


def test_merge_refuses_what_does_not_fit(make, X, saved):
    model = make().fit(X)
    before = saved(model)
    changes = {"metric": "cosine", "half_life": 10, "n_intervals": 3}
    name, value = next(change for change in changes.items() if hasattr(model, change[0]))
    with pytest.raises(ValueError, match=name):
        model.merge(make(linkage="average", **{name: value}).fit(X))
    with pytest.raises(ValueError, match="features"):
        model.merge(make().fit(X[:, :2]))
    with pytest.raises(TypeError, match="merge"):
        model.merge(X)
    assert saved(model) == before


def test_predict_stream_does_not_learn(make, X, saved):
    model = make().fit(X)
    before = saved(model)
    assert_array_equal(np.concatenate(list(model.predict_stream(iter(X)))), model.labels_)
    assert saved(model) == before
