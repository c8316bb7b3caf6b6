"""Digest products over a link: agreeing on the public polynomials, and moving digests and ciphertexts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from leveret_core import limits
from leveret_core.crypto.digest_matrix_side import MatrixHolder, Product
from leveret_core.crypto.digest_plan import Basis, Columns, Layout
from leveret_core.crypto.digest_store import Digest
from leveret_core.crypto.digest_vector_side import Encryption, VectorHolder
from leveret_core.crypto.randomness import new_nonce, public_seed
from leveret_core.runtime.context import Context
from leveret_core.vertical.messages import Taken
from leveret_core.vertical.pieces import AHEAD, send_pieces
from leveret_core.wire.messages import Message

_DIGEST_THREADS = 4
"""More would add memory faster than speed."""


class Nonces(Message, wire_name="Nonces"):
    """The receiver learns random bytes, from which all parties expand the public polynomials."""

    nonces: dict[str, bytes] = Field(max_length=limits.PARTIES)


class Piece(Message, wire_name="Piece"):
    """Part of a digest or of a ciphertext. The receiver learns nothing: it is a ring-LWE sample."""

    words: np.ndarray


class ProductShare(Message, wire_name="ProductShare"):
    """The receiver learns the product, as the difference from its own share."""

    words: np.ndarray


def agreed_basis(ctx: Context, rows: int) -> Basis:
    """Fresh public polynomials that no party chose. This is collective."""
    link, own = ctx.link, {ctx.party: new_nonce()}
    if ctx.party == ctx.hub:
        nonces = {peer: link.receive(peer, Nonces).nonces.get(peer, b"") for peer in ctx.peers} | own
        link.send(ctx.peers, Nonces(nonces=nonces))
    else:
        link.send(ctx.hub, Nonces(nonces=own))
        nonces = link.receive(ctx.hub, Nonces).nonces | own
    return Basis(public_seed(ctx.order.id, link.session.attempt, nonces), rows)


def send_digest(ctx: Context, holder: MatrixHolder) -> None:
    pieces = holder.digest(min(joblib.effective_n_jobs(None), _DIGEST_THREADS))
    send_pieces(ctx.link, holder.peer, (Piece(words=piece) for piece in pieces))


def receive_digests(ctx: Context, basis: Basis, layouts: Mapping[str, Layout]) -> dict[str, Digest]:
    """A piece from each sender in turn, so that all work at once and none runs far ahead."""
    digests = {peer: Digest(basis, layout, peer, ctx.scratch) for peer, layout in layouts.items()}
    while unfinished := [digest for digest in digests.values() if digest.missing]:
        for digest in unfinished:
            digest.add(ctx.link.receive(digest.peer, Piece).words)
            if digest.missing >= AHEAD:
                ctx.link.send(digest.peer, Taken())
    return digests


def send_beginnings(ctx: Context, peers: list[str], holder: VectorHolder, count: int) -> None:
    """Optional, and quicker where several small ciphertexts follow. They must use up exactly this `count`."""
    ctx.link.send(peers, Piece(words=holder.begin(count)))


def receive_beginnings(ctx: Context, holder: MatrixHolder, count: int) -> None:
    holder.begin(count, ctx.link.receive(holder.peer, Piece).words)


def send_vectors(ctx: Context, peers: list[str], holder: VectorHolder, vectors: NDArray[Any]) -> Encryption:
    encryption = holder.encrypt(vectors)
    for piece in encryption.pieces():
        ctx.link.send(peers, Piece(words=piece))
    return encryption


def receive_vectors(
    ctx: Context, holder: MatrixHolder, count: int, columns: Columns | None = None
) -> Product:
    product = holder.product(count, columns)
    while product.missing:
        product.add(ctx.link.receive(holder.peer, Piece).words)
    return product
