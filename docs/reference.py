"""Writes the API reference from the docstrings: `python docs/reference.py > docs/reference.md`."""

import inspect
import re

import shoal

EXPORTS = {name: getattr(shoal, name) for name in shoal.__all__ if name != "__version__"}
ESTIMATORS = {name: it for name, it in EXPORTS.items() if hasattr(it, "partial_fit")}


def one_line(text):
    return " ".join(text.split())


def signature(name, function):
    parameters = inspect.signature(function).parameters.values()
    plain = [it.replace(annotation=it.empty) for it in parameters if it.name != "self"]
    return f"`{name}{inspect.Signature(plain)}`"


def describe(thing):
    """The paragraphs of a docstring, and its parameters as a list. Examples are left to `help`."""
    text = (inspect.getdoc(thing) or "").split("Examples\n--------")[0]
    prose, _, parameters = text.partition("Parameters\n----------\n")
    entries = re.findall(r"^(\S[^:\n]*?)(?: : (.*))?$((?:\n    .*)*)", parameters, re.M)
    items = [
        one_line(f"- `{name}`{kind and f' ({kind})'}{about and ':'} {about}")
        for name, kind, about in entries
    ]
    return [one_line(prose), "\n".join(items)]


def members(cls):
    return {name: it for name, it in inspect.getmembers(cls) if not name.startswith("_")}


def listed(found):
    def item(name, member):
        title = f"`{name}`" if isinstance(member, property) else signature(name, member)
        return (
            f"- {title}{': ' * bool(member.__doc__)}{describe(member)[0] if member.__doc__ else ''}"
        )

    is_shown = lambda it: isinstance(it, property) or inspect.isfunction(it)  # noqa: E731
    return "\n".join(item(name, it) for name, it in found.items() if is_shown(it))


def blocks():
    yield "# API reference"
    yield "`docs/reference.py` writes this page from the docstrings. `help` also shows examples."
    first = members(shoal.KMeans)
    common = {
        name: it for name, it in first.items() if all(hasattr(c, name) for c in ESTIMATORS.values())
    }
    yield from ("## Every estimator", listed(common))
    for name, cls in ESTIMATORS.items():
        own = {name: it for name, it in members(cls).items() if common.get(name) is not it}
        yield from (
            f"## {name}",
            signature(name, cls),
            *describe(cls),
            own and "It also has:",
            listed(own),
        )
    yield "## Functions and records"
    for name, thing in sorted(EXPORTS.items(), key=lambda pair: inspect.ismodule(pair[1])):
        if inspect.ismodule(thing):
            yield from (f"## shoal.{name}", describe(thing)[0])
            yield listed({name: getattr(thing, name) for name in thing.__all__})
        elif name not in ESTIMATORS and thing is not shoal.Estimator:
            is_error = inspect.isclass(thing) and issubclass(thing, Exception)
            yield f"{f'`{name}`' if is_error else signature(name, thing)}: {describe(thing)[0]}"
            yield from (describe(thing)[1], inspect.isclass(thing) and listed(members(thing)))


if __name__ == "__main__":
    print("\n\n".join(filter(None, blocks())))
