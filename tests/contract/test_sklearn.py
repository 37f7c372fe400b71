import pickle
import warnings

import numpy as np
import pytest
import sklearn.cluster
import sklearn.exceptions
import sklearn.mixture
from sklearn.base import ClusterMixin, clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import shoal


def test_check_estimator(cls):
    # Only a ClusterMixin gets the clustering checks. Pickle must find the class by its name.
    subclass = type(cls.__name__, (cls, ClusterMixin), {"__module__": __name__})
    globals()[cls.__name__] = subclass
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    expected = dict.fromkeys(checks, "depends on the order of rows")
    # The clustering checks set n_clusters, but do not know this name for it.
    count = {"n_components": 3} if hasattr(cls(), "n_components") else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(subclass(**count), expected_failed_checks=expected)
    assert "check_clustering" in {run["check_name"] for run in results if run["status"] == "passed"}


def test_has_the_parameters_and_defaults_of_its_namesake(cls):
    namesake = (vars(sklearn.cluster) | vars(sklearn.mixture)).get(cls.__name__)
    theirs = namesake().get_params() if namesake else {}
    assert theirs.items() <= cls().get_params().items()
    assert repr(cls()) == f"{cls.__name__}()"


def test_clone_is_unfitted(make, X):
    model = make().fit(X)
    copy = clone(model)
    assert copy.get_params() == model.get_params()
    assert not hasattr(copy, "labels_")


def test_pipeline_and_grid_search(make, X):
    pipeline = make_pipeline(StandardScaler(), make())
    assert np.array_equal(pipeline.fit_predict(X), pipeline.predict(X))
    truth = X.argmax(axis=1)
    search = GridSearchCV(make(cell_size=7), {"n_jobs": [1, 2]}, scoring="adjusted_rand_score").fit(
        X, truth
    )
    assert search.best_score_ == 1


def test_not_fitted_error_is_scikit_learns_too(make, X):
    with pytest.raises(sklearn.exceptions.NotFittedError) as caught:
        make().predict(X)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), shoal.NotFittedError)


def test_works_without_loading_optional_packages(cls, run_python):
    code = f"""
        import sys, shoal
        model = shoal.{cls.__name__}()
        assert not hasattr(model, "labels_")
        model.fit([[float(x)] for x in range(50)]).predict([[1.0]])
        shoal.plot, shoal.distributed
        optional = {{"sklearn", "scipy", "pandas", "tqdm", "asyncio", "dask", "matplotlib"}}
        print(sorted(optional & sys.modules.keys()))
    """
    assert run_python(code) == "[]"


def test_every_parameter_is_checked_by_name(make, X, call):
    for name in make().get_params():
        with pytest.raises(ValueError, match=name):
            getattr(make(**{name: object()}), call)(X)
    with pytest.raises(ValueError, match="nonsense"):
        make().set_params(nonsense=1)
