import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy

import shoal
from shoal import plot


@pytest.fixture
def ax():
    """Axes that must also render once the test is done."""
    ax = Figure((3, 2), dpi=40).subplots()
    yield ax
    ax.figure.draw_without_rendering()


def test_clusters_has_noise_centres_and_plain_titles(X, ax):
    frame = pd.DataFrame(np.vstack([X, [[9, 9, 9]]]), columns=["$a_{$", "b", "$\\c$"])
    model = shoal.DBSCAN(2).fit(frame)
    assert plot.clusters(frame[frame.columns[::-1]], model, features=("$\\c$", 0), ax=ax) is ax
    points, centers = ax.collections
    assert_array_equal(points.get_offsets()[0], frame[model.labels_ < 0].iloc[0, [2, 0]])
    assert len(np.unique(points.get_facecolors(), axis=0)) == 4
    assert_allclose(centers.get_offsets(), [it.center[[2, 0]] for it in model.clusters_])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("$\\c$", "$a_{$")
    with pytest.raises(ValueError, match="features"):
        plot.clusters(X[:, :1], model.labels_[:-1], ax=ax)
    with pytest.raises(ValueError, match="601"):
        plot.clusters(X, model.labels_, ax=ax)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_ellipses_are_contours_of_the_components(X, ax, kind):
    rows = X[:, :2] @ [[1, 0.8], [0, 2]]
    model = shoal.GaussianMixture(3, covariance_type=kind, random_state=0).fit(rows)
    plot.ellipses(model, deviations=1.5, ax=ax)
    for mean, patch in zip(model.means_, ax.patches, strict=True):
        rim = patch.get_patch_transform().transform([[1, 0], [0, 1], [0.6, -0.8]])
        assert_allclose(model.score_one(mean) - model.score_samples(rim), 1.5**2 / 2, rtol=1e-6)


@pytest.mark.parametrize("cls", [shoal.AgglomerativeClustering, shoal.DivisiveClustering])
@pytest.mark.parametrize("call", ["fit", "fit_stream"])
def test_a_dendrogram_is_scipys_with_a_cut(X, ax, cls, call):
    model = getattr(cls(3, max_subclusters=100), call)(X)
    plot.dendrogram(model, max_leaves=12, ax=ax)
    theirs = hierarchy.dendrogram(model.linkage_matrix_, 12, "lastp", no_plot=True)
    assert [label.get_text() for label in ax.get_xticklabels()] == theirs["ivl"]
    assert len(set(model.cut(height=ax.lines[-1].get_ydata()[0]))) == 3


def test_a_tree_that_is_behind_its_stream_is_refused(X, ax):
    with pytest.raises(ValueError, match="refresh"):
        plot.condensed_tree(shoal.HDBSCAN(10).fit(X).partial_fit(X[:7]), ax=ax)


def test_deep_trees_are_drawn(ax):
    line = np.cumsum(np.arange(3000.0))[:, None]
    assert len(plot.dendrogram(shoal.linkage(line, "single"), ax=ax).get_xticks()) == 40


def test_reachability_has_a_bar_for_each_row(X, ax):
    model = shoal.OPTICS(cluster_method="dbscan", eps=4).fit(X)
    tops = [bar[1, 1] for bar in plot.reachability(model, ax=ax).collections[0].get_segments()]
    assert_allclose(tops[1:], model.reachability_[model.ordering_][1:])
    assert ax.lines[0].get_ydata()[0] == 4


@pytest.mark.parametrize("repeats", [1, 40])
def test_the_condensed_tree_colours_the_chosen_clusters(X, ax, repeats):
    model = shoal.HDBSCAN(30).fit(np.repeat(X[::repeats], repeats, axis=0))
    shapes = plot.condensed_tree(model, ax=ax).collections
    assert len(shapes) == len(set(model.condensed_tree_["parent"]))
    assert len({tuple(it.get_facecolor()[0]) for it in shapes}) == 2 + model.labels_.max()
    assert np.ptp(shapes[0].get_paths()[0].vertices[:, 0]) == len(X)


def test_k_distances_pass_through_the_suggestion(X, ax):
    curve, eps = plot.k_distances(X, 7, metric="manhattan", ax=ax).lines
    assert eps.get_ydata()[0] == shoal.suggest_eps(X, 7, metric="manhattan")
    assert eps.get_ydata()[0] in curve.get_ydata()


def test_silhouettes_show_their_mean(X, ax):
    labels = np.array(["$x", "$y_{$", "z"])[X.argmax(1)]
    plot.silhouettes(X, labels, ax=ax)
    assert ax.lines[0].get_ydata()[0] == pytest.approx(shoal.metrics.silhouette_score(X, labels))
    assert [label.get_text() for label in ax.get_xticklabels()] == sorted(set(labels))


def test_selection_marks_the_choice(X, ax):
    found = shoal.select_k(shoal.KMeans(random_state=0), X, range(1, 6))
    scores, choice = plot.selection(found, ax=ax).lines
    assert_array_equal(scores.get_ydata(), found.scores)
    assert choice.get_xdata()[0] == 3


def test_sizes_follow_a_stream(X, ax):
    steps = shoal.IncrementalDBSCAN(3).stream([X[np.argsort(X.argmax(1))][:500], X[:0], X[:9]])
    plot.sizes(steps, max_clusters=2, ax=ax)
    assert [text.get_text() for text in ax.get_legend().texts] == ["0", "1", "other"]
    assert ax.get_xlim() == (0, 509)
