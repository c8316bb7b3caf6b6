"""`make bench`: each workload beside its peer, on the real stack. It needs Linux and a quiet machine."""

from __future__ import annotations

import argparse
import json
import os
import platform
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import psutil

from benchmarks import (
    binned,
    boosting,
    boosting_scale,
    clients,
    intersections,
    profiles,
    reasons,
    regression,
    scale,
    serving,
    targets,
    validation,
)
from benchmarks.stack import Stack, running_stack
from benchmarks.targets import Rows

_RESULTS = Path(__file__).resolve().parent / ".results"


def online(_: Stack) -> Rows:
    """Requests to `leveret serve`, on a stack of its own."""
    return {name: row for name, row in serving.measure(400).items() if isinstance(row, dict)}


def shap(_: Stack) -> Rows:
    """How often reasons agree with SHAP on the pooled model."""
    return reasons.measure()


def privacy(_: Stack) -> Rows:
    """Test AUC and log loss with differential privacy, beside Opacus on the pooled rows."""
    from benchmarks.privacy import measure  # Importing Opacus sets up logging.

    return measure()


_WORKLOADS: dict[str, Callable[[Stack], Rows]] = {
    workload.__name__: workload
    for workload in (
        targets.start,
        targets.lattice,
        targets.paillier,
        targets.ciphers,
        targets.unencrypted,
        targets.fedavg,
        targets.trees,
        targets.full_batch,
        intersections.intersection,
        intersections.small_against_large,
        scale.rows,
        scale.width,
        scale.parameters,
        scale.hosts,
        clients.clients,
        clients.absence,
        privacy,
        scale.published,
        scale.link,
        online,
        shap,
        binned.binned,
        profiles.profile,
        validation.validation,
        boosting.boost,
        boosting.boost_auc,
        boosting_scale.boost_link,
        boosting_scale.boost_scale,
        boosting_scale.boost_million,
        boosting.boost_fate,
        regression.logistic,
        regression.logistic_fate,
        regression.scorecard,
        regression.points_online,
        targets.sshe,
    )
}


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:.4g}"


def _measure(name: str, stack: Stack, folder: Path) -> None:
    print(f"\n{name}: {_WORKLOADS[name].__doc__}", flush=True)
    stolen, started = psutil.cpu_times().steal, time.monotonic()
    rows = _WORKLOADS[name](stack)
    seconds = time.monotonic() - started
    stolen = (psutil.cpu_times().steal - stolen) / (seconds * psutil.cpu_count())
    record = {"data": stack.credit, "stolen": stolen, "seconds": seconds, "rows": rows}
    (folder / f"{name}.json").write_text(json.dumps(record, indent=2) + "\n")
    for label, figures in rows.items():
        print(f"  {label}:", ", ".join(f"{key} {_number(value)}" for key, value in figures.items()))
    print(f"  ({seconds:.0f} s, with {stolen:.1%} of the cores taken by other virtual machines)", flush=True)


def main() -> None:
    listing = "\n".join(f"  {name:21}{workload.__doc__}" for name, workload in _WORKLOADS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"workloads:\n{listing}", formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="by default, all")
    parser.add_argument("--out", type=Path, default=_RESULTS, help="the folder for each workload's JSON")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in _WORKLOADS]:
        parser.error(f"there is no workload '{unknown[0]}'. Choose from: {', '.join(_WORKLOADS)}")
    options.out.mkdir(parents=True, exist_ok=True)
    failed = []
    with running_stack() as stack:
        print(f"{os.cpu_count()} {platform.machine()} cores. The credit jobs use {stack.credit}.")
        for name in options.workloads or _WORKLOADS:
            try:
                _measure(name, stack, options.out)
            except Exception:
                traceback.print_exc()
                failed.append(name)
    if failed:
        sys.exit(f"These workloads failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
