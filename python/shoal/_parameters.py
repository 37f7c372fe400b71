"""scikit-learn's conventions for parameters, without scikit-learn."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from shoal._rules import Rule


class Parameterised:
    """An object whose parameters are the arguments of its constructor, stored untouched."""

    _rules: ClassVar[Mapping[str, Rule]] = {}

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()` as attributes."""
        vars(self).update({name: arguments[name] for name in self._rules})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name."""
        return {name: getattr(self, name) for name in defaults_of(type(self))}

    def set_params(self, **params: Any) -> Self:
        """Change parameters. They are checked when next used."""
        known = defaults_of(type(self))
        for name in params.keys() - known.keys():
            raise ValueError(
                f"Invalid parameter {name!r} for {type(self).__name__}; it has {sorted(known)}"
            )
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def _check_parameters(self) -> None:
        cls: type = type(self)
        for name, rule, default in _checks_of(cls):
            if (value := getattr(self, name)) is not default:
                rule.check(name, value)

    def __repr__(self) -> str:
        defaults = defaults_of(type(self))
        shown = ((name, repr(value)) for name, value in self.get_params().items())
        changed = (f"{name}={text}" for name, text in shown if text != repr(defaults[name]))
        return f"{type(self).__name__}({', '.join(changed)})"


def defaults_of(cls: type) -> dict[str, Any]:
    """The parameters of a class, with their defaults."""
    return _read_signature(cls)


@functools.cache
def _read_signature(cls: type) -> dict[str, Any]:
    parameters = inspect.signature(cls).parameters.values()
    return {
        parameter.name: parameter.default
        for parameter in parameters
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


@functools.cache
def _checks_of(cls: Any) -> list[tuple[str, Rule, object]]:
    """Each rule, and the default if it allows that. Checking those would take half a tiny fit."""
    defaults, checks = defaults_of(cls), []
    for name, rule in cls._rules.items():
        default = defaults.get(name)
        checks.append((name, rule, default if rule.allows(default) else object()))
    return checks
