"""Optional packages, imported when they are first needed."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        message = f"this needs {package}, which shoal's {extra!r} extra installs"
        raise ImportError(message, name=package) from error
