"""The layer of a host without a gradient, and the sums that audit it."""

import numpy as np
import pytest

from leveret_core.crypto import lattice_keys, paillier_keys
from leveret_core.crypto.layer_settings import LayerSettings, step_bytes
from leveret_core.crypto.one_key_layer import OneKeyGuest, OneKeyHost
from leveret_core.crypto.paired_sums import NOISE, GuestSums, HostSums, SumSettings
from leveret_core.crypto.shared_layer import open_shares
from leveret_core.errors import ProtocolError
from tests.crypto.test_shared_layer import (
    RATE,
    batch,
    clear_step,
    generator,
    sent,
    spoiled,
    starting_shares,
    whole,
)
from tests.support.chance import at_chance


@pytest.fixture(params=["lattice", "paillier"])
def small(request):
    return LayerSettings(request.param, 40, 2, 8, key_length=512, gradient=False, steps=100)


def joined(settings):
    shares = starting_shares(settings)
    guest, host = OneKeyGuest(settings, shares[0]), OneKeyHost(settings, shares[1])
    guest.open(sent(host.opening()))
    host.open(sent(guest.opening()))
    return guest, host


def step(guest, host, a, d, seed=0):
    guest.prepare(), host.prepare()
    z = guest.forward(sent(host.forward(a, generator(seed), train=True)), len(a))
    change = host.change(a, sent(guest.step(d, RATE, generator(seed + 1000))))
    host.take_share(sent(guest.take_change(sent(change), len(a))))
    return z


def uniform(residues):
    return at_chance(residues[..., None] >> np.arange(59) & 1)


def test_steps_equal_the_same_steps_in_clear_integers_and_the_host_makes_no_key(small, monkeypatch):
    guest, host = joined(small)
    weights = whole(open_shares(small, guest.share, host.share) * 2**37)
    for seed, rows in enumerate([8, 9, 1]):
        a, d = batch(small, rows, seed)
        clear_z, _, weights = clear_step(weights, a, d, seed)
        np.testing.assert_array_equal(step(guest, host, a, d, seed), clear_z)
        np.testing.assert_array_equal(open_shares(small, guest.share, host.share) * 2**37, weights)
    monkeypatch.delattr(lattice_keys.Secret, "sample")
    monkeypatch.delattr(paillier_keys, "generate")
    assert OneKeyHost(small, host.share).opening() == {"key": []}


def test_both_shares_are_uniform_and_fresh_after_a_step_that_changes_nothing(small):
    (guest, host), (a, d) = joined(small), batch(small, 8)
    shares = [guest.share]
    for _ in range(2):
        step(guest, host, a, 0 * d)
        assert uniform(guest.share) and uniform(host.share) and uniform(guest.share - shares[-1])
        shares.append(guest.share)


def test_the_update_is_planned_for_and_counted_against_the_bound_on_leaks(small):
    (guest, host), (a, d) = joined(small), batch(small, 8)
    step(guest, host, a, d)
    assert small.step == (small.output, small.update(8))
    assert host._leaked == sum(small.leak(one, one.rows) for one in small.step) <= small.allowance / 100
    host._leaked = small.allowance
    with pytest.raises(ProtocolError, match="bound on leaks"):
        host.change(a, guest.step(d, RATE, generator()))


def test_malformed_payloads_are_protocol_errors(small):
    (guest, host), (a, d) = joined(small), batch(small, 8)
    asked = guest.step(d, RATE, generator())
    change = host.change(a, asked)
    for receive, payload in [
        (lambda payload: host.change(a, payload), asked),
        (lambda payload: guest.take_change(payload, 8), change),
        (host.take_share, guest.take_change(change, 8)),
    ]:
        for bad in spoiled(payload):
            with pytest.raises(ProtocolError, match="The peer sent"):
                receive(bad)


def test_a_wide_step_sends_a_small_part_of_its_inputs():
    assert step_bytes(LayerSettings("lattice", 5000, 4, 256, gradient=False)) < 256 * 5000 * 22 / 5


@pytest.mark.parametrize("method", ["lattice", "paillier"])
def test_paired_sums_are_right_but_for_their_noise_and_all_before_them_is_uniform(method):
    settings = SumSettings(method, 5, 8, 30, key_length=512, groups=(3, 1))
    values, left, right = (generator(columns).integers(-64, 64, (30, 5)) / 256 for columns in (1, 2, 3))
    left, right, found, masked = left[:, :4], right[:, :4], [], []
    for seed in (0, 0, 1):
        guest, host = GuestSums(settings), HostSums(settings)
        shares = guest.shares(sent(host.masked(sent(guest.factors(left, right)), values)))
        found.append(guest.sums(sent(host.rest(sent(shares), generator(seed)))))
        masked.append(guest._masked)
    exact = np.add.reduceat(((values.T @ left) * (values.T @ right)).sum(axis=0), [0, 3])
    np.testing.assert_allclose(found[0] - exact, generator(0).uniform(-NOISE, NOISE, 2), atol=1e-12)
    assert (found[0] == found[1]).all() and (found[0] != found[2]).all() and np.abs(exact).min() > NOISE
    assert uniform(masked[0]) and uniform(masked[0] - masked[1])
