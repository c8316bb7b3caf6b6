"""A privacy statement: what an algorithm declares, and what that comes to for one model.

The pages, the report, the commands and `docs/privacy.md` all take their words from it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from leveret_core.algorithms import Algorithm
from leveret_core.jobs.base import Role
from leveret_core.jobs.events import Record
from leveret_core.jobs.manifest import Privacy

Audience = Role | Literal["client", "everyone"]
"""A `client` is a guest or a host, where both learn the same. `everyone` includes the registry's operator."""

TRUST = "This assumes that the parties follow the protocol, and do not pool what they know."


class Terms(NamedTuple):
    """All that a statement depends on."""

    privacy: Privacy
    parties: Mapping[str, Role]

    @property
    def hosts(self) -> int:
        return list(self.parties.values()).count("host")

    @property
    def fewest_clients(self) -> int:
        return self.privacy.min_clients or self.hosts + 1


class Case(NamedTuple):
    """The jobs that a disclosure is true of. `words` stand for `holds` in the manual."""

    words: str
    holds: Callable[[Terms], bool]


ALWAYS = Case("", lambda _: True)


class Disclosure(NamedTuple):
    to: Audience
    what: str
    case: Case = ALWAYS


SUMMARY = Disclosure(
    "everyone",
    "The job file and the summary: row counts, losses, metrics, leak figures, warnings and errors.",
)


class Verdict(Record):
    topic: str
    level: Literal["good", "warn", "bad"]
    headline: str
    reason: str


class Learned(Record):
    audience: Audience
    title: str
    facts: list[str]


class Statement(Record):
    verdicts: list[Verdict]
    learned: list[Learned]
    trust: str = TRUST

    def by_role(self) -> dict[Role, str]:
        told: dict[Role, str] = {}
        for group in self.learned:
            for role in _ROLES[group.audience]:
                told[role] = " ".join(group.facts)
        return told


_ROLES: dict[Audience, tuple[Role, ...]] = {
    "guest": ("guest",),
    "host": ("host",),
    "client": ("guest", "host"),
    "arbiter": ("arbiter",),
    "everyone": (),
}


def statement_of(algorithm: Algorithm, terms: Terms) -> Statement:
    declared = [*algorithm.own_disclosures, *algorithm.shared_disclosures]
    true = [one for one in declared if one.case.holds(terms)]
    learned = []
    for audience, roles in _ROLES.items():
        names = ", ".join(party for party, role in terms.parties.items() if role in roles)
        if audience == "everyone":
            who = "all parties and the registry's operator"
        else:
            who = f"the {audience}" if names == audience else f"{names} ({audience}{'s' * (',' in names)})"
        facts = [one.what for one in true if one.to == audience]
        if facts and (names or not roles):
            learned.append(Learned(audience=audience, title=f"What {who} learned", facts=facts))
    return Statement(verdicts=algorithm.verdicts(terms), learned=learned)
