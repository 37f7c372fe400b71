import pickle
from datetime import timedelta

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import shoal

# A row: its place, its id or none, and how far it is ahead of the clock.
PLACES = st.tuples(st.integers(0, 11), st.integers(0, 3))
ROWS = st.lists(st.tuples(PLACES, st.integers(0, 90), st.integers(-14, 2)), max_size=25)


class Window(RuleBasedStateMachine):
    """The model beside a plain dict of its live points: id to (time, arrival, place)."""

    @initialize(
        eps=st.sampled_from([1, 1.5, 2]),
        min_samples=st.integers(1, 6),
        window=st.none() | st.integers(1, 70),
        max_age=st.none() | st.just(12),
        width=st.sampled_from([2, 16]),
    )
    def start(self, eps, min_samples, window, max_age, width):
        self.model = shoal.IncrementalDBSCAN(eps, min_samples, window=window, max_age=max_age)
        self.width, self.live, self.now, self.next_id, self.arrivals = width, {}, 0, 0, 0
        self.labels, self.retired = set(), set()
        self.insert([((0, 0), 0, 0)], gives_ids=False)

    @rule(rows=ROWS, gives_ids=st.booleans())
    def insert(self, rows, gives_ids):
        X = np.zeros((len(rows), self.width))
        X[:, :2] = np.reshape([place for place, _, _ in rows], (-1, 2))
        times = [self.now + ahead for _, _, ahead in rows]
        ids = [id if gives_ids else self.next_id + at for at, (_, id, _) in enumerate(rows)]
        self.model.partial_fit(X, timestamps=times, ids=ids if gives_ids else None)
        self.now, self.next_id = max([self.now, *times]), max([self.next_id - 1, *ids]) + 1
        arrivals = range(self.arrivals, self.arrivals + len(rows))
        for id, time, arrival, row in zip(ids, times, arrivals, X, strict=True):
            if not self.has_expired(time):
                self.live[id] = (time if self.model.max_age else 0, arrival, row)
        self.arrivals += len(rows)
        self.follow()
        kept = {arrival: id for id, (_, arrival, _) in self.live.items()}
        expected = [self.model.labels_of(kept[at]) if at in kept else -1 for at in arrivals]
        assert (self.model.ids_.tolist(), self.model.labels_.tolist()) == (ids, expected)

    @precondition(lambda self: self.live)
    @rule(data=st.data())
    def delete(self, data):
        ids = data.draw(st.lists(st.sampled_from(sorted(self.live)), max_size=12, unique=True))
        self.model.delete(ids)
        self.live = {id: point for id, point in self.live.items() if id not in ids}
        self.follow()

    @rule(step=st.integers(0, 6))
    def advance(self, step):
        self.now += step
        self.model.advance(self.now)
        self.follow()

    @rule()
    def reload(self):
        self.model = pickle.loads(pickle.dumps(self.model))

    def has_expired(self, time):
        return self.model.max_age is not None and self.now - time > self.model.max_age

    def follow(self):
        """Lets old points go, and replays the events on the set of labels."""
        points = sorted(self.live.items(), key=lambda item: item[1][:2])
        points = [item for item in points if not self.has_expired(item[1][0])]
        self.live = dict(points[-(self.model.window or 0) :])
        for event in self.model.events_:
            new = {"born": {event.cluster}, "split": set(event.others)}.get(event.kind, set())
            gone = {"died": {event.cluster}, "merged": set(event.others)}.get(event.kind, set())
            assert gone <= self.labels
            assert not new & (self.labels | self.retired)
            self.labels, self.retired = (self.labels | new) - gone, self.retired | gone
            heir = event.cluster if event.kind == "merged" else -1
            assert (self.model.resolve(sorted(gone)) == heir).all()

    @invariant()
    def equals_a_fresh_dbscan(self):
        ids, points, labels = self.model.snapshot()
        assert ids.tolist() == self.model.live_ids_.tolist() == list(self.live)
        assert_array_equal(labels, self.model.live_labels_)
        sizes = {cluster.label: cluster.size for cluster in self.model.clusters_}
        assert sizes == {label: np.sum(labels == label) for label in self.labels}
        if not self.live:
            return
        assert_array_equal(points, [row for _, _, row in self.live.values()])
        distances, eps = cdist(points, points), self.model.eps
        fresh = sklearn.cluster.DBSCAN(
            eps, min_samples=self.model.min_samples, metric="precomputed"
        )
        cores = fresh.fit(distances).core_sample_indices_
        assert_array_equal(labels < 0, fresh.labels_ < 0)
        pairs = set(zip(labels[cores], fresh.labels_[cores], strict=True))
        assert len(pairs) == len(self.labels) == len(set(fresh.labels_) - {-1})
        for label, row in zip(labels, distances, strict=True):
            assert label == -1 or label in labels[cores][row[cores] <= eps]
        nearest = distances[:, cores].min(axis=1, initial=np.inf)
        assert_allclose(self.model.score_samples(points), -nearest)


TestWindow = Window.TestCase
TestWindow.settings = settings(max_examples=60, stateful_step_count=30)


def told(model):
    return [(event.kind, event.cluster, event.others) for event in model.events_]


def column(*values):
    return np.reshape(values, (-1, 1))


def test_one_insertion_makes_far_apart_cores():
    model = shoal.IncrementalDBSCAN(1, 4).partial_fit(column(-2, -2, -1, 1, 2, 2))
    assert model.learn_one([0]) == 0
    assert model.live_labels_.tolist() == [0, 0, 0, 1, 1, 1, 0]
    assert told(model) == [("born", 0, ()), ("born", 1, ())]


def test_one_deletion_splits_two_clusters_at_once():
    # Two lines. The point between them is no core, but each middle point needs it.
    lines = [[x, y] for y in (-1, 1) for x in (-2, -2, -2, -1, 0, 1, 2, 2)]
    model = shoal.IncrementalDBSCAN(1, 4).partial_fit([*lines, [0, 0]])
    assert model.labels_.tolist() == [0] * 8 + [1] * 8 + [0]
    model.delete([16])
    assert told(model) == [
        ("split", 0, (model.labels_of(7),)),
        ("split", 1, (model.labels_of(15),)),
    ]
    assert model.labels_of([0, 8]).tolist() == [0, 1]


def test_a_border_point_loses_its_only_core():
    model = shoal.IncrementalDBSCAN(1, 4).partial_fit(column(0, 0, 0, 0, 1, 2))
    assert model.point_types_[-2:].tolist() == ["core", "border"]
    assert model.delete(4).live_labels_.tolist() == [0, 0, 0, 0, -1]
    assert told(model) == []


def test_the_larger_side_keeps_the_label():
    model = shoal.IncrementalDBSCAN(1, 2).partial_fit(column(0, 1, 3, 4, 5))
    stored = model.labels_
    model.learn_one([2], id=100)
    assert told(model) == [("merged", 1, (0,))]
    assert (model.events_[0].weight, model.events_[0].center) == (6, [2.5])
    assert model.resolve(stored).tolist() == [1] * 5
    assert told(model.partial_fit([[2.0]], ids=[100])) == []
    assert told(model.delete([100])) == [("split", 1, (2,))]
    assert told(model.delete([2, 3])) == [("died", 1, ())]
    assert model.resolve([0, 1, 2, -1]).tolist() == [-1, -1, 2, -1]


@pytest.mark.parametrize("moves", [True, False])
def test_labels_last_when_every_point_is_replaced(moves):
    random, centers = np.random.default_rng(0), np.repeat([[0, 0], [30, 0], [60, 0]], 100, axis=0)
    model = shoal.IncrementalDBSCAN(3, window=300).partial_fit(random.normal(centers))
    for step in range(1, 6):
        ids = random.permutation(300)
        rows = random.normal(centers[ids]) + 50 * step * moves
        model.partial_fit(rows, ids=ids if moves else None)
        assert_array_equal(model.labels_, ids // 100)
        assert told(model) == []


def test_a_cluster_that_stays_keeps_its_label_and_a_new_one_gets_a_new_one():
    model = shoal.IncrementalDBSCAN(1, 3, window=20).partial_fit(np.tile(column(0, 10), (10, 1)))
    model.fit_stream(np.tile(column(10, 20), (20, 1)), chunk_size=3)
    assert model.predict(column(0, 10, 20)).tolist() == [-1, 1, 2]


def test_bad_ids_change_nothing():
    model = shoal.IncrementalDBSCAN(1, 2).partial_fit(column(0, 0, 5), ids=[7, -2, 2**63 - 1])
    before = pickle.dumps(model)
    for call in model.delete, model.labels_of:
        with pytest.raises(KeyError, match="8"):
            call([7, 8])
    for ids in [1.5], ["a"], [1, 2], [2**63], None:
        with pytest.raises(ValueError, match="ids"):
            model.partial_fit([[0]], ids=ids)
    assert pickle.dumps(model) == before
    with pytest.raises(KeyError):
        shoal.IncrementalDBSCAN().delete([0])


def test_fitted_rows_are_current_when_time_begins():
    noon, minute = np.datetime64("2027-01-01T12:00"), np.timedelta64(1, "m")
    model = shoal.IncrementalDBSCAN(1, 2, window=4, max_age=timedelta(minutes=15))
    assert model.fit(column(9, 0, 0, 5, 5)).labels_.tolist() == [-1, 0, 0, 1, 1]
    model.partial_fit([[5]], timestamps=noon).partial_fit([[5]], timestamps=noon + 15 * minute)
    assert model.live_ids_.tolist() == [3, 4, 5, 6]
    assert model.advance(noon + 16 * minute).live_ids_.tolist() == [6]
    assert model.advance(noon + 10**6 * minute).snapshot().points.shape == (0, 1)
    assert model.predict([[5]]).tolist() == [-1]


def test_max_age_counts_rows_without_timestamps():
    model = shoal.IncrementalDBSCAN(1, 2, max_age=3).fit_stream(column(*range(10)), chunk_size=3)
    assert model.live_ids_.tolist() == [6, 7, 8, 9]


def test_merge_brings_both_windows_to_the_later_clock():
    ours, theirs = (shoal.IncrementalDBSCAN(1, 2, max_age=10) for _ in range(2))
    ours.partial_fit(column(0, 0, 0), timestamps=[0, 6, 9])
    theirs.partial_fit(column(5, 5), timestamps=[7, 15], ids=[10, 11])
    ids, _, labels = ours.merge(theirs).snapshot()
    assert (ids.tolist(), labels.tolist()) == ([1, 10, 2, 11], [0, 1, 0, 1])
    assert ours.partial_fit([[0]], timestamps=15).ids_.tolist() == [12]


def test_a_window_that_shrinks_goes_on():
    X = np.random.default_rng(0).random((6000, 2))
    model = shoal.IncrementalDBSCAN(0.05).partial_fit(X[:5000])
    for first in range(0, 4900, 20):
        model.delete(np.arange(first, first + 20))
    labels = model.fit_stream(X[5000:], chunk_size=20).live_labels_
    assert_array_equal(labels < 0, shoal.DBSCAN(0.05).fit_predict(X[4900:]) < 0)
