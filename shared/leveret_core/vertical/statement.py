"""What every vertical job discloses, whatever its algorithm."""

from __future__ import annotations

from leveret_core.jobs.statement import SUMMARY, Disclosure

DISCLOSURES = (
    Disclosure(
        "guest", "How many ids each host has, what form they take, and which of its own ids are among them."
    ),
    Disclosure("host", "How many ids the guest has, and which ids all parties share."),
    Disclosure("guest", "In scoring, which rows each host lacks, flags or fails, but not why."),
    Disclosure(
        "host",
        "In batch scoring, the shared ids among those asked for. Online, every id that is asked for and "
        "when, also of people whom it does not know.",
    ),
    Disclosure(
        "guest",
        "With reasons, which three of a host's columns raised a row's score most, and how they rank among "
        "its own.",
    ),
    Disclosure(
        "host",
        "With reasons, which rows are explained and, of more than two classes, each one's predicted class.",
    ),
    SUMMARY,
)
