"""Alters model files past their checksum, and uses whatever then loads.

`python tests/alterations.py [NAME ...]` tries all alterations of each fixture. The tests try some.
"""

import contextlib
import faulthandler
import math
import sys
import tempfile
import warnings
import zlib
from pathlib import Path

import msgpack
import numpy as np
from memory import cap_memory

import shoal

FIXTURES = Path(__file__).parent / "format1"
INTEGERS = [0, 1, 7, 2**31 - 1, 2**32 - 1, 2**63 - 1, 2**64 - 1, -1, -2]
FLOATS = [0.0, -1.0, 1e-320, 1e9, 1e300, -1e300, math.inf, math.nan]


def replacements(value):
    match value:
        case bool():
            return [not value]
        case int():
            return [*INTEGERS, value + 1, value - 1]
        case float():
            return FLOATS
        case list():
            return [[], value[:-1], value + value[-1:], value + value, value[::-1], None]
        case dict():
            return [None]
    return []


def alterations(body):
    """Each field, with a few items of each list, and each value to put there."""
    unvisited = [((), body)]
    while unvisited:
        path, node = unvisited.pop()
        keys = node if isinstance(node, dict) else sorted({0, len(node) // 2, len(node) - 1})
        for key in keys if node else ():
            yield from (((*path, key), node, value) for value in replacements(node[key]))
            if isinstance(node[key], (dict, list)):
                unvisited.append(((*path, key), node[key]))


def use(model, rows):
    """Every kind of call may be refused, but none may do worse."""
    reads = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    calls = [lambda name=name: getattr(model, name) for name in reads]
    for name in "predict", "score_samples", "predict_proba", "transform":
        calls.append(lambda name=name: getattr(model, name)(rows))
    calls += [
        lambda: model.resolve([-1, 0, 1]),
        lambda: model.learn_one(rows[0]),
        lambda: model.partial_fit(rows),
        lambda: model.merge(model),
        lambda: model.refresh(),
        lambda: model.advance(1e6),
        lambda: model.partial_fit(rows[::-1]),
    ]
    for call in calls + calls[: len(reads) + 4]:
        with contextlib.suppress(ValueError, AttributeError, KeyError, MemoryError):
            call()


def try_alterations(fixture, folder, share=1.0):
    """Yields where a file was altered and how, and the function that then tries it."""
    data, random = fixture.read_bytes(), np.random.default_rng(0)
    body, path = msgpack.unpackb(data[12:-4], strict_map_key=False), Path(folder, "altered")
    with np.load(fixture.with_suffix(".npz")) as expected:
        rows = expected["rows"]
    for where, node, value in list(alterations(body["model"])):
        if random.random() < share:
            node[where[-1]], original = value, node[where[-1]]
            altered = data[:12] + msgpack.packb(body)
            node[where[-1]] = original
            path.write_bytes(altered + zlib.crc32(altered).to_bytes(4, "little"))

            def attempt():
                with contextlib.suppress(ValueError), warnings.catch_warnings(action="ignore"):
                    use(shoal.load(path), rows)

            yield f"{fixture.stem} {'.'.join(map(str, where))} = {value!r:.30}", attempt


if __name__ == "__main__":
    if sys.platform == "linux":
        # An allocation that a file can inflate then ends the run. Each thread reserves room too.
        shoal.set_num_threads(2)
        cap_memory(2 << 30)
    for name in sys.argv[1:] or sorted(path.stem for path in FIXTURES.glob("*.shoal")):
        with tempfile.TemporaryDirectory() as place:
            for description, attempt in try_alterations(FIXTURES / f"{name}.shoal", place):
                print(description, flush=True)
                faulthandler.dump_traceback_later(20, exit=True)
                attempt()
