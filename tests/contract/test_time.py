from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal


@pytest.fixture
def fades(needs):
    needs("half_life")


@pytest.fixture
def timed(make, needs):
    """Makes the estimator with a span of time, under whichever name it has for that."""
    needs("half_life", "max_age")
    return lambda span, **others: make(half_life=span, max_age=span, **others)


def total_weight(model):
    if hasattr(model, "refresh"):
        model.refresh()
    return sum(cluster.weight for cluster in model.clusters_)


@pytest.mark.parametrize("size", [1, 64, 600])
@pytest.mark.parametrize("half_life", [5, 200])
@pytest.mark.usefixtures("fades")
def test_half_life_counts_rows_whatever_their_weight(make, X, has_means, size, half_life):
    weights, model = np.arange(len(X)) % 4, make(half_life=half_life)
    for at in range(0, len(X), size):
        model.partial_fit(X[at : at + size], sample_weight=weights[at : at + size])
    faded = weights * 0.5 ** (np.arange(len(X))[::-1] / half_life)
    # A summary forgets the last thousandth of each row.
    forgotten = 2e-3 if hasattr(model, "refresh") and half_life * 10 < len(X) else 0
    assert total_weight(model) == pytest.approx(faded.sum(), rel=1e-6 + forgotten)
    middle = sum(cluster.weight * cluster.center for cluster in model.clusters_) / faded.sum()
    if has_means:
        assert_allclose(middle, np.average(X, axis=0, weights=faded), atol=20 * forgotten)


@pytest.mark.usefixtures("fades")
def test_a_late_row_counts_with_its_own_age(make, X):
    times = np.random.default_rng(0).uniform(0, 100, len(X))
    model = make(half_life=30)
    for at in range(0, len(X), 50):
        model.partial_fit(X[at : at + 50], timestamps=times[at : at + 50])
    expected = (0.5 ** ((times.max() - times) / 30)).sum()
    assert total_weight(model) == pytest.approx(expected)
    assert total_weight(model.advance(0)) == pytest.approx(expected)
    assert total_weight(model.advance(times.max() + 60)) == pytest.approx(expected / 4)


START = datetime(2026, 3, 1)
DATES = {
    "datetime64[ns]": lambda s: np.datetime64(START, "ns") + s.astype("m8[s]"),
    "datetime64[s]": lambda s: np.datetime64(START, "s") + s.astype("m8[s]"),
    "datetime": lambda s: [START + timedelta(seconds=int(each)) for each in s],
    "zoned": lambda s: (pd.Timestamp(START, tz=UTC) + pd.to_timedelta(s, "s")).tz_convert(
        "Etc/GMT+5"
    ),
}


@pytest.mark.parametrize("dates", DATES.values(), ids=DATES)
@pytest.mark.parametrize("minute", [timedelta(minutes=1), np.timedelta64(1, "m")])
def test_dates_work_like_numbers(timed, X, table, dates, minute):
    seconds = np.arange(len(X))
    dated = timed(minute).partial_fit(X, timestamps=dates(seconds))
    assert np.datetime64(START) <= dated.events_[-1].time < np.datetime64(START) + 10 * minute
    dated.advance(START + timedelta(seconds=630)).learn_one(X[0], timestamp=dates(seconds)[5])
    plain = timed(60).partial_fit(X, timestamps=seconds)
    plain.advance(630).learn_one(X[0], timestamp=5)
    assert_allclose(table(dated), table(plain))


@pytest.mark.parametrize("row", [0, 7])
@pytest.mark.parametrize("is_new", [True, False])
def test_one_wrong_timestamp_does_not_wipe_the_model(timed, X, saved, row, is_new):
    times = 1.7e9 + np.arange(len(X))
    model = timed(60) if is_new else timed(60).partial_fit(X, timestamps=times)
    before = saved(model)
    times[row] *= 1000
    with pytest.raises(ValueError, match=rf"row {row} .*advance"):
        model.partial_fit(X, timestamps=times)
    times[row] = np.nan
    with pytest.raises(ValueError, match=f"row {row} "):
        model.partial_fit(X, timestamps=times)
    assert saved(model) == before


def test_max_gap_sets_the_limit(timed, X):
    model = timed(1, max_gap=10).partial_fit(X, timestamps=0).partial_fit(X, timestamps=10)
    with pytest.raises(ValueError, match="max_gap"):
        model.learn_one(X[0], timestamp=21)
    assert total_weight(model.advance(1e4).partial_fit(X, timestamps=1e4)) == len(X)


@pytest.mark.usefixtures("fades")
def test_learning_goes_on_after_a_million_half_lives(make, X, table, settled):
    model = make(half_life=1).partial_fit(X, timestamps=0)
    labels = model.labels_
    model.advance(1e6)
    assert {event.kind for event in model.events_} == {"died"}
    assert total_weight(model) == 0
    assert all(np.isfinite([each.spread, *each.center]).all() for each in model.clusters_)
    for row in X:
        model.learn_one(row + 1, timestamp=1e6)
    found = settled(model).predict(X + 1)
    if not hasattr(model, "n_clusters") and not hasattr(model, "n_components"):
        assert not set(found) & set(labels)
    elif not hasattr(model, "refresh"):
        assert_array_equal(found, labels)
    assert_allclose(table(model), table(make().fit(X + 1)), atol=1e-9)


def test_the_unit_of_time_cannot_change(timed, X):
    dates = np.full(len(X), np.datetime64("2026-01-01"))
    cases = [(10, None, 5.0), (10, 5.0, None), (10, 5.0, dates), (timedelta(1), dates, 5.0)]
    for half_life, first, then in cases:
        model = timed(half_life).partial_fit(X, timestamps=first)
        with pytest.raises(ValueError, match=r"half_life|max_age"):
            model.partial_fit(X, timestamps=then)


@pytest.mark.usefixtures("fades")
def test_timestamps_may_follow_a_fit(make, X):
    model = make(half_life=timedelta(hours=1)).fit(X)
    model.partial_fit(X, timestamps=np.datetime64("2026-01-01T00"))
    assert total_weight(model.advance(np.datetime64("2026-01-01T01"))) == pytest.approx(len(X))


@pytest.mark.usefixtures("fades")
def test_merge_brings_both_models_to_the_later_clock(make, X):
    for first, second in (0, 20), (20, 0):
        ours, theirs = (make(half_life=10).partial_fit(X, timestamps=at) for at in (first, second))
        assert total_weight(ours.merge(theirs)) == pytest.approx(1.25 * len(X))


@pytest.mark.parametrize("size", [1, 10, 400])
@pytest.mark.usefixtures("fades")
def test_a_cluster_that_stays_keeps_its_label_while_others_come_and_go(make, size):
    noise = np.random.default_rng(0).normal(0, 0.3, size=(4000, 1))
    model = make(n_clusters=2, half_life=100, eps=3, min_samples=5, min_weight=1, cell_size=2)
    model.fit_stream(np.tile([[0], [10]], (200, 1)) + noise[:400], chunk_size=size)
    old, kept = model.predict([[0], [10]])
    later = np.tile([[20], [20], [20], [10]], (1000, 1)) + noise
    events = [event for step in model.stream(later, chunk_size=size) for event in step.events]
    if not hasattr(model, "n_clusters") and not hasattr(model, "n_components"):
        assert model.predict_one([10]) == kept
        assert model.predict_one([20]) > max(old, kept)
        assert model.resolve([old, kept]).tolist() == [-1, kept]
        return
    assert model.predict([[10], [20]]).tolist() == [kept, old]
    if hasattr(model, "refresh"):
        # The newcomer may first have been part of the cluster that stays.
        assert any(old in (event.cluster, *event.others) for event in events)
        return
    assert [(event.kind, event.cluster, event.others) for event in events] == [
        ("merged", kept, (old,)),
        ("born", old, ()),
    ]
    assert events[1].center == pytest.approx([20], abs=0.5)


def test_advance_sets_the_clock_of_a_new_model(timed, X):
    times = np.where(np.arange(len(X)) < 400, 0, 90_000)
    with pytest.raises(ValueError, match="advance"):
        timed(60).partial_fit(X, timestamps=times)
    assert total_weight(timed(60).advance(90_000).partial_fit(X, timestamps=times)) == 200
