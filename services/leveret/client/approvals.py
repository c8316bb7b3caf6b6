"""What a job asks of a site, for the person who is to approve it."""

from __future__ import annotations

import contextlib
from typing import Any

from leveret_core.errors import InputError
from leveret_core.site.file import Site, catalogue
from leveret_core.site.journal import Journal


def asked_of(site: Site, job_id: str) -> dict[str, Any]:
    """Read from the site's own journal: that is what its worker would run, whatever the registry says."""
    entry = Journal(site.state_dir).read(job_id)
    if entry is None or entry.order is None:
        message = f"{site.party}'s journal has no job {job_id}. Run this where its worker keeps its state."
        raise InputError("unknown_job", message)
    order, job = entry.order, entry.order.job
    own, protections = job.parties.get(site.party), job.protections()
    datasets: dict[str, list[str] | None] = dict.fromkeys(order.datasets(site.party))
    for name in datasets:
        with contextlib.suppress(InputError):
            datasets[name] = catalogue({name: site.source(name)})[0]["columns"]
        if own and own.features is not None and datasets[name]:
            ids = own.id if isinstance(own.id, list) else [own.id or "(the first column)"]
            datasets[name] = [*ids, *filter(None, [own.label]), *own.features]
    asked: dict[str, Any] = {
        "kind": order.kind,
        "algorithm": job.algorithm,
        "submitter": order.submitter,
        "signed": order.proof is not None,
        "model": order.model,
        "cipher": protections.encryption,
        "key_length": protections.key_length,
        "label_protection": protections.labels,
        "out_dim": protections.out_dim_of(site.party),
        "custom_modules": ", ".join(sorted(job.custom_modules(site.party))),
        "datasets": datasets,
    }
    if order.kind == "profile":  # It trains nothing, and is always encrypted.
        asked |= dict.fromkeys(("cipher", "key_length", "label_protection", "out_dim", "custom_modules"))
        asked["shows"] = f"{job.guest} how the label's rate differs between the bins of each column"
    if order.kind == "drift":
        asked["shows"] = f"{order.submitter} scores, and how far each column has moved since training"
    return asked
