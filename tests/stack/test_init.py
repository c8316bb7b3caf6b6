import re
import socket

import pika
import pytest

from leveret.stack.kit import DEFAULT_BASE_PORT, Kit
from leveret.stack.sites import Credentials, update_credentials
from leveret_core.errors import InputError
from leveret_core.site.file import load_site
from leveret_registry.access import Access
from leveret_registry.settings import load_settings
from tests.support.servers import free_ports
from tests.support.stack import answer, command


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "words",
    [
        "--party bank --party bureau",
        "--party bank bureau",
        "--party bank,bureau",
        "--party bank, bureau --party arbiter",
    ],
)
def test_parties_may_be_named_in_any_usual_way(tmp_path, words):
    assert set(answer("init", tmp_path, *words.split())["sites"]) == {"bank", "bureau", "arbiter"}


def test_a_site_knows_its_peers_and_starts_with_a_careful_policy(tmp_path):
    command("init", tmp_path, "--party", "bank", "007", "true")
    site, peer = load_site(tmp_path / "bank/site.yaml"), load_site(tmp_path / "007/site.yaml")
    assert site.members == peer.members == load_site(tmp_path / "true/site.yaml").members
    assert site.members["007"] == peer.keys.card
    assert (site.datasets, site.policy.submitters, site.policy.allow_serving) == ({}, ["*"], True)
    assert not site.policy.allow_unencrypted and not site.policy.allow_unprotected_labels
    parameters = pika.URLParameters(site.broker_url)
    assert (parameters.host, parameters.port, parameters.ssl_options) == (
        "127.0.0.1",
        DEFAULT_BASE_PORT,
        None,
    )
    access = Access(load_settings(tmp_path / "registry/registry.yaml").access_file)
    assert access.principal(site.registry_token) == "bank"


def test_every_secret_is_fresh_private_and_in_its_owners_folder_alone(tmp_path):
    found = []
    for name in ("one", "two"):
        kit = tmp_path / name
        command("init", kit, "--party", "bank", "bureau", "--tls", "--database-host", "localhost")
        files = {path: content for path, content in contents(kit).items() if content}
        assert {path.stat().st_mode & 0o777 for path in files} == {0o600}
        site, registry = load_site(kit / "bank/site.yaml"), load_settings(kit / "registry/registry.yaml")
        holders = {
            pika.URLParameters(site.broker_url).credentials.password: {"bank"},
            site.registry_token: {"bank"},
            Kit(kit).read().broker_password: {"operator"},
            registry.store.secret_key: {"minio", "registry"},
            (kit / "postgres/password").read_text(): {"postgres", "registry"},
            (kit / "rabbitmq/.erlang.cookie").read_text(): {"rabbitmq"},
            (kit / "operator/ca.key").read_text(): {"operator"},
        }
        for secret, folders in holders.items():
            assert len(secret) >= 32
            assert {path.parent.name for path in files if secret.encode() in files[path]} == folders
        found += holders
    assert len(set(found)) == len(found)


def test_an_existing_federation_is_never_overwritten(tmp_path):
    command("init", tmp_path, "--party", "bank")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="already holds a federation"):
        command("init", tmp_path, "--party", "bureau")
    assert "Kept" in command("init", tmp_path, "--party", "bureau", "--exist-ok").stdout
    assert contents(tmp_path) == before


def test_a_folder_of_the_users_is_never_written_into(tmp_path):
    (tmp_path / "bank").mkdir()
    (tmp_path / "bank/keys.json").write_text("mine")
    with pytest.raises(InputError, match="already has a 'bank'"):
        command("init", tmp_path, "--party", "bank")
    assert contents(tmp_path) == {tmp_path / "bank/keys.json": b"mine"}


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--party ../bank", "cannot name a party"),
        ("--party registry", "cannot name a party"),
        ("--party Logs", "names a part of the federation"),
        ("--party bank Bank", "named twice"),
        ("bank", "after --party"),
        ("--party bank --base-port 65530", "base_port"),
        ("--party bank --listen 0.0.0.0", "needs --tls"),
        ("--party bank --host hub.example.org", "needs --tls"),
        ("--party bank --broker-host rabbitmq", "needs --tls"),
        ("--party bank --tls --host https://hub.example.org", "no scheme or port"),
        ("--party bank --tls --listen everywhere", "IPv4 address"),
    ],
)
def test_bad_options_are_explained_and_write_nothing(tmp_path, words, complaint):
    with pytest.raises(InputError, match=complaint):
        command("init", tmp_path / "kit", *words.split())
    assert not (tmp_path / "kit").exists()


def test_a_host_name_alone_opens_nothing_to_the_network(tmp_path):
    command("init", tmp_path, "--party", "bank", "--tls", "--host", "Hub.Example.org", "--base-port", 7000)
    site = load_site(tmp_path / "bank/site.yaml")
    assert site.registry_url == "https://hub.example.org:7001"
    assert re.fullmatch(r"amqps://bank:\w+@hub\.example\.org:7000/leveret", site.broker_url)
    assert load_settings(tmp_path / "registry/registry.yaml").host == "127.0.0.1"
    assert "listeners.ssl.default = 127.0.0.1:7000" in (tmp_path / "rabbitmq/rabbitmq.conf").read_text()


def test_up_names_the_port_that_is_taken(tmp_path):
    with free_ports() as base, socket.create_server(("127.0.0.1", base + 2)):
        command("init", tmp_path, "--party", "bank", "--base-port", base)
        with pytest.raises(InputError, match=rf"minio cannot listen on 127.0.0.1:{base + 2}.*--base-port"):
            command("up", tmp_path)


def test_up_explains_a_folder_that_it_cannot_run(tmp_path):
    with pytest.raises(InputError, match="holds no federation"):
        command("up", tmp_path)
    command("init", tmp_path, "--tls", "--broker-host", "localhost")
    with pytest.raises(InputError, match="docker-compose"):
        command("up", tmp_path)
    record = Kit(tmp_path).record_file
    record.write_text(record.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(InputError, match="version"):
        command("up", tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "party: bank\r\nbroker_url: old\r\ndatasets:\r\n  a: a.csv  # mine\r\n",
        "party: bank\nbroker_url:\n  old\ndatasets: {a: a.csv}\n",
        '{"party": "bank", "broker_url": "old", "datasets": {"a": "a.csv"}}',
    ],
)
def test_new_credentials_keep_the_rest_of_an_edited_site_file(tmp_path, text):
    path = tmp_path / "site.yaml"
    path.write_text(text)
    update_credentials(
        path, Credentials(broker_url="new", registry_url="u", registry_token="t", authority=None)
    )
    site = load_site(path)
    assert (site.broker_url, site.registry_token, site.datasets["a"].path.name) == ("new", "t", "a.csv")
    assert ("# mine" in path.read_text()) == ("# mine" in text)
