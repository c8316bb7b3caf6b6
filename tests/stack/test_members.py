import contextlib
import json

import pytest

from leveret.client.registry import RegistryClient
from leveret.stack.kit import Kit
from leveret_core.errors import InputError, RefusedError, UnreachableError
from leveret_core.plain import read_file
from leveret_core.site.file import load_site
from leveret_core.site.keys import Keys
from leveret_core.transport.connect import connect
from leveret_registry.access import Access
from tests.support.servers import eventually, free_ports
from tests.support.stack import answer, can_log_in, command, enrol


@pytest.fixture
def kit(tmp_path):
    """A federation that is not running."""
    with free_ports() as base:
        command("init", tmp_path / "kit", "--party", "bank", "--base-port", base)
        yield tmp_path / "kit"


def token_works(site):
    with RegistryClient(site.registry_url, site.registry_token) as registry:
        try:
            return site.party in registry.members()
        except UnreachableError as error:
            if error.code == "registry_unreachable":
                raise
            return False


def states(*where):
    return {row["party"]: row["state"] for row in answer("members", "list", *where)}


def test_a_joined_site_accepts_nothing_and_its_secrets_stay_with_it(kit, tmp_path):
    site = load_site(enrol(kit, tmp_path / "home", "telco")[0])
    assert (site.policy.submitters, site.policy.peers, site.policy.allow_serving) == ([], [], False)
    assert set(site.members) == {"telco"}
    assert Access(Kit(kit).access_file).principal(site.registry_token) == "telco"
    travelled = [tmp_path / "home/card.json", tmp_path / "home.json", *kit.rglob("*")]
    elsewhere = b"".join(path.read_bytes() for path in travelled if path.is_file())
    password = site.broker_url.split(":")[2].split("@")[0]
    for secret in (json.loads(site.keys_file.read_text())["secret"], site.registry_token, password):
        assert secret.encode() not in elsewhere and secret.encode().hex().encode() not in elsewhere
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "home").iterdir()} == {0o600}


def test_only_the_arbiter_trusts_a_new_member_unasked(kit, tmp_path):
    enrol(kit, tmp_path / "home", "telco")
    assert "telco" in load_site(kit / "arbiter/site.yaml").members
    assert "telco" not in load_site(kit / "bank/site.yaml").members


def test_joining_twice_keeps_the_keys(tmp_path):
    first = answer("join", tmp_path, "--party", "telco")
    assert answer("join", tmp_path, "--party", "telco") == first
    with pytest.raises(InputError, match="holds telco's site"):
        command("join", tmp_path, "--party", "other")


def test_credentials_open_only_at_the_site_that_they_are_for(kit, tmp_path):
    _, fingerprint = enrol(kit, tmp_path / "home", "telco")
    for party, complaint in (("telco", "keys do not open this"), ("other", "are for telco, not other")):
        command("join", tmp_path / party, "--party", party)
        with pytest.raises(InputError, match=complaint):
            command("join", tmp_path / party, "--credentials", tmp_path / "home.json")
    with pytest.raises(RefusedError, match="not the fingerprint of these credentials"):
        command(
            "join", tmp_path / "home", "--credentials", tmp_path / "home.json", "--fingerprint", fingerprint
        )


def test_a_card_and_its_credentials_can_go_through_pipes(kit, tmp_path):
    command("join", tmp_path / "home", "--party", "telco")
    card = (tmp_path / "home/card.json").read_text()
    sealed = command("members", "add", "-", "--federation", kit, "--out", "-", input=card).stdout
    command("join", tmp_path / "home", "--credentials", "-", input=sealed)
    assert load_site(tmp_path / "home/site.yaml").broker_url.startswith("amqp://telco:")


@pytest.mark.parametrize(
    ("card", "complaint"),
    [
        (Keys.generate("bank").card.model_dump(), "bank is already a member"),
        (Keys.generate("BANK").card.model_dump(), "bank is already a member"),
        (Keys.generate("telco").card.model_dump() | {"party": "operator"}, "none of registry"),
        (Keys.generate("telco").card.model_dump() | {"party": ".*"}, "a party's name"),
        (Keys.generate("telco").card.model_dump() | {"sealing_key": "0" * 64}, "not usable"),
        ({"version": 1, "party": "telco", "secret": "0" * 64}, "private key file"),
    ],
    ids=["taken", "case", "reserved", "pattern", "null key", "key file"],
)
def test_a_bad_card_changes_nothing(kit, card, complaint):
    before = Kit(kit).read(), Kit(kit).access_file.read_text()
    with pytest.raises(InputError, match=complaint):
        command("members", "add", "-", "--federation", kit, "--out", "-", input=json.dumps(card))
    assert (Kit(kit).read(), Kit(kit).access_file.read_text()) == before


def test_a_peer_is_trusted_only_by_its_own_fingerprint_however_typed(kit, tmp_path):
    made, bank = answer("join", tmp_path / "home", "--party", "telco"), kit / "bank/site.yaml"
    trust = ("members", "trust", "telco", "--site", bank, "--card", made["card"], "--fingerprint")
    with pytest.raises(RefusedError, match="not the fingerprint of telco's card"):
        command(*trust, Keys.generate("telco").card.fingerprint)
    with pytest.raises(InputError, match="32 digits"):
        command(*trust, made["fingerprint"][:9])
    assert "telco" not in load_site(bank).members
    command(*trust, made["fingerprint"].upper().replace("-", " "))
    assert load_site(bank).members["telco"].fingerprint == made["fingerprint"]
    command("members", "distrust", "telco", "--site", bank)
    assert "telco" not in load_site(bank).members


def test_removing_explains_a_name_that_it_cannot_remove(kit):
    with pytest.raises(InputError, match="Did you mean 'bank'"):
        command("members", "remove", "bnak", "--federation", kit)
    with pytest.raises(InputError, match="can only be revoked"):
        command("members", "remove", "arbiter", "--federation", kit)


@pytest.mark.parametrize("name", ["bank", "converter", "operator"])
def test_the_kits_own_tokens_are_reissued_in_place(kit, name):
    def token():
        path = {"bank": kit / "bank/site.yaml", "converter": Kit(kit).converter_file}.get(name)
        return read_file(path or Kit(kit).record_file, "")["registry_token"]

    old = token()
    command("members", "reissue", name, "--federation", kit)
    access = Access(Kit(kit).access_file)
    assert (access.principal(old), access.principal(token())) == (None, name)


def test_a_member_comes_and_goes_on_a_running_federation(federation, tmp_path):
    operator = ("--federation", federation.folder)
    site_file, _ = enrol(federation.folder, tmp_path / "home", "telco")
    site = load_site(site_file)
    assert token_works(site) and "leveret.q.telco.jobs" in federation.queues()
    bank = federation.load_site("bank").keys.card
    command("members", "trust", "bank", "--fingerprint", bank.fingerprint, "--site", site_file)
    known = states("--site", site_file)
    assert (known["telco"], known["bank"], known["bureau"]) == ("self", "trusted", "unconfirmed")

    with contextlib.closing(connect(site.broker_url)) as bus:
        assert answer("members", "revoke", "telco", *operator)["broker_updated"]
        eventually(lambda: not bus.alive, "the revoked member's connection to close")
    assert not can_log_in(site) and not token_works(site)
    assert states(*operator)["telco"] == "revoked" and "leveret.q.telco.jobs" in federation.queues()

    command("members", "reissue", "telco", *operator, "--out", tmp_path / "again.json")
    command("join", tmp_path / "home", "--credentials", tmp_path / "again.json")
    renewed = load_site(site_file)
    assert token_works(renewed) and not token_works(site) and not can_log_in(site)

    with contextlib.closing(connect(renewed.broker_url)) as bus:
        command("members", "remove", "telco", *operator)
        eventually(lambda: not bus.alive, "the removed member's connection to close")
    assert not can_log_in(renewed) and not token_works(renewed)
    assert not [name for name in federation.queues() if ".telco." in name]
    assert "telco" not in states(*operator) and "telco" not in federation.load_site("arbiter").members
