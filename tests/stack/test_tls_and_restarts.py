"""A federation with TLS and a broker of its own, which these tests may restart."""

import contextlib
import queue
import socket
import ssl

import httpx
import pytest
from cryptography import x509

from leveret.client.registry import RegistryClient
from leveret.stack import management, tls
from leveret.stack.kit import Port
from leveret_core.errors import UnreachableError
from leveret_core.site.file import load_site
from leveret_core.transport.bus import JOBS, Address
from leveret_core.transport.connect import connect
from leveret_registry.bucket import BucketStore
from leveret_registry.problems import Problem
from leveret_registry.settings import Bucket
from tests.support.servers import Federation, eventually
from tests.support.stack import answer, can_log_in, command, enrol

SERVERS = [Port.BROKER, Port.MANAGEMENT, Port.REGISTRY, Port.STORE]


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls") / "a folder"
    with Federation(folder, ("bank", "bureau"), tls=True) as federation:
        federation.start("rabbitmq", "minio", "registry")
        yield federation


def certificate(federation, port, name="localhost"):
    context = management.trust(federation.kit)
    context.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from Python 3.13
    with (
        socket.create_connection(("127.0.0.1", federation.network.port(port)), 30) as plain,
        context.wrap_socket(plain, server_hostname=name) as secured,
    ):
        return x509.load_der_x509_certificate(secured.getpeercert(binary_form=True))


@pytest.mark.parametrize("port", SERVERS, ids=lambda port: port.name.lower())
def test_a_servers_certificate_holds_for_its_own_names_only(secure, port):
    assert certificate(secure, port) == certificate(secure, port, "127.0.0.1")
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        certificate(secure, port, "elsewhere.example")


def test_a_site_and_the_registry_work_over_tls(secure):
    site = secure.load_site("bank")
    with RegistryClient(site.registry_url, site.registry_token, site.ca_file) as registry:
        assert registry.ready() and "bureau" in registry.members()
    assert can_log_in(site) and secure.minio().bucket_exists(secure.bucket)


def test_a_site_refuses_servers_that_another_authority_vouches_for(secure, tmp_path):
    tls.make_authority(tmp_path)
    site = secure.load_site("bank")
    with pytest.raises(UnreachableError, match="untrusted certificate"):
        connect(site.broker_url, tmp_path / "ca.pem")
    with (
        RegistryClient(site.registry_url, site.registry_token, tmp_path / "ca.pem") as registry,
        pytest.raises(UnreachableError, match="untrusted certificate"),
    ):
        registry.members()


def test_the_stores_authority_may_be_the_systems_or_the_registrys_own(secure, tmp_path, monkeypatch):
    tls.make_authority(tmp_path)
    bucket, private = Bucket(**secure.settings("registry")["store"]), tmp_path / "ca.pem"
    BucketStore(bucket, secure.kit.ca_file).check()
    with pytest.raises(Problem, match="untrusted certificate"):
        BucketStore(bucket, private).check()
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.kit.ca_file))
    BucketStore(bucket, private).check()


def test_nothing_is_served_in_clear(secure):
    with pytest.raises(UnreachableError, match="The broker at"):
        connect(secure.broker_url("bank").replace("amqps:", "amqp:"))
    with pytest.raises(httpx.TransportError, match=r"disconnected|reset"):
        httpx.get(f"{secure.registry_url.replace('https:', 'http:')}/healthz", trust_env=False)
    store = f"http://127.0.0.1:{secure.network.port(Port.STORE)}/minio/health/live"
    assert httpx.get(store, trust_env=False).status_code == 400


@pytest.mark.long
def test_changes_made_to_a_running_or_stopped_broker_hold_when_it_starts_again(secure, tmp_path):
    operator = ("--federation", secure.folder)
    sites = {name: load_site(enrol(secure.folder, tmp_path / name, name)[0]) for name in ("stays", "leaves")}
    sites["left"] = load_site(enrol(secure.folder, tmp_path / "left", "left")[0])
    sites["bureau"] = secure.load_site("bureau")
    command("members", "remove", "left", *operator)
    with contextlib.closing(connect(secure.broker_url("bank"), secure.kit.ca_file)) as bank:
        bank.send(Address("stays", JOBS), b"waiting", durable=True)
    old_certificate = certificate(secure, Port.BROKER)

    secure.stop("rabbitmq")
    assert not answer("members", "remove", "leaves", *operator)["broker_updated"]
    sites["comes"] = load_site(enrol(secure.folder, tmp_path / "comes", "comes")[0])
    command("members", "reissue", "bureau", *operator)
    sites["reissued"] = secure.load_site("bureau")
    command("renew", secure.folder)
    secure.start("rabbitmq", wait=False)

    def listening():
        with contextlib.suppress(OSError):
            return certificate(secure, Port.BROKER)

    # Nothing has yet told this broker of the changes, but its own files.
    assert eventually(listening, "the broker") != old_certificate
    assert {name for name, site in sites.items() if can_log_in(site)} == {"stays", "comes", "reissued"}
    secure.wait_ready("rabbitmq")
    owners = {name.split(".")[2] for name in secure.queues()}
    assert owners == {"registry", "converter", "arbiter", "bank", "bureau", "stays", "comes"}
    arrived = queue.SimpleQueue()
    with contextlib.closing(connect(sites["stays"].broker_url, sites["stays"].ca_file)) as stays:
        stays.listen(JOBS, arrived.put)
        assert arrived.get(timeout=30).body == b"waiting"
