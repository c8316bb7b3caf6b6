"""Set intersection beside its bare curve operations: python benchmarks/intersection.py [IDS_A_SIDE].

Both parties run in this process, each step on all cores, and half of the ids are shared. The bare figure is
the same number of X25519 multiplications in the same workers, with no hashing, matching or data to move.
"""

from __future__ import annotations

import json
import os
import resource
import sys
import time

import joblib
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from leveret_core.crypto.psi import Blinder, match

_CHUNK = 4096


def _bare(count: int) -> None:
    exchange, point = X25519PrivateKey.generate().exchange, X25519PublicKey.from_public_bytes(os.urandom(32))
    for _ in range(count):
        exchange(point)


def measure(size: int, cores: int | None = None) -> dict[str, float]:
    cores = cores or joblib.cpu_count()
    guest_ids = [f"customer-{number:012}" for number in range(size)]
    host_ids = [f"customer-{number + size // 2:012}" for number in range(size)]
    guest, host = Blinder(), Blinder()
    with joblib.parallel_config(n_jobs=cores):
        guest.blind(guest_ids[:20_000])  # Starts the workers.
        start = time.perf_counter()
        counts = (min(_CHUNK, 4 * size - done) for done in range(0, 4 * size, _CHUNK))
        joblib.Parallel()(joblib.delayed(_bare)(count) for count in counts)
        middle = time.perf_counter()
        rows, places = match(host.reblind(guest.blind(guest_ids)), guest.reblind(host.blind(host_ids)))
        end = time.perf_counter()
    if rows.tolist() != list(range(size // 2, size)) or (rows - places != size // 2).any():
        raise AssertionError("The intersection is wrong.")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "ids_a_side": size,
        "cores": cores,
        "seconds": end - middle,
        "bare_seconds": middle - start,
        "ratio": (end - middle) / (middle - start),
        "peak_mb_without_workers": peak / 1e6,
    }


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000), indent=2))
