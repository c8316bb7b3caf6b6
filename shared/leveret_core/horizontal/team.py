"""What the clients do together. Every method is collective: all clients call it at the same point.

All clients see the same sums and derive the same model from them, by arithmetic that IEEE 754 fixes bit
for bit. What depends on a machine's own libraries (a matrix solve, random weights) the guest announces.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leveret_core.crypto.masks import Masks, Notes, Words, new_group_secret, open_group_secret
from leveret_core.errors import ProtocolError
from leveret_core.horizontal.messages import Cue, Note, Relayed, Share, Total
from leveret_core.learning import fixed
from leveret_core.learning.links import Floats
from leveret_core.learning.pool import Pool
from leveret_core.runtime.context import Context
from leveret_core.wire import codec

Value = TypeVar("Value")

_AVERAGE_UNIT = 2.0**160
_AVERAGE_BYTES = 48


class Team(Pool):
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._guest = ctx.job.guest
        self.clients = ctx.job.holders(ctx.absent)
        self.leads = ctx.party == self._guest
        self.checkpoint_due = False
        """What the arbiter said with the last sum. Right after one, it spares an offer's trip."""
        pair_secrets = ctx.pair_secrets()
        group_secret = self._share_secret(pair_secrets)
        self._masks = Masks(ctx.party, pair_secrets, group_secret)
        self._notes = Notes(group_secret)

    def add(self, integers: NDArray[Any]) -> NDArray[Any]:
        words = np.ascontiguousarray(integers).reshape(-1).view(f"u{integers.itemsize}")
        return self._add_words(words).view(integers.dtype).reshape(integers.shape)

    def totals_and_add(
        self, arrays: Iterable[ArrayLike], words: NDArray[np.int64]
    ) -> tuple[list[Fraction], NDArray[np.int64]]:
        """`totals` and `add` in one trip."""
        limbs = fixed.to_limbs(fixed.pack_integers([*map(fixed.exact_sum, arrays)], fixed.EXACT_BYTES))
        pooled = self.add(np.concatenate([limbs, words]))
        sums = fixed.unpack_integers(
            fixed.from_limbs(pooled[: len(limbs)]), fixed.EXACT_BYTES, len(self.clients)
        )
        return [Fraction(total, fixed.EXACT_UNIT) for total in sums], pooled[len(limbs) :]

    def average(self, values: Floats, weight: int, all_weights: int) -> Floats:
        """The weighted mean, element by element. Large elements cost small ones no precision."""
        fixed.check_range(values, _AVERAGE_UNIT)
        integers = [weight * int(value) for value in (values.reshape(-1) * _AVERAGE_UNIT).tolist()]
        means = [total / all_weights for total in self._add_integers(integers, _AVERAGE_BYTES)]
        return np.asarray(np.reshape(means, values.shape) / _AVERAGE_UNIT)

    def highest(self, levels: NDArray[Any], bound: int) -> NDArray[Any]:
        """Each client adds random words up to its level, so the sum shows where the last one ends."""
        reached = np.arange(bound) < levels[..., None]
        words = np.frombuffer(secrets.token_bytes(4 * reached.size), np.int32).reshape(reached.shape)
        return np.asarray(((self.add(words * reached) != 0) * np.arange(1, bound + 1)).max(axis=-1))

    def exchange(self, note: Any) -> dict[str, Any]:
        """Every client's note, in the job's order. The arbiter cannot read them."""
        self._send_note(note, from_all=True)
        boxes = self._ctx.link.receive(self._ctx.hub, Relayed).boxes
        return {name: note if name == self._ctx.party else self._open(name, boxes) for name in self.clients}

    def announce(self, compute: Callable[[], Value]) -> Value:
        """What `compute` gives at the guest, which alone calls it."""
        if self.leads:
            value = compute()
            self._send_note(value, from_all=False)
        else:
            value = self._open(self._guest, self._ctx.link.receive(self._ctx.hub, Relayed).boxes)
        return value

    def agree(self, prepare: Callable[[], Value]) -> Value:
        """As `Context.agree`. `prepare` must not itself talk to the team."""
        self._cue(Cue(next="agree"))
        return self._ctx.agree(prepare)

    def checkpoint(self, state: Callable[[], dict[str, Any]], now: bool = False) -> None:
        self._cue(Cue(next="save" if now else "offer"))
        self._ctx.checkpoint(state)

    def end(self) -> None:
        self._cue(Cue(next="end"))

    def _cue(self, cue: Cue) -> None:
        if self.leads:
            self._ctx.link.send(self._ctx.hub, cue)

    def _add_integers(self, values: list[int], size: int) -> list[int]:
        total = self._add_words(fixed.pack_integers(values, size))
        return fixed.unpack_integers(total, size, len(self.clients))

    def _add_words(self, words: Words) -> Words:
        link, hub = self._ctx.link, self._ctx.hub
        self._masks.hide(words)
        link.send(hub, Share(words=words))
        answer = link.receive(hub, Total)
        total, self.checkpoint_due = answer.words, answer.checkpoint_due
        if (total.dtype, total.shape) != (words.dtype, words.shape):
            raise ProtocolError("out_of_step", f"{hub} answered with a sum of another size.", hub)
        self._masks.reveal(total)
        return total

    def _send_note(self, note: Any, from_all: bool) -> None:
        box = self._notes.seal(self._ctx.party, codec.pack(note))
        self._ctx.link.send(self._ctx.hub, Note(box=box, from_all=from_all))

    def _open(self, sender: str, boxes: dict[str, bytes]) -> Any:
        return codec.unpack(self._notes.open(sender, boxes.get(sender, b"")))

    def _share_secret(self, pair_secrets: dict[str, bytes]) -> bytes:
        link, hub, hosts = self._ctx.link, self._ctx.hub, self.clients[1:]
        if self.leads:
            secret, wrapped = new_group_secret([pair_secrets[host] for host in hosts])
            link.send(hub, Note(box=b"".join(wrapped), from_all=False))
            return secret
        box = link.receive(hub, Relayed).boxes.get(self._guest, b"")
        size, at = len(box) // len(hosts), hosts.index(self._ctx.party)
        return open_group_secret(self._guest, pair_secrets[self._guest], box[at * size : (at + 1) * size])
