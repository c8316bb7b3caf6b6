"""Importance in a vertical network, as far as the caller's parts allow.

The guest cannot see into a host's bottom, so it values each host as a whole. A host does not know what the
guest makes of its output, so it values its columns by that output. Embedded mode has all of the network.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from leveret_core.crypto.shared_layer import open_shares
from leveret_core.learning.links import Floats
from leveret_core.models.bundle import Bundle
from leveret_core.models.explanation import Column, Explanation, Opened
from leveret_core.models.sensitivity import METHOD, Inputs, MadeUp, answer_name, moved, row_count
from leveret_core.nn.arguments import blamed_on
from leveret_core.vertical.network import host_terms
from leveret_core.vertical.network.bins import Bins, MadeUpBins
from leveret_core.vertical.network.design import GuestDesign, HostDesign
from leveret_core.vertical.network.guest_learner import LAYER
from leveret_core.vertical.network.host import SHARE
from leveret_core.vertical.network.job import BINNED
from leveret_core.vertical.network.networks import Bottom, GuestNetwork, load_weights

ALL_COLUMNS = "*"
_NO_COLUMNS = "Images and text have no columns to rank."
_NO_WEIGHTS = (
    "A binned host's weights exist only as shares, so no party can rank its columns. `leveret profile` "
    "values them, and reasons name them row by row."
)


@torch.no_grad()
def explain(opened: Opened) -> Explanation:
    manifest = opened.own.manifest
    assert manifest.part is not None
    side = _at_guest if manifest.parties[manifest.part] == "guest" else _at_host
    with torch.random.fork_rng(devices=[]), blamed_on("The network", "it fails on made-up rows"):
        return side(opened, manifest.part)


def _at_host(opened: Opened, party: str) -> Explanation:
    names, changes, notes = opened.own.manifest.feature_names, {}, [_NO_COLUMNS]
    if HostDesign.of(opened.own).bottom == BINNED:
        notes = [_NO_WEIGHTS]
    elif names:
        rows, bottom = MadeUp(opened.own, row_count(len(names))), _bottom(opened, opened.own)
        changes = rows.changes(
            lambda inputs: bottom(inputs).double().numpy(), partial(np.linalg.norm, axis=1)
        )
        notes = [
            *rows.notes,
            "A host does not know what the guest makes of that output, so this is a rough guide.",
        ]
    columns = [Column(party=party, column=name, importance=change) for name, change in changes.items()]
    return Explanation(
        method=METHOD.format(f"the output of {party}'s own network"), columns=columns, notes=notes
    )


def _at_guest(opened: Opened, guest: str) -> Explanation:
    own, design, method = opened.own, GuestDesign.of(opened.own), METHOD.format(answer_name(opened.own))
    if design.bottom is not None and not own.manifest.feature_names:
        return Explanation(method=method, columns=[], notes=[_NO_COLUMNS])
    network = GuestNetwork(design, opened.allowed_modules).eval()
    load_weights(network, own.tensors)
    tables = {guest: own} | {
        host: part for host, part in opened.others.items() if part.manifest.feature_names
    }
    count = row_count(sum(len(part.manifest.feature_names) for part in tables.values()))
    rows = {
        party: (MadeUpBins if party in design.binned else MadeUp)(part, count, seed)
        for seed, (party, part) in enumerate(tables.items())
    }
    term_of = {host: _term(opened, network, host) for host in tables if host != guest}
    term_of[guest] = lambda inputs: network.own_term(torch.tensor(inputs))
    terms = {party: term_of[party](made.inputs) for party, made in rows.items()}
    kept, rng = own.manifest.details.get("host_terms", {}), np.random.default_rng(len(tables))
    closed = [host for host in design.host_widths if host not in tables]
    terms |= {host: torch.tensor(host_terms.drawn(kept[host], count, rng)).float() for host in closed if kept}

    def answers(**changed: Tensor) -> Floats:
        return network.answers(network(torch.stack(list((terms | changed).values())).sum(dim=0)))

    def valued(party: str, column: str, term: Tensor) -> Column:
        return Column(party=party, column=column, importance=moved(answers(**{party: term}) - before).mean())

    before = answers()
    columns = [
        valued(party, name, term_of[party](inputs))
        for party, made in rows.items()
        for name, inputs in made.redrawn()
    ]
    columns += [valued(host, ALL_COLUMNS, terms[host].roll(1, 0)) for host in closed if kept]
    notes = [note for made in rows.values() for note in made.notes]
    if closed and kept:
        notes.append(f"'{ALL_COLUMNS}' is all of a host's columns together.")
        if any(host not in design.binned for host in closed):
            notes[-1] += " The host can rank them with its own part."
        notes += [_NO_WEIGHTS for host in closed if host in design.binned]
    elif closed:
        notes.append(
            f"This model holds nothing of what {', '.join(closed)} added, which is therefore taken as 0. "
            "Train it again for a sound ranking, with each host's worth."
        )
    return Explanation(method=method, columns=columns, notes=list(dict.fromkeys(notes)))


def _bottom(opened: Opened, part: Bundle) -> Callable[[Inputs], Tensor]:
    if isinstance(definition := HostDesign.of(part).bottom, str):
        bins = Bins(part.tensors)
        return lambda held: bins.coded(torch.tensor(held))
    bottom = Bottom(definition, opened.allowed_modules).eval()
    load_weights(bottom, part.tensors)
    return lambda inputs: bottom(torch.tensor(inputs))


def _term(opened: Opened, network: GuestNetwork, host: str) -> Callable[[Inputs], Tensor]:
    design, part, weights = network.design, opened.others[host], opened.own.tensors[LAYER + host]
    if settings := design.cipher_for(host).layer(design.host_widths[host]):
        weights = open_shares(settings, weights, part.tensors[SHARE])
    bottom, matrix = _bottom(opened, part), torch.tensor(weights).float()
    matrix = matrix @ network.lift(host).T if host in design.binned else matrix
    return lambda inputs: bottom(inputs) @ matrix
