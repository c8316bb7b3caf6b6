"""Small pieces of text for people."""

from __future__ import annotations


def printable(text: object) -> str:
    """Text from users and peers, without the characters that a terminal would obey."""
    return "".join(char if char.isprintable() or char == "\n" else "?" for char in str(text))


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def size(count: float) -> str:
    if count < 1e6:
        return f"{count / 1e3:.0f} kB"
    return f"{count / 1e6:.1f} MB" if count < 1e9 else f"{count / 1e9:.2f} GB"
