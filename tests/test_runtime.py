import pytest

import shoal

LEVELS = ["baseline", "avx2", "avx512"]


def test_every_simd_level_gives_the_same_lloyd_result(run_python):
    code = """
        import hashlib, numpy as np, shoal
        digest = hashlib.sha256()
        for rows, width, k in (20_000, 2, 90), (3000, 21, 19), (900, 140, 40):
            for dtype in np.float32, np.float64:
                X = np.random.default_rng(0).integers(40, size=(rows, width)).astype(dtype)
                model = shoal.KMeans(k, init=X[:k], max_iter=8).fit(X)
                for array in model.labels_, model.cluster_centers_, model.score_samples(X):
                    digest.update(array)
        print(shoal.simd_level(), digest.hexdigest())
    """
    used, digests = zip(*(run_python(code, SHOAL_SIMD=cap).split() for cap in LEVELS), strict=True)
    assert len(set(digests)) == 1
    assert used[0] in ("baseline", "neon")
    assert used[1] != "avx512"


@pytest.mark.parametrize("variable", ["SHOAL_SIMD", "SHOAL_NUM_THREADS"])
def test_a_bad_variable_is_named(run_python, variable):
    code = """
        try:
            import shoal
        except ValueError as error:
            print(error)
    """
    assert run_python(code, **{variable: "many"}).startswith(variable)


def test_the_number_of_threads_can_be_set_and_restored(run_python):
    code = """
        import shoal
        for count in 7, None:
            shoal.set_num_threads(count)
            print(shoal.get_num_threads())
    """
    assert run_python(code, SHOAL_NUM_THREADS="3").split() == ["7", "3"]
    with pytest.raises(ValueError, match="threads"):
        shoal.set_num_threads(0)
