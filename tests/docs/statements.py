"""The part of docs/privacy.md that the algorithms declare. `python -m tests.docs.statements` writes it."""

from pathlib import Path

from leveret_core.algorithms import algorithms
from leveret_core.horizontal.statement import STRONG_DELTA, STRONG_EPSILON
from leveret_core.vertical.verdicts import LEAK_AUC, LEAK_R2

PAGE = Path(__file__).parents[2] / "docs" / "privacy.md"
START, END = "<!-- Written by: python -m tests.docs.statements -->\n", "<!-- End of the written part -->\n"
WHO = {
    "guest": "The guest",
    "host": "A host",
    "client": "Each client",
    "arbiter": "The arbiter",
    "everyone": "All, and the registry's operator",
}
VERDICTS = f"""\
| Verdict on | Green | Amber | Red |
|---|---|---|---|
| Encryption | Lattice, or Paillier of 2048 bits or more | | A shorter key, or none |
| The guest's labels, by `leak_auc` | Up to {LEAK_AUC.hidden}, or no gradient was sent | \
Up to {LEAK_AUC.partly}, or not measured | Above that, or a regression's true gradients |
| The hosts' columns, by `feature_leak_r2` | Up to {LEAK_R2.hidden} | \
Up to {LEAK_R2.partly}, or not measured | Above that |
| Each client's sums | Three clients or more | \
Two with differential privacy, or fewer than all under `min_clients` | Two |
| Any one row | Differential privacy with ε up to {STRONG_EPSILON} and δ up to {STRONG_DELTA} | \
A weaker guarantee, a warm start, or none | |
"""


def table(title, disclosures):
    ordered = sorted(disclosures, key=lambda one: list(WHO).index(one.to))
    lines = [f"| {WHO[one.to]} | {one.what} | {one.case.words} |\n" for one in ordered]
    return f"\n### {title}\n\n| Who | Learns | Only |\n|---|---|---|\n{''.join(lines)}"


def written():
    text = VERDICTS
    for family, vertical in (("vertical", True), ("horizontal", False)):
        entries = {name: one for name, one in algorithms().items() if one.vertical == vertical}
        (shared,) = {tuple(one.shared_disclosures) for one in entries.values()}
        text += table(f"Every {family} job", shared)
        for own in dict.fromkeys(tuple(one.own_disclosures) for one in entries.values()):
            names = [f"`{name}`" for name, one in entries.items() if tuple(one.own_disclosures) == own]
            text += table(", ".join(names), own)
    return text


def page():
    before, _, rest = PAGE.read_text().partition(START)
    return f"{before}{START}\n{written()}\n{END}{rest.partition(END)[2]}"


if __name__ == "__main__":
    PAGE.write_text(page())
