import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nacl.signing import SigningKey

from leveret_core import limits
from leveret_core.errors import ProtocolError
from leveret_core.jobs.control import Command, Question
from leveret_core.wire.signed import Signed

BANK, BUREAU = SigningKey(b"1" * 32), SigningKey(b"2" * 32)
KEYS = {"bank": BANK.verify_key, "bureau": BUREAU.verify_key}
COMMAND = Command(to="bank", job="one", verb="cancel")
SIGNED = Signed.by("bank", BANK, COMMAND)


def test_signed_content_opens():
    assert Signed.parse(SIGNED.to_bytes()).open(KEYS, Question, Command) == COMMAND


@pytest.mark.parametrize(
    "change",
    [
        {"signer": "bureau"},
        {"kind": "Question"},
        {"content": SIGNED.content.replace("one", "two")},
        {"signature": "z"},
    ],
)
def test_any_change_breaks_the_signature(change):
    with pytest.raises(ProtocolError, match="wrong signature"):
        SIGNED.model_copy(update=change).open(KEYS, Question, Command)


def test_a_stranger_is_not_heard():
    with pytest.raises(ProtocolError, match="not a trusted member"):
        Signed.by("stranger", BANK, COMMAND).open(KEYS, Command)


def test_one_type_cannot_pass_for_another():
    with pytest.raises(ProtocolError, match="malformed"):
        SIGNED.open(KEYS, Question)


def test_an_oversized_message_is_refused_unread():
    with pytest.raises(ProtocolError, match="size limit"):
        Signed.parse(b" " * (limits.CONTROL_BYTES + 1))


@settings(max_examples=500)
@given(st.integers(0, len(SIGNED.to_bytes()) - 1), st.binary(max_size=6))
def test_a_mutated_message_says_the_same_or_is_refused(position, replacement):
    raw = bytearray(SIGNED.to_bytes())
    raw[position : position + 1] = replacement
    with contextlib.suppress(ProtocolError):
        assert Signed.parse(bytes(raw)).open(KEYS, Command) == COMMAND
