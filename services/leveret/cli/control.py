"""A site's control over its own: `models withdraw`, `datasets ledger` and `members rotate`."""

from __future__ import annotations

import shlex
from typing import Annotated, Any

import typer

from leveret.cli.common import DEFAULT_HOME, Home, Json, OptionalSite, say, say_json, say_table, tell
from leveret.cli.render import when
from leveret_core.errors import InputError

Party = Annotated[str | None, typer.Option(metavar="NAME", help="Embedded: only this party.")]


def withdraw(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="name/3, name@alias, or name for all versions.")
    ],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="For whoever is refused to read.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Answer for it again.")] = False,
    party: Annotated[
        str | None, typer.Option(metavar="NAME", help="Embedded: who; by default the guest.")
    ] = None,
    home: Home = DEFAULT_HOME,
    site: OptionalSite = None,
    as_json: Json = False,
) -> None:
    """Stop answering for a model at this site: online, in batch, and as a warm start."""
    from leveret.client import withdrawing
    from leveret.stack.workspaces import workspace

    if undo and reason:
        raise InputError("bad_option", "--reason goes with a withdrawal, not with --undo.")
    with workspace(home, site) as space:
        if undo:
            done = withdrawing.reinstate(space, model, party)
        else:
            done = withdrawing.withdraw(space, model, reason, party)
    if as_json:
        say_json(done)
        return
    what = done["model"] if "/" in done["model"] else f"every version of {done['model']}"
    say(f"{'Reinstated' if undo else 'Withdrew'} {what} at {done['party']}.")
    for warning in done["warnings"]:
        tell(f"Warning: {warning}")


def withdrawn(
    party: Party = None, home: Home = DEFAULT_HOME, site: OptionalSite = None, as_json: Json = False
) -> None:
    """List the models that this site has withdrawn."""
    from leveret.client import withdrawing
    from leveret.stack.workspaces import workspace

    with workspace(home, site) as space:
        listed = withdrawing.withdrawn(space, party)
    if as_json:
        say_json(listed)
    elif listed:
        lines = ([one["party"], one["model"], when(one["time"]), one["reason"] or None] for one in listed)
        say_table(["party", "model", "since", "reason"], lines)
    else:
        say("No model is withdrawn.")


def ledger(
    dataset: Annotated[
        str | None, typer.Argument(metavar="[DATASET]", help="List each of its releases.")
    ] = None,
    start_again: Annotated[
        bool, typer.Option("--start-again", help="Set a damaged ledger aside, and count from zero.")
    ] = False,
    party: Party = None,
    home: Home = DEFAULT_HOME,
    site: OptionalSite = None,
    as_json: Json = False,
) -> None:
    """Show what this site has released about each dataset, to whom, and the epsilon spent."""
    from leveret.client.ledgers import ledgers
    from leveret.stack.workspaces import workspace
    from leveret_core.site.ledger_file import LedgerFile

    with workspace(home, site) as space:
        if start_again:
            own, *others = space.own_sites(party)
            if others:
                raise InputError("bad_option", "Say whose ledger to start again, with --party NAME.")
            kept = LedgerFile(own.state_dir, own.party).start_again()
            tell(f"{own.party}'s ledger counts from zero." + (f" The old one is {kept}." if kept else ""))
        accounts = ledgers(space, dataset, party)
    if as_json:
        say_json(accounts)
    elif accounts:
        _say_accounts(accounts, in_full=dataset is not None)
    else:
        say("The ledger has no release.")


def rotate(
    party: Party = None, home: Home = DEFAULT_HOME, site: OptionalSite = None, as_json: Json = False
) -> None:
    """Party: make new keys. The site keeps its models, checkpoints and decoys."""
    from leveret.stack import rotation
    from leveret.stack.workspaces import workspace

    rotated = rotation.rotate(workspace(home, site), site, party)
    if as_json:
        say_json(rotated[0] if site or party else rotated)
        return
    for one in rotated:
        say(f"{one['party']} has new keys. Their fingerprint is {one['fingerprint']}.")
    if site:
        name, confirmed = rotated[0]["party"], f"--fingerprint {rotated[0]['fingerprint']}"
        trust = f"leveret members trust {name} {confirmed} --site FILE"
        say("Back up the key file again.")
        if rotated[0]["announced"]:
            say(f"The kit's registry and sites have the new card. Any other peer runs: {trust}")
        else:
            card = shlex.quote(rotated[0]["card"])
            say(f"Nobody hears {name} until they have its card. Read the fingerprint out to them.")
            say(f"The operator, given {card}, runs: leveret members replace card.json {confirmed}")
            say(f"Each peer then runs: {trust}")


def _say_accounts(accounts: list[dict[str, Any]], in_full: bool) -> None:
    say_table(
        ["party", "dataset", "releases", "to", "epsilon spent", "budget"],
        (
            [
                *(one["party"], one["dataset"], len(one["releases"]), ", ".join(one["to"])),
                f"{one['epsilon_spent']:g}"
                + f" at delta {one['delta_spent']:g}" * bool(one["delta_spent"])
                + ", and unprotected" * one["labels_unprotected"],
                one["epsilon_budget"],
            ]
            for one in accounts
        ),
    )
    for party, (since, again) in {
        one["party"]: (one["since"], one["started_again"]) for one in accounts
    }.items():
        say(
            f"{party}'s ledger counts from {when(since)}"
            + (", when it replaced a damaged one." if again else ".")
        )
    for one in accounts if in_full else ():
        say(f"\nWhat {one['party']} released about {one['dataset']}:")
        say_table(
            ["time", "job", "kind", "model", "to", "rows", "protection"],
            (
                [
                    *(when(line["time"]), line["job"], line["kind"], line["model"]),
                    *(", ".join(line["to"]), line["rows"], _protection(line)),
                ]
                for line in one["releases"]
            ),
        )


def _protection(line: dict[str, Any]) -> str | None:
    if spent := line["differential_privacy"]:
        return f"differential privacy, epsilon {spent['epsilon']:g}"
    if line["epsilon"] is not None:
        return f"decoy labels, epsilon {line['epsilon']:g}"
    if line["label_protection"]:
        return f"labels: {line['label_protection']}"
    return None if line["decoy_rate"] is None else f"{line['decoy_rate']:.0%} decoy cells"
