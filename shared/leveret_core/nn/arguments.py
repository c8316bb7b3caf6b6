"""Calling a torch class or function with arguments that someone else wrote.

Names and types are checked against the signature first, since torch takes `bias: "no"` for true and reports
a misspelt key without its layer. Only numbers, flags, text and short lists of numbers get through.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from torch import nn

from leveret_core.errors import LeveretError, suggestion
from leveret_core.nn.definitions import bad_network

_LONGEST_LIST = 64
_NEVER_GIVEN = ("params", "tensor", "generator")
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "bool": ((bool,), "true or false"),
    "int": ((int,), "a whole number"),
    "float": ((int, float), "a number"),
    "str": ((str,), "text"),
}


def look_up(name: object, known: Collection[str], what: str, where: str) -> str:
    """The known name that `name` spells, in any letter case."""
    for candidate in known:
        if candidate.casefold() == str(name).casefold():
            return candidate
    raise bad_network(where, f"unknown {what} '{str(name)[:60]}'.{_hint(str(name), known)}")


def _hint(name: str, known: Collection[str]) -> str:
    listed = f" The choices are: {', '.join(known)}." if 0 < len(known) <= 30 else ""
    return suggestion(name, known) or listed


def parameters_of(target: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The arguments that can be given by name."""
    if isinstance(target, type) and issubclass(target, nn.RNNBase) and target is not nn.RNNBase:
        # RNN, GRU and LSTM declare *args and **kwargs, and hand them to their base.
        found = {name: value for name, value in parameters_of(nn.RNNBase).items() if name != "mode"}
        if target is nn.RNN:
            found["nonlinearity"] = parameters_of(nn.RNNCell)["nonlinearity"]
        return found
    # A deprecated class shows the signature of the wrapper that warns, so ask its __init__.
    signature = inspect.signature(
        inspect.getattr_static(target, "__init__") if isinstance(target, type) else target
    )
    return {
        name: parameter
        for name, parameter in signature.parameters.items()
        if name != "self" and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }


def checked(
    target: Callable[..., Any], given: Mapping[str, Any], where: str, ready: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Keyword arguments for `target`: `given`, once checked, and `ready`, which our own code made."""
    parameters = parameters_of(target)
    arguments = dict(ready or {})
    for name, value in given.items():
        if name in arguments and name not in _NEVER_GIVEN:
            continue
        if name not in parameters or name in _NEVER_GIVEN:
            public = [known for known in parameters if not known.startswith("_") and known not in arguments]
            raise bad_network(where, f"unknown argument '{str(name)[:60]}'.{_hint(str(name), public)}")
        value = _as_meant(parameters[name], value)
        if value is not None or parameters[name].default is inspect.Parameter.empty:
            _check_value(parameters[name], value, where)
        elif _type_name(parameters[name]) in _TYPES and name != "momentum":
            continue  # A null where torch takes none means the default.
        arguments[name] = tuple(value) if isinstance(value, list) else value
    for name, parameter in parameters.items():
        if parameter.default is inspect.Parameter.empty and name not in arguments:
            raise bad_network(where, f"'{name}' is required.")
    return arguments


def _type_name(parameter: inspect.Parameter) -> str:
    declared = parameter.annotation
    if declared is inspect.Parameter.empty and isinstance(parameter.default, bool | float | str):
        declared = type(parameter.default)
    return declared.__name__ if isinstance(declared, type) else str(declared)


def _as_meant(parameter: inspect.Parameter, value: Any) -> Any:
    """A number that was typed in quotes, or a whole one with a point."""
    declared = _type_name(parameter)
    if isinstance(value, str) and "str" not in declared:
        with suppress(ValueError):
            value = float(value)
    whole = isinstance(value, float) and value.is_integer()
    return int(value) if whole and "int" in declared and "float" not in declared else value


def _check_value(parameter: inspect.Parameter, value: object, where: str) -> None:
    name, declared = parameter.name, _type_name(parameter)
    if name.startswith("_") or name in ("device", "process_group"):
        raise bad_network(where, f"'{name}' cannot be set in a definition. Leave it out.")
    if declared in _TYPES and name != "dilation":  # Declared as one number in a class that takes several.
        types, words = _TYPES[declared]
        if type(value) not in types:
            raise bad_network(where, f"'{name}' must be {words}.")
    if isinstance(value, str) and "str" not in declared and not isinstance(parameter.default, str):
        raise bad_network(where, f"'{name}' cannot be text.")
    items = value if isinstance(value, list | tuple) else [value]
    if len(items) > _LONGEST_LIST or not all(
        item is None or isinstance(item, int | float | str) for item in items
    ):
        raise bad_network(where, f"'{name}' must be a plain value, or a list of {_LONGEST_LIST} at most.")
    if any(isinstance(item, float) and not math.isfinite(item) for item in items):
        raise bad_network(where, f"'{name}' is not a number.")


@contextmanager
def blamed_on(where: str, problem: str, *, private: bool = False) -> Iterator[None]:
    """Report whatever torch raises as a fault of the definition at `where`.

    With `private`, the cause may quote rows or paths, so only the party that met it is told.
    """
    try:
        yield
    except LeveretError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:300].rstrip(".") or type(error).__name__
        if private:
            raise bad_network(where, f"{problem} ({type(error).__name__}).", cause) from error
        raise bad_network(where, f"{problem}: {cause}{'' if cause.endswith('?') else '.'}") from error
