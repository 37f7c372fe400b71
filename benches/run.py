"""Times shoal beside its peers: `python benches/run.py [PATTERN ...] [--data FOLDER]`.

Every contender runs in a process of its own, is warmed up, and is credited with its best time.
Memory is the peak that the first run adds to the process, on Linux. A quality that is a number is a
cost relative to shoal's, such as the inertia on all rows, so above 1 is worse.
"""

import argparse
import contextlib
import fnmatch
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from cases import CASES

LEAST_RUNS = 3
LEAST_SECONDS = 1.5
MOST_SECONDS = 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help=", ".join(CASES))
    parser.add_argument("--data", default="", help="a folder of public clustering data")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--rounds", type=int, default=1, help="turns that each contender gets")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(*options.measure)))
        return
    names = [name for name in CASES if any(fnmatch.fnmatch(name, p) for p in options.patterns)]
    if not names:
        parser.error("no case matches")
    print(f"{'':16}{'time':>11}{'ratio':>9}{'memory':>12}  quality, BLAS")
    for name in names:
        contenders = ["shoal"] if options.alone else CASES[name].contenders
        # Taking turns spreads a busy spell of the machine over everyone.
        rounds = [
            {who: in_new_process(name, who, options.data) for who in contenders}
            for _ in range(options.rounds * (5 if CASES[name].is_cold else 1))
        ]
        report(name, {who: fastest(each[who] for each in rounds) for who in contenders})


def fastest(results):
    return min(results, key=lambda result: result.get("seconds", float("inf")))


def in_new_process(name, contender, folder):
    environment = os.environ | {"SHOAL_BENCH_DATA": folder}
    for pinned in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        environment.pop(pinned, None)
    if contender in ("faiss", "superkmeans") and (kernel := blas_kernel()):
        # They bundle an OpenBLAS too old to recognise new processors.
        environment["OPENBLAS_CORETYPE"] = kernel
    command = [sys.executable, __file__, "--measure", name, contender]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        return {"error": (done.stderr.strip().splitlines() or ["crashed"])[-1]}
    return json.loads(done.stdout.splitlines()[-1])


def blas_kernel():
    import shoal

    return {"avx512": "SkylakeX", "avx2": "Haswell"}.get(shoal.simd_level())


def measure(name, contender):
    case = CASES[name]
    X = case.rows()
    run = case.contenders[contender](X, case.setting)
    before = memory_peak(reset=True)
    seconds, result = timed(run)
    times, memory = [seconds], memory_peak() - before
    # A contender that goes through a stream stops at its end.
    with contextlib.suppress(StopIteration):
        while not case.is_cold and wants_more(times):
            times.append(timed(run)[0])

    from threadpoolctl import threadpool_info

    return {
        "seconds": min(times) / (len(X) if case.per_row else case.steps),
        "bytes": memory,
        "quality": None if result is None else case.quality(X, result),
        "blas": sorted({pool.get("architecture") or "" for pool in threadpool_info()} - {""}),
    }


def wants_more(times):
    return sum(times) < (MOST_SECONDS if len(times) <= LEAST_RUNS else LEAST_SECONDS)


def timed(run):
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def memory_peak(reset=False):
    if sys.platform != "linux":
        return float("nan")
    if reset:
        Path("/proc/self/clear_refs").write_text("5")
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def report(name, results):
    case, ours = CASES[name], results["shoal"]
    if "error" in ours:
        print(f"{name}: not run: {ours['error']}")
        return
    peers = [result for who, result in results.items() if who != "shoal" and "seconds" in result]
    verdict = ""
    if peers:
        ratio = min(peer["seconds"] for peer in peers) / ours["seconds"]
        outcome = "met" if ratio >= case.goal else "MISSED"
        verdict = f": {ratio:.1f}x the fastest peer, goal {case.goal}x {outcome}"
    print(f"{name}{' (per row)' * case.per_row}{' (per step)' * (case.steps > 1)}{verdict}")
    for who, result in results.items():
        if "error" in result:
            print(f"  {who:14} not run: {result['error']}")
            continue
        quality = result["quality"] or ""
        if isinstance(quality, float):
            quality = f"{quality / ours['quality']:.4f}"
        print(
            f"  {who:14}{duration(result['seconds']):>11}"
            f"{result['seconds'] / ours['seconds']:>8.1f}x{result['bytes'] / 2**20:>8.1f} MiB"
            f"  {quality}  {'' if who == 'shoal' else ' '.join(result['blas'])}",
            flush=True,
        )


def duration(seconds):
    units = ((1, "s"), (1e-3, "ms"), (1e-6, "us"), (0, "ns"))
    size, unit = next(pair for pair in units if seconds >= pair[0])
    return f"{seconds / (size or 1e-9):.3g} {unit}"


if __name__ == "__main__":
    main()
