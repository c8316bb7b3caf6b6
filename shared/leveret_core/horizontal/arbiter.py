"""The arbiter: it adds up shares and passes on notes, and can read neither. It knows no algorithm."""

from __future__ import annotations

from leveret_core.crypto.masks import accumulate
from leveret_core.errors import ProtocolError
from leveret_core.horizontal.messages import Cue, Note, Relayed, Share, Total
from leveret_core.runtime.context import Context
from leveret_core.wire.messages import Message


def serve(ctx: Context) -> None:
    ctx.agree(lambda: None)
    ctx.pair_secrets()
    ctx.report(phase="aggregating")
    while True:
        lead: Message = ctx.link.receive(ctx.job.guest, Share, Note, Cue)
        match lead:
            case Share():
                _add_up(ctx, lead)
            case Note():
                _relay(ctx, lead)
            case Cue(next="agree"):
                ctx.agree(lambda: None)
            case Cue(next="offer" | "save"):
                ctx.checkpoint(dict, now=lead.next == "save")
            case _:
                return


def _hosts(ctx: Context) -> list[str]:
    return ctx.job.holders(ctx.absent)[1:]


def _add_up(ctx: Context, total: Share) -> None:
    for host in _hosts(ctx):
        words = ctx.link.receive(host, Share).words
        if (words.dtype, words.shape) != (total.words.dtype, total.words.shape):
            problem = f"{host}'s share has another size than the guest's. Check that both run one release."
            raise ProtocolError("out_of_step", problem, host)
        accumulate(total.words, words)
    ctx.link.send(ctx.peers, Total(words=total.words, checkpoint_due=ctx.checkpoint_due))
    ctx.report()


def _relay(ctx: Context, lead: Note) -> None:
    boxes = {ctx.job.guest: lead.box}
    if lead.from_all:
        boxes |= {host: ctx.link.receive(host, Note).box for host in _hosts(ctx)}
    for client in ctx.peers:
        if others := {sender: box for sender, box in boxes.items() if sender != client}:
            ctx.link.send(client, Relayed(boxes=others))
