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
SETTINGS = {"n_clusters": 3, "random_state": 0}


@pytest.fixture(params=ESTIMATORS, ids=lambda cls: cls.__name__)
def cls(request):
    return request.param


@pytest.fixture
def make(cls):
    def make(**parameters):
        known = cls().get_params()
        for name in parameters.keys() - known.keys():
            pytest.skip(f"{cls.__name__} has no {name}")
        return cls(**{name: SETTINGS[name] for name in SETTINGS.keys() & known} | parameters)

    return make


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
