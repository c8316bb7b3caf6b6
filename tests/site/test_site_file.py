import pytest

from leveret_core.errors import InputError
from leveret_core.site.file import DATA_POINTER, load_site
from leveret_core.site.keys import Keys

SITE = "party: bank\nbroker_url: amqp://bank:marker@127.0.0.1\nregistry_url: x\nregistry_token: marker\n"


def site_with(folder, text, data=None):
    (folder / "site.yaml").write_text(SITE + text)
    return load_site(folder / "site.yaml", data)


def test_paths_start_at_the_site_file_and_secrets_stay_out_of_its_repr(tmp_path):
    site = site_with(tmp_path, "datasets:\n  a: in/a.csv\n  b: {path: /b.csv, separator: ';'}\npolicy:\n")
    assert site.source("a").path == tmp_path / "in/a.csv"
    assert (str(site.source("b").path), site.source("b").separator) == ("/b.csv", ";")
    assert site.state_dir == tmp_path / "state"
    assert "marker" not in repr(site)


def test_commands_find_the_data_folder_that_the_worker_was_given(tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / DATA_POINTER).write_text(str(tmp_path))
    (tmp_path / "rows.csv").write_text("id\n1\n")
    assert site_with(tmp_path, "").source("rows").path == tmp_path / "rows.csv"


def test_a_peer_is_not_told_which_other_datasets_there_are(tmp_path):
    with pytest.raises(InputError, match="no dataset named 'loan'") as raised:
        site_with(tmp_path, "datasets: {loans: x.csv}").source("loan")
    assert "loans" not in raised.value.message and "loans" in raised.value.detail


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("policy: {alow_unencrypted: true}", "Did you mean 'allow_unencrypted'"),
        ("ca_file: [marker", "on line"),
    ],
)
def test_a_mistake_is_named_without_quoting_the_file(tmp_path, text, words):
    with pytest.raises(InputError, match=words) as raised:
        site_with(tmp_path, text)
    assert "marker" not in repr(raised.value)


def test_sealed_bytes_open_for_their_owner_alone(tmp_path):
    bank, bureau, north = map(Keys.generate, ("bank", "bureau", "north"))
    bank.save(tmp_path / "keys.json")
    assert (tmp_path / "keys.json").stat().st_mode & 0o777 == 0o600
    sealed, sent = bank.seal(b"marker"), bank.seal_for(bureau.card, b"marker")
    assert b"marker" not in sealed + sent
    assert (
        Keys.load(tmp_path / "keys.json").unseal(sealed) == bureau.unseal_from(bank.card, sent) == b"marker"
    )
    for wrong in (
        lambda: bureau.unseal(sealed),
        lambda: bank.unseal(sealed[:-1]),
        lambda: bank.unseal(b""),
        lambda: north.unseal_from(bank.card, sent),
        lambda: bureau.unseal_from(north.card, sent),
    ):
        with pytest.raises(InputError, match="keys do not open this"):
            wrong()
