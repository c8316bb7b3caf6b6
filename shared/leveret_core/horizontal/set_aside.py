"""Why no sum is ever taken both with and without a client.

Two sums over the same rows but for one client's would differ by exactly that client's part. Going back to a
checkpoint repeats sums, a late share can complete one that was given up, and counts do not depend on the
round at all. So a client gives all of its rows only to sums over all of the job's clients. Among fewer, it
sets a secret part of them aside, which is another part for each set of clients.

The difference of two sums then always holds rows of each remaining client, and no other party knows which or
how many. That rests on no record of what was sent, so no crash or restore can undo it. The draw is for good,
like a decoy's: another attempt or job among the same clients gives no second one to average with.
"""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from leveret_core.data.dataset import Dataset
from leveret_core.runtime.context import Context

LEAST_SHARE, MOST_SHARE = 0.05, 0.15


def counted(ctx: Context, rows: Dataset) -> Dataset:
    """Those of this client's `rows` that this attempt's sums may hold."""
    if not (ctx.absent and len(rows)):
        return rows
    return rows.take(~set_aside(ctx.random.lasting_key, ctx.job.holders(ctx.absent), rows.ids))


def set_aside(secret: bytes, clients: Sequence[str], ids: Sequence[str]) -> NDArray[np.bool_]:
    """Of two rows or more, at least one is set aside and at least one is not."""
    key = hashlib.blake2b(json.dumps(sorted(clients)).encode(), key=secret, person=b"set aside").digest()
    share = LEAST_SHARE + (MOST_SHARE - LEAST_SHARE) * int.from_bytes(key[32:40]) / 2**64
    seen, digests = Counter[str](), bytearray()
    for one in ids:
        seen[one] += 1
        digests += hashlib.blake2s(f"{seen[one]} {one}".encode(), key=key[:32], digest_size=8).digest()
    draws = np.frombuffer(digests, "<u8") / 2**64
    return np.asarray((draws <= max(share, draws.min())) & (draws < draws.max()))
