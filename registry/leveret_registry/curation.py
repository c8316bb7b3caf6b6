"""What a model's owner does to it afterwards: aliases, descriptions, tags and deleting."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import sqlalchemy as sa

from leveret_core import limits
from leveret_registry import changes
from leveret_registry.catalogue import LATEST, find
from leveret_registry.problems import Problem, forbidden
from leveret_registry.tables import aliases, conversions, parts, versions

_LIKE_A_VERSION = re.compile(rf"{LATEST}|v?\d+", re.IGNORECASE)


def set_alias(
    connection: sa.Connection, name: str, alias: str, wanted: str, principal: str, expected: int | None = None
) -> dict[str, Any]:
    row = find(connection, name, wanted, principal)
    _check_owner(row, principal, "move its aliases")
    if _LIKE_A_VERSION.fullmatch(alias):
        message = f"'{alias}' would be taken for a version. Choose an alias such as 'champion'."
        raise Problem(422, "bad_alias", message)
    previous = _move(connection, name, alias, row.number, principal, expected)
    return {"model": f"{name}/{row.number}", "alias": alias, "version": row.number, "previous": previous}


def remove_alias(
    connection: sa.Connection, name: str, alias: str, principal: str, expected: int | None = None
) -> None:
    row = find(connection, name, LATEST, principal)
    _check_owner(row, principal, "move its aliases")
    if _move(connection, name, alias, None, principal, expected) is None:
        raise Problem(404, "unknown_version", f"'{name}' has no alias '{alias}'.")


def describe(
    connection: sa.Connection,
    row: Any,
    principal: str,
    description: str | None,
    tags: Mapping[str, str | None],
) -> None:
    """Set the description if one is given, and merge in the tags. A tag of None is removed."""
    _check_owner(row, principal, "describe it")
    merged = {key: value for key, value in {**row.tags, **tags}.items() if value is not None}
    if len(merged) > limits.TAGS:
        raise Problem(422, "too_large", f"A version can have {limits.TAGS} tags at most.")
    text = row.description if description is None else description
    this = versions.update().filter_by(name=row.name, number=row.number)
    connection.execute(this.values(tags=merged, description=text))
    note = partial(changes.record, connection, row.name, principal=principal, number=row.number)
    if text != row.description:
        note("description", old=row.description, new=text)
    for tag, value in tags.items():
        if value != row.tags.get(tag):
            note("tag", subject=tag, old=row.tags.get(tag), new=value)


def delete(connection: sa.Connection, row: Any, principal: str) -> None:
    """Remove a version from the catalogue. Its bytes are left for the collector."""
    _check_owner(row, principal, "delete its versions")
    key = {"name": row.name, "number": row.number}
    if named := sorted(connection.scalars(sa.select(aliases.c.alias).filter_by(**key))):
        message = (
            f"{row.name}/{row.number} is in use as @{', @'.join(named)}. Move or remove the alias first."
        )
        raise Problem(409, "version_in_use", message)
    connection.execute(conversions.delete().filter_by(**key))
    changes.record(connection, row.name, "deletion", principal, number=row.number)
    connection.execute(parts.delete().filter_by(job=row.job))
    connection.execute(versions.delete().filter_by(**key))


def _move(
    connection: sa.Connection, name: str, alias: str, number: int | None, principal: str, expected: int | None
) -> int | None:
    """Point an alias at `number`, or at nothing, and return where it pointed before.

    `expected` is where the caller last saw it, with 0 for nowhere.
    """
    key = {"name": name, "alias": alias}
    previous: int | None = connection.scalar(sa.select(aliases.c.number).filter_by(**key))
    if expected is not None and expected != (previous or 0):
        now = f"now points at version {previous}" if previous else "has been removed"
        message = f"Someone has changed {name}@{alias} since you looked: it {now}. Nothing was done."
        raise Problem(409, "alias_moved", message, version=previous)
    if previous != number:
        connection.execute(aliases.delete().filter_by(**key))
        if number is not None:
            connection.execute(aliases.insert().values(**key, number=number))
        changes.record(connection, name, "alias", principal, alias, previous=previous, number=number)
    return previous


def _check_owner(row: Any, principal: str, action: str) -> None:
    if principal != row.owner:
        raise forbidden(f"'{row.name}' belongs to {row.owner}, so {principal} may not {action}.")
