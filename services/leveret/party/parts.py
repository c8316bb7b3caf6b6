"""A job process's dealings with stored models: the part that it starts from, and the one that it leaves."""

from __future__ import annotations

from typing import Any

from leveret.client.opening import open_bundle
from leveret.client.registry import RegistryClient
from leveret_core.algorithms import is_sealed
from leveret_core.errors import InputError
from leveret_core.jobs.manifest import ModelCard, Privacy
from leveret_core.jobs.orders import Order
from leveret_core.models.bundle import Bundle
from leveret_core.runtime.context import Context, Outcome
from leveret_core.site import gate
from leveret_core.site.file import Site
from leveret_core.site.known_versions import note_version


def own_bundle(order: Order, site: Site, registry: RegistryClient) -> Bundle:
    """This party's bundle of the order's model, once it is sure to fit what the order says about it."""
    assert order.model is not None
    gate.check(site, order)
    job = order.job
    version = registry.version(order.model)
    if version["model"] != order.model:
        raise InputError("wrong_model", f"The order must name its model by number, as {version['model']}.")
    if version["algorithm"] != job.algorithm:
        raise InputError(
            "wrong_model", f"{order.model} is a {version['algorithm']} model, not {job.algorithm}."
        )
    if order.trained_by not in (None, version["job"]):
        problem = f"The registry shows {site.party} another model as {order.model} than it shows {job.guest}."
        raise InputError("wrong_model", f"{problem} Have the operator check the registry.")
    gate.check_model(site, order.model, version["job"])
    bundle = open_bundle(site, registry, version)
    manifest = bundle.manifest
    note_version(site, order.model, manifest.job_id)
    if not is_sealed(job.algorithm):
        return bundle
    if manifest.parties != job.roles:
        raise InputError("wrong_model", f"{order.model} was trained by other parties, or in other roles.")
    if order.scores and manifest.job != order.request.job:
        raise InputError("wrong_model", f"The request does not describe the job that trained {order.model}.")
    return bundle


def uploads(outcome: Outcome, ctx: Context, site: Site) -> dict[str, Any]:
    """What this party is to upload. It goes into the final checkpoint, so every try sends the same bytes."""
    job, order, bundle = ctx.job, ctx.order, outcome.bundle
    sealed, leads = is_sealed(job.algorithm), ctx.party == job.guest
    part = output = card = None
    if bundle and (sealed or leads):
        part = site.keys.seal(bundle.to_bytes()) if sealed else bundle.to_bytes()
    if outcome.output is not None:
        about = order.kind, order.id, order.model or ""
        output = site.keys.seal_for(site.members[order.submitter], outcome.output, *about)
    if outcome.profile:  # For the lead alone, whoever submitted the job.
        output = site.keys.seal(outcome.profile.model_dump_json().encode(), "profile", order.id)
    if bundle and leads:
        progress, asked = ctx.progress, job.protections()
        privacy = Privacy(
            encryption=asked.encryption,
            key_length=asked.key_length,
            label_protection=progress.details.get("label_protection"),
            epsilon=progress.details.get("epsilon"),
            leak_auc=progress.leak_auc,
            decoy_rate=asked.decoy_rate,
            binned_hosts=progress.details.get("binned_hosts"),
            min_clients=job.quorum.min_clients if job.quorum else None,
            differential_privacy=bundle.manifest.differential_privacy,
            feature_leak_r2=max(progress.details.get("feature_leak_r2", {}).values(), default=None),
        )
        card = ModelCard(
            algorithm=job.algorithm,
            task=bundle.manifest.task,
            parts=list(job.roles) if sealed else [job.guest],
            description=job.description,
            rows=progress.rows,
            metrics=progress.metrics,
            privacy=privacy,
            warnings=progress.warnings,
        ).model_dump(mode="json")
    return {"part": part, "output": output, "card": card}
