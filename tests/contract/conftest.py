"""The contract of every estimator. Each class that `shoal` exports is held to it, unlisted."""

import inspect

import numpy as np
import pytest

import shoal

ESTIMATORS = [
    value
    for value in (getattr(shoal, name) for name in shoal.__all__)
    if inspect.isclass(value) and shoal.Estimator in value.__mro__[1:]
]
# What suits the `X` fixture, for estimators that have these parameters.
# With so low an m, memberships in its clusters are crisp.
SETTINGS = {"n_clusters": 3, "random_state": 0, "eps": 6, "min_samples": 1, "m": 1.05}
SETTINGS |= {"min_cluster_size": 3, "cluster_method": "dbscan", "min_weight": 1e-9}
SETTINGS |= {"cell_size": 4, "n_intervals": 2, "bounds": [-10, 30], "threshold": 1}
# Other names for the same idea.
ALIASES = {"n_components": "n_clusters", "bandwidth": "eps", "cluster_selection_epsilon": "eps"}


@pytest.fixture(params=ESTIMATORS, ids=lambda cls: cls.__name__)
def cls(request):
    return request.param


@pytest.fixture
def make(cls):
    """Makes the estimator with those of the given parameters that it has."""

    def make(**parameters):
        given = SETTINGS | parameters
        given = {alias: given[name] for alias, name in ALIASES.items()} | given
        return cls(**{name: given[name] for name in given.keys() & cls().get_params().keys()})

    return make


@pytest.fixture
def needs(cls):
    """Skips the test unless the estimator has one of these parameters."""

    def needs(*names):
        if not cls().get_params().keys() & names:
            pytest.skip(f"{cls.__name__} has no {' or '.join(names)}")

    return needs


@pytest.fixture(params=["fit", "partial_fit"])
def call(request):
    """The name of each call that learns a matrix."""
    return request.param


@pytest.fixture
def settled():
    """The model once its clusters are up to date, which some are only now and then."""
    return lambda model: model.refresh() if hasattr(model, "refresh") else model


@pytest.fixture
def has_means(cls):
    """Whether a cluster's centre is the mean of its rows, and its spread is about that."""
    return cls.__name__ not in ("CLARA", "CLARANS", "CLIQUE", "KMedians", "KMedoids")


@pytest.fixture
def numbered():
    """Rows as a source whose ids begin at `first`, since models that merge must share none."""
    return lambda rows, first: shoal.Chunk(rows, ids=first + np.arange(len(rows)))


@pytest.fixture
def saved(tmp_path):
    """The bytes of a model's file, which hold all its state."""

    def saved(model):
        model.save(tmp_path / "state")
        return (tmp_path / "state").read_bytes()

    return saved


@pytest.fixture
def table():
    """A row of weight, spread and centre for each cluster, in an order that ignores labels."""

    def table(model):
        rows = np.array([[each.weight, each.spread, *each.center] for each in model.clusters_])
        return rows[np.argsort(rows[:, 2:] @ np.pi ** np.arange(rows.shape[1] - 2))]

    return table
