"""A site's own classes. No code travels: a definition names a module, and the site's policy must list it."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType

from torch import nn

from leveret_core.errors import RefusedError, suggestion
from leveret_core.nn.arguments import blamed_on
from leveret_core.nn.definitions import Entry, arguments_of, bad_network, custom_class, module_allowed
from leveret_core.user_modules import import_users

# A module that has an entry under this attribute is described by it, where introspection could not do.
DEFINITION = "leveret_definition"


def import_custom(module_name: str, where: str, allowed_modules: Sequence[str]) -> ModuleType:
    if not module_allowed(module_name, allowed_modules):
        raise RefusedError(
            "custom_module_refused",
            f"{where}: the module '{module_name}' is not in the site file's policy.custom_modules.",
        )
    with blamed_on(where, f"the module '{module_name}' cannot be imported at this site", private=True):
        return import_users(module_name)


def build_custom(entry: Entry, module_key: str, where: str, allowed_modules: Sequence[str]) -> nn.Module:
    """An instance of the class that a CustModel or CustLoss entry names."""
    module_name, class_name = custom_class(entry, module_key, where)
    known = (module_key, "class_name", "param")
    for key in arguments_of(entry).keys() - {"loss_fn", *known}:
        hint = suggestion(str(key), known) or " The class's own arguments go under 'param'."
        raise bad_network(where, f"unknown key '{str(key)[:60]}'.{hint}")
    module = import_custom(module_name, where, allowed_modules)
    classes = {
        name: member
        for name, member in vars(module).items()
        if isinstance(member, type) and issubclass(member, nn.Module)
    }
    if class_name not in classes:
        hint = suggestion(class_name, classes)
        raise bad_network(where, f"'{module_name}' has no torch.nn.Module class named '{class_name}'.{hint}")
    with blamed_on(where, f"{class_name} cannot be built from 'param'", private=True):
        instance = classes[class_name](**entry.get("param") or {})
    setattr(instance, DEFINITION, entry)
    return instance
