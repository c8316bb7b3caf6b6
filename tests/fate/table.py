"""Writes the table that ends docs/fate.md, and refused.md: `python -m tests.fate.table`."""

from collections import Counter
from itertools import groupby
from pathlib import Path

from tests.fate.examples import EXAMPLES, outcome

PAGE = Path(__file__).resolve().parents[2] / "docs" / "fate.md"
REFUSED = Path(__file__).with_name("refused.md")
MARK = "<!-- Written by: python -m tests.fate.table -->"
COMMANDS = {"train": "run", "predict": "predict", "profile": "profile", "check": "check"}


def files(outcomes):
    """The text that each written file should have."""
    return {PAGE: _page(outcomes), REFUSED: _refused(outcomes)}


def importing():
    """The examples that are not listed as refused."""
    text = REFUSED.read_text()
    return [name for name in EXAMPLES if f"| `{name}` |" not in text]


def _page(outcomes):
    suites = {suite: list(names) for suite, names in groupby(outcomes, lambda name: name.split("/")[0])}
    kinds = [*COMMANDS, "refused"]

    def row(title, names):
        counts = Counter(outcomes[name].kind for name in names)
        return _row(title, len(names), *(counts[kind] or "" for kind in kinds))

    imported = sum(one.kind != "refused" for one in outcomes.values())
    lines = [
        PAGE.read_text().partition(MARK)[0] + MARK,
        f"\n**{imported} of {len(outcomes)} import.**\n",
        _row("Suite", "Tasks", *(f"`{command}`" for command in COMMANDS.values()), "Refused"),
        "|---" * (2 + len(kinds)) + "|",
        *(row(f"`{suite}`", names) for suite, names in suites.items()),
        row("All", outcomes),
    ]
    return "\n".join(lines) + "\n"


def _refused(outcomes):
    reasons = {name: one.notes[0] for name, one in outcomes.items() if one.kind == "refused"}
    lines = [
        f"# FATE's examples that do not import\n\n{MARK}\n",
        _row("Task", "The import says"),
        "|---|---|",
        *(_row(f"`{name}`", note.split(". ")[0].split(": ")[-1]) for name, note in reasons.items()),
    ]
    return "\n".join(lines) + "\n"


def _row(*cells):
    return f"| {' | '.join(map(str, cells))} |"


if __name__ == "__main__":
    for path, text in files({name: outcome(example) for name, example in EXAMPLES.items()}).items():
        path.write_text(text)
