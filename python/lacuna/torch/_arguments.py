"""Names the argument of a wrong type, at no cost to a call that succeeds."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ._exchange import opaque

_F = TypeVar("_F", bound=Callable[..., Any])

# The annotations that are checked, each with the names of the classes that satisfy it.
_CLASSES = {
    name: {name}
    for name in (
        "CoordinateSet",
        "Geometry",
        "Matrices",
        "PointCloud",
        "RowMap",
        "SparseTensor",
        "Tensor",
    )
} | {"None": {"NoneType"}, "_native.Pattern": {"Pattern"}}


def check_type(operation: str, what: str, given: object, annotation: str) -> None:
    """`annotation` is a class or a union of them, as the source spells it."""
    choices = annotation.split(" | ")
    own = {base.__name__ for base in type(given).__mro__}
    if all(choice in _CLASSES and not _CLASSES[choice] & own for choice in choices):
        raise TypeError(
            f"lacuna::{operation}: got a {type(given).__name__} as {what}, expected a "
            + " or ".join(choices)
        ) from None


def check_types(function: Callable[..., Any], given: dict[str, Any]) -> None:
    operation = function.__qualname__.removesuffix(".__init__")
    for name, annotation in inspect.unwrap(function).__annotations__.items():
        if name in given:
            check_type(operation, name, given[name], annotation)


def public(function: _F) -> _F:
    """As `opaque`, and if the function trips over an argument, the exception says which."""

    @functools.wraps(function)
    def explained(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except (AttributeError, TypeError):
            names = inspect.signature(function).parameters
            check_types(function, {**dict(zip(names, arguments)), **options})
            raise

    return opaque(cast(_F, explained))
