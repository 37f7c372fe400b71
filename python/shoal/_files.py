"""Model files: parameters as JSON beside the core's state. Reading one runs no code from it."""

from __future__ import annotations

import os
import warnings
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import shoal
from shoal import _core
from shoal._arrays import as_rows, is_sparse
from shoal._frames import is_frame
from shoal._names import as_names, named, names_of
from shoal._rules import MEMORY

if TYPE_CHECKING:
    from shoal._types import Path


_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class Saved(NamedTuple):
    estimator: str
    parameters: dict[str, Any]
    # What `set_output` asked for.
    output: str | None
    model: _core.Model | None


def write(path: Path, saved: Saved) -> None:
    """Replace the file at `path` whole, or leave it as it was."""
    import json

    name, parameters, output, model = saved
    for key in [key for key, value in parameters.items() if callable(value)]:
        del parameters[key]
        message = f"a model file holds no code, so {key} will load as its default; pickle keeps it"
        warnings.warn(message, stacklevel=3)
    fields = {"estimator": name, "parameters": parameters, "features": model and model.names()}
    fields |= {"output": output} if output else {}
    data = _core.encode(json.dumps(fields, default=_to_json), model)

    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".shoal-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if os.path.exists(target):
                os.chmod(draft, os.stat(target).st_mode & 0o777)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        if os.path.exists(draft):
            os.remove(draft)


def read(path: Path) -> Saved:
    import json

    with open(path, "rb") as file:
        header, model = _core.decode(file.read())
    try:
        fields = json.loads(header, object_hook=_from_json)
        if model is not None and fields["features"] is not None:
            model.adopt_names(as_names(fields["features"]))
        name, parameters = str(fields["estimator"]), dict(fields["parameters"])
        return Saved(name, parameters, fields.get("output"), model)
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"the model file is damaged: bad parameters ({error})") from error


def _to_json(value: Any) -> Any:
    if isinstance(value, timedelta):
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    if isinstance(value, np.timedelta64):
        return {"timedelta64": [int(value.astype(np.int64)), np.datetime_data(value.dtype)]}
    if isinstance(value, shoal.GaussianPrior):
        return {"GaussianPrior": vars(value)}
    if type(value).__name__ == "AgglomerativeClustering":
        return {"AgglomerativeClustering": value.get_params()}
    if MEMORY.allows(value):
        # A cache changes nothing.
        return None
    if is_frame(value) or names_of(value):
        rows = as_rows(value)
        return {"named": [np.asarray(rows), names_of(rows)]}
    if is_sparse(value):
        entries = value.tocoo()
        return {"sparse": [entries.data, entries.row, entries.col, value.shape]}
    if isinstance(value, np.generic):
        # The item of a long double is itself.
        return float(value) if isinstance(value, np.floating) else value.item()
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return {"array": [array.tolist(), array.dtype == np.float32]}
    if isinstance(value, np.random.RandomState):
        return {"RandomState": value.get_state(legacy=False)}
    if isinstance(value, np.random.Generator):
        return {"Generator": value.bit_generator.state}
    raise TypeError(f"a model file cannot hold the parameter value {value!r}")


def _from_json(fields: dict[str, Any]) -> Any:
    match fields:
        case {"timedelta": parts}:
            return timedelta(*parts)
        case {"timedelta64": [count, unit]}:
            return np.timedelta64(count, tuple(unit))
        case {"array": [values, is_float32]}:
            return np.array(values, dtype=np.float32 if is_float32 else None)
        case {"GaussianPrior": parts}:
            return shoal.GaussianPrior(**parts)
        case {"AgglomerativeClustering": parameters}:
            return shoal.AgglomerativeClustering(**parameters)
        case {"named": [rows, names]}:
            return named(np.asarray(rows), names and as_names(names))
        case {"sparse": [values, rows, columns, shape]}:
            from scipy.sparse import coo_array

            return coo_array((values, (rows, columns)), shape=tuple(shape))
        case {"RandomState": state}:
            random_state = np.random.RandomState(_bit_generator(state))
            random_state.set_state(state)
            return random_state
        case {"Generator": state}:
            return np.random.Generator(_bit_generator(state))
    return fields


def _bit_generator(state: dict[str, Any]) -> Any:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError(f"unknown generator {state['bit_generator']!r}")
    # NumPy reads its buffer at these positions unchecked.
    inner = state["state"]
    if not (0 <= dict(inner).get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("a generator's position is out of range")
    generator = getattr(np.random, state["bit_generator"])(0)
    generator.state = state
    return generator
