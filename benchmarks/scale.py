"""How a step's cost grows with rows, width, parameters and parties, and with a slow link."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from benchmarks import workloads
from benchmarks.meter import Figures, meter
from benchmarks.proxy import LOOPBACK, Line, slow_link
from benchmarks.stack import Stack
from benchmarks.targets import Rows
from leveret.stack.embedded import Embedded

_STRETCH = 12
_GROWING = (
    *("step_seconds", "step_cpu_seconds", "step_mb", "train_seconds", "training_cpu_seconds"),
    *("align_seconds", "seconds", "cpu_seconds", "mb", "job_peak_mb"),
)
_DELAY, _MBPS = 0.05, 100


def growth(name: str, usual: Figures, larger: Figures) -> Rows:
    times = {key: larger[key] / usual[key] for key in _GROWING if usual.get(key) and key in larger}
    return {f"{name}, usual": usual, f"{name}, larger": larger, f"{name}, growth": times}


def by_columns(folder: Path, rows: int, columns: dict[str, int]) -> dict[str, str]:
    return {
        party: workloads.write_table(folder, f"{party}_{rows}_{count}", rows, count, 2 * (party == "bank"))
        for party, count in columns.items()
    }


def rows(stack: Stack) -> Rows:
    """Ten times the rows: 300,000 for the lattice job, and 240,000 for the trees."""

    def vertical(count: int) -> Figures:
        datasets = by_columns(stack.data, count, {"bank": 13, "bureau": 10})
        return stack.meter(workloads.vertical(datasets=datasets), _STRETCH)

    def trees(count: int) -> Figures:
        datasets = {
            party: workloads.write_table(stack.data, f"{party}_{count}", count, 23, 2, position * count)
            for position, party in enumerate(workloads.CREDIT_ROWS)
        }
        return {
            key: value for key, value in stack.meter(workloads.trees(datasets)).items() if "step" not in key
        }

    return growth("lattice", vertical(30_000), vertical(300_000)) | growth(
        "trees", trees(8000), trees(80_000)
    )


def width(stack: Stack) -> Rows:
    """Ten times the bottoms' width under the lattice cipher, then ten times `out_dim` as well."""
    datasets = by_columns(stack.data, 4096, {"bank": 13, "bureau": 10})
    usual, wide, square = (
        stack.meter(workloads.vertical("lattice", datasets, *shape, epochs=100), _STRETCH)
        for shape in ((32, 32), (320, 32), (320, 320))
    )
    return growth("320 by 32", usual, wide) | growth("320 by 320", usual, square)


def parameters(stack: Stack) -> Rows:
    """FedAvg with ten times the parameters: 6,695,530."""
    usual, larger = (
        stack.meter(workloads.fedavg(stack.data, list(workloads.CREDIT_ROWS), widths), _STRETCH)
        for widths in (workloads.FEDAVG_WIDTHS, (784, 2220, 2220, 10))
    )
    return growth("FedAvg", usual, larger)


def hosts(_: Stack) -> Rows:
    """Ten lattice hosts against one, embedded, where all share one import of torch. Target: 11 times."""
    with TemporaryDirectory(prefix="leveret-") as name:
        folder = Path(name)

        def embedded(document: workloads.Document) -> Figures:
            with Embedded(folder / "home", folder) as workspace:
                figures = meter(workspace, document, _STRETCH)
            del figures["party_peak_mb"], figures["step_service_cpu_seconds"]  # Those run in this process.
            return figures

        def vertical(count: int) -> Figures:
            columns = {"bank": 13} | {f"host{number}": 10 for number in range(count)}
            return embedded(workloads.vertical(datasets=by_columns(folder, 4096, columns), epochs=100))

        return growth("lattice", vertical(1), vertical(10))


def published(stack: Stack) -> Rows:
    """FATE's published shape, 100,000 rows with 30 and 300 features: one lattice epoch."""
    datasets = by_columns(stack.data, 100_000, {"bank": 30, "bureau": 300})
    return {"Leveret": stack.meter(workloads.vertical(datasets=datasets, epochs=1))}


@contextmanager
def far_host(stack: Stack) -> Iterator[None]:
    """Have the bureau reach the broker over the slow link."""
    federation = stack.federation
    url = federation.broker_url("bureau")
    port = urlsplit(url).port
    with slow_link(port, Line(_DELAY, _MBPS)) as slow_port:
        slow_url = url.replace(f"{LOOPBACK}:{port}", f"{LOOPBACK}:{slow_port}")
        if slow_url == url:
            raise AssertionError("The host would not go through the proxy.")
        federation.edit_site("bureau", broker_url=slow_url)
        try:
            yield
        finally:
            federation.edit_site("bureau", broker_url=url, compute={"link_mbps": None})


def link(stack: Stack) -> Rows:
    """The credit job's layer, with the host 50 ms and 100 Mbit/s from the broker each way. Target: 0.3 s."""
    datasets, results = by_columns(stack.data, 8192, {"bank": 13, "bureau": 10}), {}
    cases = [
        ("lattice", 256, 1000),
        ("lattice", 256, None),
        ("lattice", 1024, None),
        ("lattice", 4096, None),
        ("paillier", 64, _MBPS),
        ("paillier", 256, _MBPS),
    ]
    with far_host(stack):
        for method, batch, mbps in cases:
            stack.federation.edit_site("bureau", compute={"link_mbps": mbps})
            figures = stack.meter(workloads.vertical(method, datasets, batch_size=batch, epochs=100), 5)
            name = f"{method}, batch {batch}, link_mbps {mbps or 'unset'}"
            results[name] = {"rows_a_second": batch / figures["step_seconds"], **figures}
    return results
