"""What a member's login may and may not do, on the real broker."""

import contextlib
import queue

import httpx
import pika
import pytest

from leveret.stack import management
from leveret.stack.kit import Port
from leveret_core.errors import UnreachableError
from leveret_core.transport.bus import Address
from leveret_core.transport.connect import connect

SPARE = "leveret.q.outsider.spare"


@pytest.fixture
def broker(shared_federation):
    shared_federation.start("rabbitmq")
    return shared_federation


def publish(exchange, key, user_id="outsider"):
    def act(channel):
        channel.basic_publish(exchange, key, b"hello", pika.BasicProperties(user_id=user_id))
        channel.basic_qos(prefetch_count=1)  # a round trip, before which the broker has judged the message

    return act


def bind(exchange, key):
    def act(channel):
        channel.queue_declare(SPARE, exclusive=True)
        channel.queue_bind(SPARE, exchange, key)

    return act


FORBIDDEN = {
    "read another's jobs": lambda channel: channel.basic_consume("leveret.q.bank.jobs", print),
    "read the registry's events": lambda channel: channel.basic_consume("leveret.q.registry.events", print),
    "read a longer name's queue": lambda channel: channel.queue_declare(
        "leveret.q.outsider2.x", exclusive=True
    ),
    "purge another's queue": lambda channel: channel.queue_purge("leveret.q.bank.control"),
    "delete another's queue": lambda channel: channel.queue_delete("leveret.q.bank.jobs"),
    "delete its own standing queue": lambda channel: channel.queue_delete("leveret.q.outsider.jobs"),
    "declare another's mailbox": lambda channel: channel.queue_declare("leveret.q.bank.x", exclusive=True),
    "delete another's exchange": lambda channel: channel.exchange_delete("leveret.to.bank"),
    "bind to another's exchange": bind("leveret.to.bank", "control"),
    "bind to the jobs exchange": bind("leveret.jobs", "bank"),
    "publish through the default exchange": publish("", "leveret.q.bank.jobs"),
    "ask the converter for work": publish("leveret.to.converter", "requests"),
}


@pytest.mark.parametrize("what", FORBIDDEN)
def test_a_party_may_not(broker, what):
    with broker.pika("outsider") as connection, pytest.raises(Exception, match="ACCESS_REFUSED"):
        FORBIDDEN[what](connection.channel())


def test_a_party_may_not_publish_in_anothers_name(broker):
    with broker.pika("outsider") as connection:
        publish("leveret.jobs", "nobody")(connection.channel())
        with pytest.raises(Exception, match="user_id property set to 'bureau'"):
            publish("leveret.jobs", "nobody", user_id="bureau")(connection.channel())


def test_a_message_reaches_its_owner_under_its_senders_login(broker):
    arrived = queue.SimpleQueue()
    with (
        contextlib.closing(connect(broker.broker_url("bank"))) as bank,
        contextlib.closing(connect(broker.broker_url("outsider"))) as outsider,
    ):
        bank.open_mailbox("rights", arrived.put)
        outsider.send(Address("bank", "rights"), b"hello", durable=True)
        delivery = arrived.get(timeout=30)
    assert (delivery.body, delivery.sender) == (b"hello", "outsider")


def test_the_broker_has_no_guest_and_one_administrator(broker):
    users = management.request(broker.kit, "GET", "users")
    assert "guest" not in [user["name"] for user in users]
    assert [user["name"] for user in users if user["tags"]] == ["operator"]
    with pytest.raises(UnreachableError, match="refuses 'guest'"):
        connect(broker.network.broker_url("guest", "guest", inside=True))
    password = pika.URLParameters(broker.broker_url("bank")).credentials.password
    url = broker.network.http_url("127.0.0.1", Port.MANAGEMENT)
    assert httpx.get(f"{url}/api/users", auth=("bank", password), trust_env=False).status_code == 401
