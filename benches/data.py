"""Inputs for the benchmarks. Generated clusters overlap, since separated ones flatter pruning."""

import argparse
import os
from pathlib import Path

import numpy as np


class MissingDataError(Exception):
    pass


def blobs(rows, width, clusters, spread=1.0, dtype=np.float32):
    """Gaussian clusters of unit variance, whose centres have a deviation of `spread`."""
    random = np.random.default_rng(0)
    centers = spread * random.normal(size=(clusters, width))
    noise = random.standard_normal((rows, width), dtype=dtype)
    return noise + centers.astype(dtype)[random.integers(clusters, size=rows)]


def uniform(rows, width, dtype=np.float32):
    return np.random.default_rng(0).random((rows, width), dtype=dtype)


def embeddings(rows, width, topics):
    """Unit vectors around topics of uneven size, with most variance in a few directions."""
    random = np.random.default_rng(0)
    spectrum = (1 + np.arange(width, dtype=np.float32)) ** -0.4
    centers = random.standard_normal((topics, width), dtype=np.float32)
    topic = random.choice(topics, size=rows, p=random.dirichlet(np.ones(topics)))
    X = (0.6 * centers[topic] + random.standard_normal((rows, width), dtype=np.float32)) * spectrum
    X = X @ np.linalg.qr(random.normal(size=(width, width)))[0].astype(np.float32)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def places(rows):
    """Latitudes and longitudes scattered around the airports of the airportsdata package."""
    import airportsdata

    random = np.random.default_rng(0)
    airports = np.array([(each["lat"], each["lon"]) for each in airportsdata.load().values()])
    scattered = random.choice(airports, rows) + random.normal(0, 0.1, size=(rows, 2))
    return np.clip(scattered, (-90, -180), (90, 180))


def digit_images(rows):
    """scikit-learn's digits, enlarged to 28 by 28 pixels and jittered."""
    from sklearn.datasets import load_digits

    random = np.random.default_rng(0)
    small = load_digits().images[random.integers(1797, size=rows)]
    large = np.pad(np.kron(small, np.ones((3, 3))), ((0, 0), (2, 2), (2, 2)))
    moved = [np.roll(image, random.integers(-2, 3, size=2), axis=(0, 1)) for image in large]
    return np.reshape(moved, (rows, 784)).astype(np.float32)


def pixels(photograph="china.jpg"):
    """The pixels of one of scikit-learn's sample photographs, in scan order."""
    from sklearn.datasets import load_sample_image

    return load_sample_image(photograph).reshape(-1, 3).astype(np.float32) / 255


def public(name, part="data"):
    """A set from M. Gagolewski's clustering benchmark suite, in the folder that --data names."""
    path = Path(os.environ.get("SHOAL_BENCH_DATA", ""), f"{name}.{part}.gz")
    if not path.exists():
        raise MissingDataError(f"needs --data with {path.name}")
    return np.loadtxt(path)


def labelled(*names):
    """The name, rows and labels of each of these public sets that is there."""
    for name in names:
        try:
            yield name, public(name), public(name, "labels").astype(int)
        except MissingDataError as error:
            print(f"{name}: {error}")


def take_folder(description):
    """Reads --data from the command line."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", default="", help="a folder of public clustering data")
    os.environ["SHOAL_BENCH_DATA"] = parser.parse_args().data


def inertia(X, centers):
    """The cost of centres, computed the same way for every contender."""
    middle = X.mean(axis=0, dtype=np.float64)
    centers = np.asarray(centers, dtype=np.float64) - middle
    total = 0.0
    for start in range(0, len(X), 8192):
        rows = X[start : start + 8192] - middle
        squares = (centers**2).sum(axis=1) - 2 * rows @ centers.T
        total += squares.min(axis=1).sum() + (rows**2).sum()
    return total


def articles(rows, topics, words=150, vocabulary=100_000):
    """TF-IDF of texts whose words follow Zipf's law, a fifth in their topic's order."""
    from scipy.sparse import csr_matrix
    from sklearn.feature_extraction.text import TfidfTransformer

    random = np.random.default_rng(0)
    lengths = 5 + random.geometric(1 / words, size=rows)
    owners = np.repeat(np.arange(rows), lengths)
    ranks = (vocabulary ** random.random(len(owners))).astype(int)
    shifts = random.integers(vocabulary, size=topics)[random.integers(topics, size=rows)]
    terms = np.where(random.random(len(ranks)) < 0.2, (ranks + shifts[owners]) % vocabulary, ranks)
    counts = csr_matrix((np.ones(len(terms)), (owners, terms)))
    return TfidfTransformer(sublinear_tf=True).fit_transform(counts)


def docstrings(hashed=False):
    """TF-IDF of the words and word pairs in the docstrings of four libraries, in order."""
    import ast
    import importlib.util

    from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer

    texts = []
    for package in "numpy", "pandas", "scipy", "sklearn":
        for path in sorted(Path(importlib.util.find_spec(package).origin).parent.rglob("*.py")):
            if "tests" not in path.parts:
                nodes = ast.walk(ast.parse(path.read_bytes()))
                named = (it for it in nodes if isinstance(it, (ast.FunctionDef, ast.ClassDef)))
                texts += filter(None, map(ast.get_docstring, named))
    if hashed:
        return HashingVectorizer(alternate_sign=False).transform(texts)
    return TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit_transform(texts)
