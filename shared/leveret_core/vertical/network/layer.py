"""The interactive layer's two ends on a link: a host's, and the guest's towards all of its hosts.

Without encryption the guest holds a host's matrix `W`. With it, each of the two holds a share.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import joblib
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from leveret_core import limits
from leveret_core.crypto.one_key_layer import OneKeyHost
from leveret_core.crypto.shared_layer import HostLayer, new_share
from leveret_core.errors import InputError, LeveretError
from leveret_core.transport.link import Link
from leveret_core.vertical.messages import checked, out_of_step
from leveret_core.vertical.network.design import Cipher
from leveret_core.vertical.network.guest_end import ClearEnd, EncryptedEnd, OneKeyEnd
from leveret_core.vertical.network.load import Load
from leveret_core.vertical.network.messages import (
    EncryptedGradient,
    EncryptedOutput,
    EncryptedStep,
    Gradient,
    HostKey,
    MaskedChange,
    NextShare,
    Offer,
    Operands,
    Output,
    Terms,
)
from leveret_core.wire.messages import Message

Result = TypeVar("Result")


def starting_weights(cipher: Cipher, drawn: NDArray[Any]) -> NDArray[Any]:
    """What a party holds of a matrix that it drew: all of it, or a share such that two add up to one draw."""
    settings = cipher.layer(len(drawn))
    if settings is None:
        return drawn
    centre = drawn.mean()
    return new_share(settings, centre / 2 + (drawn - centre) / math.sqrt(2))


def check_width(host: str, width: int, out_dim: int) -> None:
    if width * out_dim > limits.PARAMETERS:
        raise InputError(
            "too_large",
            f"{host}'s bottom gives {width:,} values a row, which makes the interactive layer larger than "
            f"the limit of {limits.PARAMETERS:,} weights. End it in a narrower layer.",
            host,
        )


class HostEnd:
    """Construction opens the layer with the guest. `share` is None without encryption.

    A binned host trains without a `gradient`. It scores with one, which only reasons use.
    """

    def __init__(
        self,
        link: Link,
        guest: str,
        cipher: Cipher,
        width: int,
        share: NDArray[Any] | None,
        mbps: float | None,
        gradient: bool = True,
    ) -> None:
        self._link, self._guest, self._width, self._gradient = link, guest, width, gradient
        link.send(guest, Offer(width=width, link_mbps=mbps))
        terms = link.receive(guest, Terms)
        self.batch_rows = terms.batch_rows
        self._layer = None
        load = Load(*(getattr(terms, name) for name in Load._fields))
        if settings := cipher.layer(width, load, terms.link_mbps, gradient):
            assert share is not None
            self._layer = (HostLayer if gradient else OneKeyHost)(settings, share)
            link.send(guest, HostKey(opening=self._layer.opening()))
            self._layer.open(terms.opening or {})

    @property
    def share(self) -> NDArray[Any] | None:
        return self._layer.share if self._layer else None

    def send(self, a: Tensor, rng: np.random.Generator, train: bool) -> None:
        values = self._sent = a.detach().cpu().numpy()
        if self._layer is None:
            self._link.send(self._guest, Output(values=values))
            return
        if train and self._gradient:
            self._link.send(self._guest, Operands(payload=self._layer.operands(values)))
        self._link.send(self._guest, EncryptedOutput(payload=self._layer.forward(values, rng, train)))

    def receive(self, rows: int) -> Tensor | None:
        """The gradient of the output last sent for training, if the layer gives one."""
        if isinstance(layer := self._layer, OneKeyHost):
            layer.prepare()
            step = self._link.receive(self._guest, EncryptedStep).payload
            self._link.send(self._guest, MaskedChange(payload=layer.change(self._sent, step)))
            layer.take_share(self._link.receive(self._guest, NextShare).payload)
        if not self._gradient:
            return None
        if self._layer is None:
            values = self._link.receive(self._guest, Gradient).values
            return torch.from_numpy(checked(values, np.float32, (rows, self._width), self._guest))
        self._layer.prepare()
        self._layer.take_next_share(self._link.receive(self._guest, NextShare).payload)
        gradient = self._layer.backward(self._link.receive(self._guest, EncryptedGradient).payload)
        return torch.from_numpy(gradient).float()

    def briefed(self) -> dict[str, Any]:
        """What the guest needs for any number of `cue`s."""
        return {"share": self._layer.encrypted_share()} if self._layer else {}

    def slopes(self, cue: dict[str, Any], rows: int) -> NDArray[np.float64]:
        """The gradient at this host's output that a `cue` holds."""
        if self._layer:
            return self._layer.gradient(cue, rows)
        if not isinstance(values := cue.get("values"), np.ndarray):
            raise out_of_step(self._guest)
        return checked(values, np.float64, (rows, self._width), self._guest)


def _in_threads(work: Callable[[str], Result], hosts: list[str], in_process: bool) -> list[Result]:
    """Work that leaves this process has a thread for each host. Other work has one for each core, since every
    thread that computes keeps tens of megabytes.
    """
    backend, jobs = joblib.parallel.get_active_backend()
    threads = min(joblib.effective_n_jobs(None), joblib.cpu_count()) if in_process else len(hosts)

    def configured(host: str) -> Result:
        # A thread does not inherit the configuration, and a backend serves one call at a time.
        own = ("threading", max(threads // len(hosts), 1)) if in_process else (type(backend)(), jobs)
        with joblib.parallel_config(own[0], n_jobs=own[1]):
            return work(host)

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(configured, hosts))


class GuestEnds:
    """The guest's end towards each host. Construction hears the hosts' widths, and `open` does the rest.

    `binned` has the `out_dim` of each host that trains without a gradient.
    """

    def __init__(
        self, link: Link, hosts: Iterable[str], cipher: Cipher, mbps: float | None, binned: Mapping[str, int]
    ) -> None:
        self._link, self._cipher, self._mbps, self._binned = link, cipher, mbps, binned
        self._offers = {host: link.receive(host, Offer) for host in hosts}
        self.widths = {host: offer.width for host, offer in self._offers.items()}
        for host, width in self.widths.items():
            check_width(host, width, binned.get(host, cipher.out_dim))
        self.trained = [host for host in self._offers if host not in binned]
        self._ends: dict[str, ClearEnd | EncryptedEnd] = {}
        self.last_terms: dict[str, Tensor] = {}

    def open(self, weights: Mapping[str, NDArray[Any]], load: Load) -> None:
        def open_one(host: str) -> ClearEnd | EncryptedEnd:
            offer = self._offers[host]
            slowest = min(filter(None, [self._mbps, offer.link_mbps]), default=None)
            cipher, gradient = self._cipher.narrowed(self._binned.get(host)), host in self.trained
            if settings := cipher.layer(offer.width, load, slowest, gradient or not load.trains):
                kind = EncryptedEnd if settings.gradient else OneKeyEnd
                return kind(self._link, host, settings, weights[host], load)
            self._link.send(host, Terms(link_mbps=None, opening=None, **load._asdict()))
            return ClearEnd(self._link, host, weights[host], gradient)

        self._ends = dict(zip(self._offers, self._each(open_one), strict=True))

    @property
    def weights(self) -> dict[str, NDArray[Any]]:
        return {host: end.weights for host, end in self._ends.items()}

    def receive(self, rows: int, train: bool = False, strict: bool = True) -> Tensor:
        """The sum of the trained hosts' terms, added in the job's order whoever answers first.

        `last_terms` has each host's, a binned one's too.
        A term too large for the encrypted layer is an error if `strict`, and otherwise NaN.
        """
        encrypted = {host: end for host, end in self._ends.items() if isinstance(end, EncryptedEnd)}
        if train and encrypted:  # What needs nothing of a host is done for all, before any is waited for.
            self._each(lambda host: encrypted[host].expect())
        terms = self._each(lambda host: self._ends[host].receive(rows, train, strict))
        self.last_terms = dict(zip(self._offers, terms, strict=True))
        terms = [self.last_terms[host] for host in self.trained]
        return sum(terms[1:], terms[0]) if terms else torch.zeros(rows, self._cipher.out_dim)

    def send(self, d: Mapping[str, Tensor], lr: float, rngs: Mapping[str, np.random.Generator]) -> None:
        """Take a step of SGD on the matrix of each host in `d`, and give a trained one its gradient."""
        self._each(lambda host: self._ends[host].send(d[host], lr, rngs[host]), d)

    def cue(self, host: str, briefed: dict[str, Any], d: NDArray[np.float64]) -> dict[str, Any]:
        """A host's gradient, with no step. `briefed` is what its end's method of that name gave."""
        return self._ends[host].cue(briefed, d)

    def tell(self, message: Message) -> None:
        self._link.send(list(self._offers), message)

    def _each(self, work: Callable[[str], Result], among: Iterable[str] | None = None) -> list[Result]:
        """Serve every host, or all `among` some, even if one fails.

        Under encryption they are served in threads. The lattice cipher leaves the interpreter's lock free.
        """
        hosts = list(self._offers if among is None else among)
        if len(hosts) == 1:
            return [work(hosts[0])]

        def attempt(host: str) -> Result | LeveretError:
            try:
                return work(host)
            except LeveretError as error:
                return error

        method = self._cipher.method
        threaded = hosts and method != "none"
        outcomes = _in_threads(attempt, hosts, method == "lattice") if threaded else map(attempt, hosts)
        results = []
        for outcome in list(outcomes):
            if isinstance(outcome, LeveretError):
                raise outcome
            results.append(outcome)
        return results
