"""A party's side of membership: its keys, the operator's answer, and the peers that it trusts.

Nothing that travels needs a secret channel. The card is public, and the credentials are sealed to it.
What the channel cannot prove, who sent a file, people check by reading a fingerprint to each other.
"""

from __future__ import annotations

import contextlib
import re
from pathlib import Path
from typing import Literal, NamedTuple

from nacl.exceptions import CryptoError
from pydantic import Field

from leveret.stack.create import check_party_name
from leveret.stack.sites import Credentials, update_credentials, write_site
from leveret_core.errors import InputError, RefusedError, suggestion
from leveret_core.files import locked, write_private
from leveret_core.jobs.names import PartyName
from leveret_core.plain import Settings, read_document, validate
from leveret_core.site.file import Site, load_site
from leveret_core.site.keys import Card, Keys, read_members, write_members

SITE_FILE, CARD_FILE = "site.yaml", "card.json"
_NOT_YET = Credentials(broker_url="", registry_url="", registry_token="", authority=None)


class SealedCredentials(Settings):
    """The operator's answer to a card. `sender` is made for this one answer, and stands for it."""

    version: Literal[1]
    party: PartyName
    sender: Card
    sealed: str = Field(pattern=r"^([0-9a-f]{2})+$")

    @classmethod
    def seal(cls, credentials: Credentials, card: Card) -> SealedCredentials:
        sender = Keys.generate("federation")
        try:
            sealed = sender.seal_for(card, credentials.model_dump_json().encode())
        except CryptoError:
            raise InputError("bad_card", "The card's sealing key is not usable. Ask for it again.") from None
        return cls(version=1, party=card.party, sender=sender.card, sealed=sealed.hex())

    @classmethod
    def check_card(cls, card: Card) -> None:
        cls.seal(_NOT_YET, card)


class Peer(NamedTuple):
    party: str
    fingerprint: str
    state: Literal["self", "trusted", "unconfirmed", "changed", "left"]


def read_card(raw: bytes) -> Card:
    document = read_document(raw, "The card")
    if "secret" in document:
        raise InputError("bad_card", f"That is a party's private key file. Its public card is {CARD_FILE}.")
    return validate(Card, document, "The card", "bad_card")


def confirm(card: Card, fingerprint: str, whose: str) -> None:
    """Refuse `card` unless it has `fingerprint`, however that was spaced or capitalised."""
    digits = re.sub(r"[\s:-]", "", fingerprint).lower()
    if not re.fullmatch(r"[0-9a-f]{32}", digits):
        raise InputError("bad_fingerprint", "A fingerprint has 32 digits and letters a to f, in groups of 4.")
    if digits != card.fingerprint.replace("-", ""):
        raise RefusedError(
            "wrong_fingerprint",
            f"That is not the fingerprint of {whose}, so nothing was changed. Read it out again. If it "
            "still differs, the file was replaced on its way.",
        )


def make_site(folder: Path, party: str) -> Card:
    """Make whatever is missing of a site that accepts nothing. Keys are never replaced."""
    check_party_name(party)
    site_file, keys_file, members_file = (folder / name for name in (SITE_FILE, "keys.json", "members.json"))
    if not site_file.exists():
        if not keys_file.exists():
            Keys.generate(party).save(keys_file)
        if not members_file.exists():
            write_members(members_file, {})
        write_site(site_file, Keys.load(keys_file).party, _NOT_YET, open_to=[])
    site = load_site(site_file)
    if site.party != party:
        raise InputError("site_exists", f"That folder holds {site.party}'s site. Choose another for {party}.")
    write_private(folder / CARD_FILE, site.keys.card.model_dump_json(indent=1))
    return site.keys.card


def complete_site(folder: Path, raw: bytes, fingerprint: str | None) -> SealedCredentials:
    """Put the operator's credentials into the site file, and leave the rest of it alone."""
    what = "The credentials file"
    answer = validate(SealedCredentials, read_document(raw, what), what, "bad_credentials")
    if fingerprint is not None:
        confirm(answer.sender, fingerprint, "these credentials")
    if not (folder / SITE_FILE).exists():
        raise InputError(
            "no_site", f"That folder has no {SITE_FILE}. Give the one in which `leveret join` made the keys."
        )
    site = load_site(folder / SITE_FILE)
    if answer.party != site.party:
        raise InputError("bad_credentials", f"These credentials are for {answer.party}, not {site.party}.")
    opened = read_document(site.keys.unseal_from(answer.sender, bytes.fromhex(answer.sealed)), what)
    update_credentials(folder / SITE_FILE, validate(Credentials, opened, what, "bad_credentials"))
    return answer


def listed_cards(site: Site) -> dict[str, Card]:
    """The cards that the registry offers, which prove nothing until their fingerprints are confirmed."""
    from leveret.client.registry import RegistryClient

    if not site.registry_url:
        raise not_joined()
    with contextlib.closing(RegistryClient(site.registry_url, site.registry_token, site.ca_file)) as registry:
        return registry.members()


def not_joined() -> InputError:
    return InputError(
        "not_joined",
        f"This site has no credentials yet. Send {CARD_FILE} to the operator, and give the answer to "
        "`leveret join DIR --credentials FILE`.",
    )


def peers(site: Site, listed: dict[str, Card]) -> list[Peer]:
    """The cards that a site trusts, set against the registry's."""
    found = []
    for name, card in sorted((listed | site.members).items()):
        if name not in site.members:
            found.append(Peer(name, card.fingerprint, "unconfirmed"))
        elif listed.get(name) != card:
            found.append(Peer(name, card.fingerprint, "changed" if name in listed else "left"))
        else:
            found.append(Peer(name, card.fingerprint, "self" if name == site.party else "trusted"))
    return found


def trust(site: Site, name: str, fingerprint: str, card: Card | None) -> None:
    """Pin a peer's card, from the registry unless it is given."""
    if name == site.party:
        raise InputError("bad_party", f"This is {name}'s own site. Name the peer that it is to trust.")
    if card is None:
        listed = listed_cards(site)
        if name not in listed:
            hint = suggestion(name, listed) or " The operator must add it first."
            raise InputError("unknown_party", f"The registry lists no member '{name[:80]}'.{hint}")
        card = listed[name]
    if card.party != name:
        raise InputError("bad_card", f"That card is {card.party}'s, not {name[:80]}'s.")
    confirm(card, fingerprint, f"{name}'s card")
    with locked(site.state_dir / "members.lock", 30):
        write_members(site.members_file, read_members(site.members_file) | {name: card})


def distrust(site: Site, name: str) -> None:
    with locked(site.state_dir / "members.lock", 30):
        cards = read_members(site.members_file)
        if name == site.party or cards.pop(name, None) is None:
            hint = suggestion(name, set(cards) - {site.party})
            raise InputError("unknown_party", f"{site.party} trusts no peer '{name[:80]}'.{hint}")
        write_members(site.members_file, cards)
