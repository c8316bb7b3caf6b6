"""Writing a member's site file, and putting new credentials into one that its owner has edited."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from leveret.stack.kit import CA_FILE
from leveret_core.errors import InputError
from leveret_core.files import write_private
from leveret_core.plain import Settings, read_document

_TEMPLATE = """\
# The site file of {party}. Changes apply to the next job, with no restart.
# Paths are relative to this file. It holds passwords, so keep it private, like keys.json beside it.
version: 1
party: {quoted}

# From the federation's operator.
broker_url: ""
registry_url: ""
registry_token: ""
ca_file: null

# Jobs name datasets, never paths. To add some, replace the braces with lines such as:
#   customers: /data/customers.csv
#   loans: {{path: /data/loans.csv, separator: ";", publish: true}}
datasets: {{}}

# The dataset in which online scoring looks ids up, by model. By default, the one that a version trained on.
#   credit: customers
serving: {{}}

policy:
  # Who may start a job that involves this site, and who else may take part in one.
  # List names, or "*" for every member whose card is in members.json.
  submitters: {everyone}
  peers: {everyone}
  # Jobs with encrypt_param.method: none, which show the guest the host's activations.
  allow_unencrypted: false
  # Jobs with label_protection.method: none, in which a host can work out this site's labels.
  allow_unprotected_labels: false
  # Adding coae accepts jobs in which a host can work out the labels just as well.
  label_protections: [decoy]
  # The most epsilon that all jobs together may spend on one dataset's labels. See `leveret datasets ledger`.
  epsilon_budget: null
  # The fewest clients in a horizontal job's sums. Of two, each learns the other's values.
  min_clients: 2
  # Answering a guest's online scoring requests with this site's part of a model.
  allow_serving: {serving}
  # Reasons. As host, naming in code the columns that raised a row's score. As guest, asking a host for
  # them, which shows it how its columns bear on the score.
  allow_reasons: {serving}
  # Hold every job until `leveret jobs approve`.
  require_approval: false
"""


class Credentials(Settings):
    """All that a member needs from the operator."""

    broker_url: str = Field(repr=False)
    registry_url: str
    registry_token: str = Field(repr=False)
    authority: str | None = Field(description="The federation's CA certificate, where it uses TLS.")


def write_site(path: Path, party: str, credentials: Credentials, *, open_to: Sequence[str]) -> None:
    text = _TEMPLATE.format(
        party=party, quoted=json.dumps(party), everyone=json.dumps(open_to), serving=json.dumps(bool(open_to))
    )
    _write(path, text, credentials)


def update_credentials(path: Path, credentials: Credentials) -> None:
    """Replace the credentials in a site's or the converter's file, and keep every other line."""
    _write(path, path.read_text(encoding="utf-8-sig"), credentials)


def _write(path: Path, text: str, credentials: Credentials) -> None:
    values = credentials.model_dump(exclude={"authority"})
    values["ca_file"] = CA_FILE if credentials.authority else None
    wanted = read_document(text.encode(), "The site file") | values
    for key, value in values.items():
        line = f"{key}: {json.dumps(value)}"
        text, found = re.subn(rf"(?m)^{key}\s*:.*$", line.replace("\\", r"\\"), text)
        if not found:
            text = f"{text.rstrip()}\n{line}\n"
    if not _reads_as(text, wanted):
        # It is JSON, or a value runs over several lines. Settings matter more than layout.
        text = json.dumps(wanted, indent=2)
    if credentials.authority:
        write_private(path.with_name(CA_FILE), credentials.authority)
    write_private(path, text)


def _reads_as(text: str, wanted: object) -> bool:
    try:
        return read_document(text.encode(), "The site file") == wanted
    except InputError:
        return False
