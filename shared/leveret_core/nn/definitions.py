"""The structure of a network definition, read without torch so that job files and policies can use it.

A network is a sequence of steps: a list, or FATE's object with numbered keys. A step is an entry (a mapping
with `layer` or `op`, and arguments beside it) or another such sequence.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from leveret_core import limits
from leveret_core.errors import InputError
from leveret_core.plain import check_size

Entry = dict[str, Any]
Network = list[dict[str, Any]] | dict[str, Any]

BUNDLED_LOSSES = {("cross_entropy", "CrossEntropyLoss"), ("weighted_loss", "WeightedBCE")}

_NOT_ARGUMENTS = ("layer", "op", "name", "initializer")
_REPEATS = ("num_layers", "num_encoder_layers", "num_decoder_layers")
_POSITION = re.compile(r"([0-9]{1,9})(-|$)")


class Step(NamedTuple):
    """A member of a sequence: its name in the state dict, its definition, and its place for messages."""

    name: str
    definition: Any
    where: str


def bad_network(where: str, problem: str, detail: str | None = None) -> InputError:
    return InputError("bad_network", f"{where}: {problem}", detail=detail)


def kind_of(definition: object) -> str | None:
    """The layer or op that an entry names, or None for anything that is not an entry."""
    kind = definition.get("layer", definition.get("op")) if isinstance(definition, dict) else None
    return kind if isinstance(kind, str) else None


def is_kind(definition: object, *kinds: str) -> bool:
    return (kind_of(definition) or "").casefold() in map(str.casefold, kinds)


def is_layer(definition: object) -> bool:
    """Whether this is one layer or op, as opposed to a sequence."""
    return kind_of(definition) is not None and not is_kind(definition, "Sequential")


def arguments_of(entry: Entry) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in _NOT_ARGUMENTS}


def steps(sequence: Any, where: str) -> list[Step]:
    """The members of a sequence in running order. A lone entry is a sequence of one."""
    if is_kind(sequence, "Sequential"):
        if list(arguments_of(sequence)) != ["layers"]:
            raise bad_network(where, "Sequential takes its steps under 'layers', and no other argument.")
        return steps(sequence["layers"], where)
    if is_layer(sequence):
        sequence = [sequence]
    if isinstance(sequence, list):
        named = [
            (str(member.get("name", at) if kind_of(member) else at), member)
            for at, member in enumerate(sequence)
        ]
    elif isinstance(sequence, dict) and all(isinstance(member, dict | list) for member in sequence.values()):
        named = [(str(key), member) for key, member in sequence.items()]
        positions = {name: int(found[1]) for name, _ in named if (found := _POSITION.match(name))}
        if len(positions) == len(named):
            named.sort(key=lambda pair: positions[pair[0]])
    else:
        raise bad_network(where, "expected a layer such as {layer: ReLU}, an op, or a list of them.")
    if not named:
        raise bad_network(where, "there are no layers. To pass values on unchanged, use {layer: Identity}.")
    if len(dict(named)) < len(named) or any(not name or "." in name for name, _ in named):
        raise bad_network(
            where, "layer names must differ from each other, and cannot be empty or hold a dot."
        )
    return [Step(name, member, _place(where, name, member)) for name, member in named]


def _place(where: str, name: str, member: object) -> str:
    kind = kind_of(member)
    return f"{where}[{name[:60]}]" + (f" ({kind[:60]})" if kind else "")


def layers(sequence: Any, where: str) -> Iterator[Step]:
    """Every layer and op in running order, with nesting flattened."""
    for step in steps(sequence, where):
        if is_layer(step.definition):
            yield step
        else:
            yield from layers(step.definition, step.where)


def nested_arguments(entry: Entry) -> dict[str, Any]:
    """The arguments that are themselves layers, such as a TransformerEncoder's `encoder_layer`."""
    if is_kind(entry, "CustModel"):
        return {}
    return {
        key: value
        for key, value in arguments_of(entry).items()
        if isinstance(value, dict) or (isinstance(value, list) and any(isinstance(v, dict) for v in value))
    }


def check_network(definition: object, where: str) -> None:
    """Refuse a definition whose structure is wrong or too large. Names are checked when it is built."""
    check_size(definition, where)
    _count_layers(definition, where)


def _count_layers(sequence: object, where: str) -> int:
    total = 0
    for _, entry, place in layers(sequence, where):
        if "layer" in entry and "op" in entry:
            raise bad_network(place, "give either 'layer' or 'op', not both.")
        if is_kind(entry, "CustModel"):
            custom_class(entry, "module_name", place)
        inner = sum(_count_layers(value, f"{place}.{key}") for key, value in nested_arguments(entry).items())
        repeats = sum(max(entry[key], 0) for key in _REPEATS if isinstance(entry.get(key), int))
        total += max(repeats, 1) * max(inner, 1)
        if total > limits.LAYERS:
            raise InputError("too_large", f"{where} has more than the limit of {limits.LAYERS} layers.")
    return total


def custom_class(entry: Entry, module_key: str, where: str) -> tuple[str, str]:
    """The module and the class that a CustModel or CustLoss entry names."""
    module, name = entry.get(module_key), entry.get("class_name")
    if not isinstance(module, str) or not isinstance(name, str):
        raise bad_network(where, f"'{module_key}' and 'class_name' are required.")
    module = module.removesuffix(".py")
    parts = [*module.split("."), name]
    # Importing a package's __main__ would run it as a program.
    if len(module + name) > 300 or not all(part.isidentifier() and part != "__main__" for part in parts):
        raise bad_network(where, f"'{module_key}' and 'class_name' must be names as Python imports them.")
    if not isinstance(entry.get("param") or {}, dict):
        raise bad_network(where, "'param' must be a mapping of the class's arguments.")
    return module, name


def custom_modules(*definitions: object) -> set[str]:
    """The modules that building these networks and losses would import. FATE's bundled losses need none."""
    found = set()
    pending = list(definitions)
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending.extend(value)
        elif isinstance(value, dict):
            if is_kind(value, "CustModel"):
                found.add(custom_class(value, "module_name", "CustModel")[0])
            elif str(value.get("loss_fn")).casefold() == "custloss":
                named = custom_class(value, "loss_module_name", "loss")
                if named not in BUNDLED_LOSSES:
                    found.add(named[0])
            else:
                pending.extend(value.values())
    return found


def module_allowed(name: str, allowed: Sequence[str]) -> bool:
    """Whether a policy's list covers a module: by its name, by `package.*` above it, or by `*`."""
    return any(
        pattern in ("*", name) or (pattern.endswith(".*") and name.startswith(pattern[:-1]))
        for pattern in allowed
    )
