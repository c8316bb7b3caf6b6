"""The two sides of the shared layer, joined in memory through msgpack."""

import hashlib
from dataclasses import replace

import joblib
import msgpack
import numpy as np
import pytest

from leveret_core.crypto import lattice_keys, paillier_keys
from leveret_core.crypto.layer_settings import step_bytes
from leveret_core.crypto.shared_layer import GuestLayer, HostLayer, LayerSettings, new_share, open_shares
from leveret_core.errors import InputError, LeveretError, ProtocolError

CREDIT = LayerSettings("lattice", 32, 32, 256)
RATE = 0.1


@pytest.fixture(params=["lattice", "paillier"])
def small(request):
    return LayerSettings(request.param, 5, 3, 8, key_length=512)


def generator(seed=0):
    return np.random.default_rng(seed)


def sent(payload):
    return msgpack.unpackb(msgpack.packb(payload))


def starting_shares(settings):
    shape = settings.width, settings.out_dim
    return [new_share(settings, generator(side).normal(0, 0.2, shape)) for side in (1, 2)]


def joined(settings, shares=None):
    settings = replace(settings, steps=max(settings.steps, 100))
    guest_share, host_share = shares or starting_shares(settings)
    guest, host = GuestLayer(settings, guest_share), HostLayer(settings, host_share)
    from_guest, from_host = sent(guest.opening()), sent(host.opening())
    guest.open(from_host)
    host.open(from_guest)
    return guest, host


def batch(settings, rows, seed=0):
    rng = generator(seed)
    return rng.normal(size=(rows, settings.width)), rng.normal(size=(rows, settings.out_dim)) / rows


def ahead(guest, host, a):
    """Exchange what needs no product, and return it."""
    share, operands = sent(guest.next_share()), sent(host.operands(a))
    host.take_next_share(share)
    guest.take_operands(operands, len(a))
    return share, operands


def step(guest, host, a, d, seed=0):
    ahead(guest, host, a)
    z = guest.forward(sent(host.forward(a, generator(seed), train=True)), len(a))
    return z, host.backward(sent(guest.backward(d, RATE, generator(seed + 1000))))


def whole(values):
    return np.rint(values).astype(np.int64).astype(object)


def noise(operand, shape, rng):
    key = rng.bytes(32)
    digest = b"".join(
        hashlib.shake_256(key + row.tobytes()).digest(8 * shape[1]) for row in operand.astype(float)
    )
    return whole(np.frombuffer(digest, np.int64).reshape(shape) / 2**27)


def clear_step(weights, a, d, seed):
    """The step at the default scales, in Python's integers."""
    host_rng, guest_rng = generator(seed), generator(seed + 1000)
    inputs = whole(a * 2**13)
    z = inputs @ weights + noise(inputs, d.shape, host_rng)
    change = RATE * d * 2**24
    change = whole(np.floor(change) + (guest_rng.random(d.shape) < change % 1))
    scale = 2.0 ** (np.floor(np.log2(np.abs(d).max())) + 1)
    scaled = whole(d / scale * 2**13)
    gradient = scaled @ weights.T + noise(scaled, a.shape, guest_rng)
    return z.astype(float) / 2**50, gradient.astype(float) / 2**50 * scale, weights - inputs.T @ change


@pytest.mark.parametrize(
    ("settings", "batches"),
    [
        (CREDIT, [256, 48, 1]),
        (LayerSettings("lattice", 1, 1, 1), [1, 5]),
        (LayerSettings("lattice", 33, 7, 100, link_mbps=10), [100, 257]),
        (LayerSettings("lattice", 5, 3, 8, steps=2**50), [8]),
        (LayerSettings("lattice", 3, 2, 30_000), [30_000]),
        (LayerSettings("paillier", 1, 1, 1, key_length=256), [1, 5]),
        (LayerSettings("paillier", 7, 10, 20, key_length=513), [20, 3]),
        (LayerSettings("paillier", 4, 2, 9), [9]),
    ],
)
def test_steps_equal_the_same_steps_in_clear_integers(settings, batches):
    with joblib.parallel_config(n_jobs=2 if settings == CREDIT else 1):
        guest, host = joined(settings)
    weights = whole(open_shares(settings, guest.share, host.share) * 2**37)
    for seed, rows in enumerate(batches):
        a, d = batch(settings, rows, seed)
        z, gradient = step(guest, host, a, d, seed)
        clear_z, clear_gradient, weights = clear_step(weights, a, d, seed)
        np.testing.assert_array_equal(z, clear_z)
        np.testing.assert_array_equal(gradient, clear_gradient)
        np.testing.assert_array_equal(open_shares(settings, guest.share, host.share) * 2**37, weights)


@pytest.mark.parametrize(
    ("method", "precision", "tolerance"),
    [
        ("lattice", None, 1e-3),
        ("lattice", 8, 3e-2),
        ("lattice", 16, 2e-4),
        ("paillier", 23, 3e-6),
        ("paillier", 63, 1e-13),
    ],
)
def test_a_step_follows_floats_as_closely_as_its_precision_says(method, precision, tolerance):
    settings = LayerSettings(method, 5, 3, 8, key_length=512, precision=precision)
    guest, host = joined(settings)
    for seed in range(2):
        weights, (a, d) = open_shares(settings, guest.share, host.share), batch(settings, 8, seed)
        z, gradient = step(guest, host, a, d, seed)
        assert tolerance / 1e4 < np.abs(z - a @ weights).max() < tolerance
        np.testing.assert_allclose(gradient, d @ weights.T, rtol=0, atol=tolerance)
        after = open_shares(settings, guest.share, host.share)
        np.testing.assert_allclose(after, weights - RATE * a.T @ d, rtol=0, atol=tolerance)


def test_a_resumed_layer_repeats_an_unbroken_one_bit_for_bit_with_other_keys_and_shares(small):
    unbroken, broken = joined(small), joined(small)
    for seed in range(3):
        for side in unbroken:
            side.prepare()
        expected = step(*unbroken, *batch(small, 8, seed), seed)
        np.testing.assert_equal(step(*broken, *batch(small, 8, seed), seed), expected)
        assert not (broken[0].share == unbroken[0].share).any()
        broken = joined(small, [side.share for side in broken])


def test_a_generator_that_repeats_gives_other_noise_on_other_operands(small):
    """With weights of zero a result is its noise alone."""
    shares = [new_share(small, np.zeros((small.width, small.out_dim)))] * 2
    a, d = batch(small, 8)
    d = np.full_like(d, 0.75)
    other_a, other_d = a.copy(), d.copy()
    other_a[:, 0] += 1
    other_d[:, 0] = 0.5
    first, again, other = (
        step(*joined(small, shares), *pair) for pair in [(a, d), (a, d), (other_a, other_d)]
    )
    np.testing.assert_equal(first, again)
    for one, another in zip(first, other, strict=True):
        assert (one != another).all()
        assert -(2**-14) <= one.min() < -(2**-16) < 2**-16 < one.max() <= 2**-14


def test_prediction_sends_only_the_product_and_changes_nothing(small):
    guest, host = joined(small)
    weights, (a, _) = open_shares(small, guest.share, host.share), batch(small, 30)
    guest.forward(host.forward(a, generator(), train=True), 30)
    payload = host.forward(a.astype(np.float32), generator(), train=False)
    assert list(payload) == ["output"]
    np.testing.assert_allclose(guest.forward(payload, 30), a @ weights, atol=1e-3)
    with pytest.raises(ProtocolError, match="no training batch"):
        host.backward({})
    np.testing.assert_array_equal(open_shares(small, guest.share, host.share), weights)


def test_a_backward_belongs_to_the_latest_forward(small):
    guest, host = joined(small)
    guest.forward(host.forward(batch(small, 4, 9)[0], generator(), train=True), 4)
    np.testing.assert_equal(step(guest, host, *batch(small, 8)), step(*joined(small), *batch(small, 8)))


def test_updates_below_the_last_place_survive_on_average():
    settings = LayerSettings("lattice", 1, 1, 8000)
    guest, host = joined(settings)
    before = open_shares(settings, guest.share, host.share)
    step(guest, host, np.ones((8000, 1)), np.full((8000, 1), 2.0**-26 / RATE))
    assert (before - open_shares(settings, guest.share, host.share)).item() == pytest.approx(
        8000 * 2.0**-26, rel=0.1
    )


@pytest.mark.parametrize("size", [0.0, 1e-300, 1e-20, 500.0])
def test_a_gradient_of_any_size_keeps_its_precision(small, size):
    guest, host = joined(small)
    weights, (a, d) = open_shares(small, guest.share, host.share), batch(small, 8)
    d *= size / np.abs(d).max()
    _, gradient = step(guest, host, a, d)
    np.testing.assert_allclose(gradient, d @ weights.T, rtol=0, atol=max(size, 1e-59) * 1e-3)


@pytest.mark.parametrize("value", [64.0, -1e300, np.inf, np.nan])
def test_senders_refuse_what_the_layer_cannot_hold_and_lose_nothing(small, value):
    guest, host = joined(small)
    a, d = batch(small, 8)
    with pytest.raises(LeveretError, match=r"starting weight.* reached 64") as starting:
        new_share(small, np.full((5, 3), value))
    with pytest.raises(LeveretError, match=r"bottom output reached 64.*Scale the host's columns") as forward:
        host.forward(np.where(a > 1, value, a), generator(), train=True)
    ahead(guest, host, a)
    guest.forward(host.forward(a, generator(), train=True), 8)
    with pytest.raises(LeveretError, match=r"interactive_layer_lr, reached 64") as backward:
        guest.backward(np.where(d > 0, value, d), 1.0, generator())
    assert {starting.value.code, forward.value.code, backward.value.code} == {"overflow"}
    gradient = host.backward(guest.backward(d, RATE, generator(1000)))
    np.testing.assert_array_equal(gradient, step(*joined(small), a, d)[1])


def test_receivers_refuse_a_result_of_64_or_more(small):
    guest, host = joined(small, [new_share(small, np.full((5, 3), 20.0))] * 2)
    with pytest.raises(LeveretError, match=r"layer's output reached 64.*lower the learning rates"):
        guest.forward(host.forward(np.full((8, 5), 0.5), generator(), train=False), 8)
    with pytest.raises(LeveretError, match="scaled gradient reached 64"):
        step(guest, host, np.zeros((8, 5)), np.full((8, 3), 0.9))


def spoiled(payload):
    """The payload with each field missing, of the wrong kind, of the wrong size, or out of range."""
    yield from (None, [], {}, {**payload, "more": 1})
    for name, value in payload.items():
        yield {key: each for key, each in payload.items() if key != name}
        wrong = [None, "text", 1.5, True, 10**6, [1], {}]
        if isinstance(value, list):
            wrong += [[], value * 2, [blob[:-1] for blob in value]]
        yield from ({**payload, name: each} for each in wrong)


def test_malformed_payloads_are_protocol_errors_and_change_nothing(small):
    (guest, host), (a, d) = joined(small), batch(small, 8)
    forward = host.forward(a, generator(), train=True)
    guest.forward(forward, 8)
    share, operands = ahead(guest, host, a)
    backward = guest.backward(d, RATE, generator(1000))
    strangers = joined(small)
    receivers = [
        (strangers[0].open, host.opening()),
        (strangers[1].open, guest.opening()),
        (lambda payload: guest.forward(payload, 8), forward),
        (lambda payload: guest.take_operands(payload, 8), operands),
        (host.take_next_share, share),
        (host.backward, backward),
    ]
    for receive, payload in receivers:
        for bad in spoiled(payload):
            with pytest.raises(ProtocolError, match="The peer sent"):
                receive(bad)
    np.testing.assert_array_equal(host.backward(backward), step(*joined(small), a, d)[1])
    with pytest.raises(ProtocolError, match="for no training batch"):
        host.backward(backward)


@pytest.mark.parametrize("field", ["output", "inputs", "share"])
def test_numbers_beyond_pailliers_modulus_are_refused(field):
    small = LayerSettings("paillier", 5, 3, 8, key_length=512)
    (guest, host), (a, _) = joined(small), batch(small, 8)
    payload = host.forward(a, generator(), train=True) if field == "output" else host.operands(a)
    payload[field] = [b"\xff" * len(blob) for blob in payload[field]]
    with pytest.raises(ProtocolError, match="not a Paillier ciphertext"):
        (guest.forward if field == "output" else guest.take_operands)(payload, 8)


def test_a_paillier_key_shorter_than_agreed_is_refused():
    settings = LayerSettings("paillier", 2, 2, 2, key_length=512)
    guest_share, host_share = starting_shares(settings)
    for key_length in (256, 511):
        host = HostLayer(replace(settings, key_length=key_length), host_share)
        with pytest.raises(ProtocolError, match="does not have the job's 512 bits"):
            GuestLayer(settings, guest_share).open(host.opening())


def test_a_share_or_a_batch_of_another_layer_is_refused(small):
    with pytest.raises(InputError, match="does not fit this layer"):
        HostLayer(replace(small, width=6), starting_shares(small)[0])
    for shape in [(8, 4), (0, 5), (8, 5, 1)]:
        with pytest.raises(InputError, match=r"needs \d by 5 values"):
            joined(small)[1].forward(np.zeros(shape), generator(), train=True)


def test_a_paillier_key_too_short_for_the_jobs_masks_is_lengthened():
    settings = LayerSettings("paillier", 5, 3, 8, key_length=320, precision=63, steps=2**33)
    (guest, host), (a, _) = joined(settings), batch(settings, 8)
    assert settings.paillier_plan.key_length > 320
    z = guest.forward(host.forward(a, generator(), train=False), 8)
    np.testing.assert_allclose(z, a @ open_shares(settings, guest.share, host.share))


def test_each_side_stops_before_it_passes_its_allowance(small):
    small = replace(small, trains=False)
    (guest, host), (a, d) = joined(small), batch(small, 8)
    guest.take_share(host.encrypted_share())
    sides = [
        (host, small.output, lambda: host.forward(a, generator(), train=False)),
        (guest, small.slopes, lambda: guest.gradient(d, generator())),
    ]
    for side, product, ask in sides:
        side._leaked = side._settings.allowance - 2.5 * side._settings.leak(product, 8)
        ask(), ask()
        with pytest.raises(ProtocolError, match="Start a new job or session"):
            ask()


def test_a_host_that_only_scores_and_gets_no_gradient_makes_no_key(small, monkeypatch):
    small = replace(small, gradient=False, trains=False, steps=100)
    shares, (a, _) = starting_shares(small), batch(small, 8)
    guest = GuestLayer(small, shares[0])
    monkeypatch.delattr(lattice_keys.Secret, "sample")
    monkeypatch.delattr(paillier_keys, "generate")
    host = HostLayer(small, shares[1])
    monkeypatch.undo()
    assert host.opening() == {"key": []}
    guest.open(sent(host.opening()))
    host.open(sent(guest.opening()))
    z = guest.forward(host.forward(a, generator(), train=False), 8)
    np.testing.assert_allclose(z, a @ open_shares(small, *shares), atol=1e-3)


def test_the_credit_step_keeps_its_size():
    (guest, host), (a, d) = joined(CREDIT), batch(CREDIT, 256)
    sent_ahead, forward = ahead(guest, host, a), host.forward(a, generator(), train=True)
    size = len(msgpack.packb([sent_ahead, forward, guest.backward(d, RATE, generator())]))
    assert step_bytes(CREDIT) < size < step_bytes(CREDIT) + 1000 < 1.5e6
