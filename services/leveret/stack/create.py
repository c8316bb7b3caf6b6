"""`leveret init`: a new federation's kit, with fresh secrets throughout."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import yaml
from pydantic import TypeAdapter, ValidationError

from leveret.stack import broker, tls
from leveret.stack.kit import (
    BUCKET,
    CA_FILE,
    LOGS,
    LOOPBACK,
    MINIO,
    OPERATOR,
    POSTGRES,
    RABBITMQ,
    Kit,
    Network,
    Port,
    Record,
)
from leveret.stack.sites import Credentials, write_site
from leveret_core import limits
from leveret_core.errors import InputError
from leveret_core.files import locked, write_private
from leveret_core.jobs.names import ARBITER, PartyName
from leveret_core.site.keys import Keys, write_members
from leveret_core.site.policy import EVERYONE
from leveret_core.transport.bus import CONVERTER, REGISTRY
from leveret_registry import access

_OWN_FOLDERS = (RABBITMQ, MINIO, POSTGRES, REGISTRY, CONVERTER, OPERATOR, LOGS)


def create_federation(folder: Path, parties: Sequence[str], network: Network) -> Kit:
    kit = Kit(folder.absolute())
    sites = _site_names(parties)
    try:
        _refuse_to_overwrite(kit, sites)
        with locked(kit.change_lock, 30):
            _refuse_to_overwrite(kit, sites)  # again, as another `init` may have held the lock
            _write_kit(kit, sites, network)
    except OSError as error:
        message = f"The federation cannot be written there: {error.strerror}."
        raise InputError("unwritable", message, detail=str(error.filename)) from None
    return kit


def check_party_name(name: str) -> None:
    try:
        TypeAdapter(PartyName).validate_python(name)
    except ValidationError as error:
        rule = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError("bad_party", f"'{name[:80]}' cannot name a party: {rule}.") from None
    if name.lower() in _OWN_FOLDERS:
        raise InputError("bad_party", f"'{name}' names a part of the federation. Choose another name.")


def credentials(
    kit: Kit, network: Network, password: str, token: str, login: str, in_kit: bool = True
) -> Credentials:
    """What only ever runs beside the servers reaches them directly. The rest use the public name."""
    beside = login in (ARBITER, CONVERTER) or (in_kit and bool(network.own_hosts))
    return Credentials(
        broker_url=network.broker_url(login, password, inside=beside),
        registry_url=network.registry_url(inside=beside),
        registry_token=token,
        authority=kit.ca_file.read_text() if kit.ca_file else None,
    )


def certify_servers(kit: Kit, network: Network) -> None:
    servers = {
        RABBITMQ: network.broker_host,
        REGISTRY: network.registry_host,
        f"{MINIO}/certs": network.store_host,
        **({POSTGRES: network.database_host} if network.database_host else {}),
    }
    for folder, own_host in servers.items():
        hosts = {"localhost", LOOPBACK, network.local, network.host, own_host or LOOPBACK}
        tls.certify(kit.folder / OPERATOR, kit.folder / folder, hosts)


def _site_names(parties: Sequence[str]) -> list[str]:
    names = [*(party for party in parties if party != ARBITER), ARBITER]
    if len(names) > limits.PARTIES:
        raise InputError("too_large", f"A kit has at most {limits.PARTIES} parties. Let more join later.")
    for index, name in enumerate(names):
        check_party_name(name)
        if name.lower() in map(str.lower, names[:index]):
            raise InputError("bad_party", f"'{name}' is named twice. Names must differ by more than case.")
    return names


def _refuse_to_overwrite(kit: Kit, sites: list[str]) -> None:
    if kit.record_file.exists():
        raise InputError(
            "federation_exists",
            "That folder already holds a federation, which is left as it is. Add a party to it with "
            "`leveret join` and `leveret members add`, or choose another folder.",
        )
    for name in (*sites, *_OWN_FOLDERS):
        path = kit.folder / name
        if path.exists() and (not path.is_dir() or set(path.iterdir()) - {kit.change_lock}):
            raise InputError(
                "federation_exists", f"That folder already has a '{name}'. Move it, or choose another folder."
            )


def _write_kit(kit: Kit, sites: list[str], network: Network) -> None:
    passwords, hashes = {}, {}
    for login in (OPERATOR, REGISTRY, CONVERTER, *sites):
        passwords[login], hashes[login] = broker.new_password()
    if network.tls:
        tls.make_authority(kit.folder / OPERATOR)
        certify_servers(kit, network)

    keys = [Keys.generate(party) for party in sites]
    for own in keys:
        site = kit.site_file(own.party)
        own.save(site.with_name("keys.json"))
        write_members(site.with_name("members.json"), {other.party: other.card for other in keys})
        token = access.grant(kit.access_file, own.party, own.card)
        given = credentials(kit, network, passwords[own.party], token, own.party)
        write_site(site, own.party, given, open_to=EVERYONE)

    token = access.grant(kit.access_file, CONVERTER)
    converter = credentials(kit, network, passwords[CONVERTER], token, CONVERTER)
    _write_settings(kit, kit.converter_file, converter.model_dump(exclude={"authority"}))
    _write_settings(kit, kit.registry_file, _registry_settings(kit, network, passwords[REGISTRY]))

    record = Record(
        network=network,
        broker_password=passwords[OPERATOR],
        registry_token=access.grant(kit.access_file, OPERATOR),
        logins=hashes,
        sites=sites,
    )
    broker.write_settings(kit.folder / RABBITMQ, network)
    broker.write_definitions(kit, record)
    kit.write(record)


def _write_settings(kit: Kit, path: Path, settings: dict[str, Any]) -> None:
    if kit.ca_file:
        write_private(path.with_name(CA_FILE), kit.ca_file.read_bytes())
    document = {"version": 1, **settings, "ca_file": CA_FILE if kit.ca_file else None}
    write_private(path, yaml.safe_dump(document, sort_keys=False, width=1000))


def _registry_settings(kit: Kit, network: Network, password: str) -> dict[str, Any]:
    return {
        "host": network.listen,
        "port": network.port(Port.REGISTRY),
        **({"tls_cert": "public.crt", "tls_key": "private.key"} if network.tls else {}),
        "access_file": kit.access_file.name,
        "database_url": _prepare_database(kit, network),
        "store": _prepare_store(kit, network),
        "broker_url": network.broker_url(REGISTRY, password, inside=True),
    }


def _prepare_store(kit: Kit, network: Network) -> dict[str, str]:
    user, password = f"leveret-{secrets.token_hex(6)}", f"key-{secrets.token_hex(18)}"
    write_private(
        kit.folder / MINIO / "minio.env",
        f"MINIO_ROOT_USER={user}\nMINIO_ROOT_PASSWORD={password}\nMINIO_UPDATE=off\nMINIO_BROWSER=off\n",
    )
    endpoint = network.http_url(network.store_host or LOOPBACK, Port.STORE)
    return {"endpoint": endpoint, "bucket": BUCKET, "access_key": user, "secret_key": password}


def _prepare_database(kit: Kit, network: Network) -> str:
    if not network.database_host:
        return "sqlite:///registry.db"
    password = secrets.token_hex(24)
    write_private(kit.folder / POSTGRES / "password", password)
    url = f"postgresql+psycopg://leveret:{password}@{network.database_host}:{network.port(Port.DATABASE)}/leveret"
    verify = {"sslmode": "verify-full", "sslrootcert": kit.registry_file.with_name(CA_FILE)}
    return f"{url}?{urlencode(verify, safe='/')}" if network.tls else url
