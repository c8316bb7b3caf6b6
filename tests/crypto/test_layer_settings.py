"""Which layers are refused, and how each cipher is sized for a whole job."""

from dataclasses import replace

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from leveret_core.crypto.layer_settings import LayerSettings, check_settings, job_margin, privacy_margin
from leveret_core.errors import InputError

CREDIT = LayerSettings("lattice", 32, 32, 256)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"precision": 17}, "lattice cipher holds 0 to 16 bits.*paillier cipher holds 63"),
        ({"precision": -1}, "holds 0 to 16 bits"),
        ({"method": "paillier", "precision": 64}, "paillier cipher holds 0 to 63 bits"),
        ({"method": "paillier", "key_length": 128}, "need 256 to 8192 bits"),
        ({"method": "paillier", "key_length": 10**6}, "need 256 to 8192 bits"),
        ({"method": "paillier", "key_length": 256, "precision": 63}, "need 314 to 8192 bits"),
        ({"steps": 2**50, "layers": 64}, r"bounded by 2\^-35.8 only.*fewer epochs"),
        ({"width": 0}, "must be 1 or more"),
        ({"batch_rows": 30_000, "width": 2000}, "MiB of ciphertext a step.*Lower batch_size"),
        ({"batch_rows": 5000, "width": 2500, "out_dim": 2500, "method": "paillier"}, "MiB of ciphertext"),
    ],
)
def test_settings_beyond_the_cipher_are_refused_with_a_remedy(changes, message):
    with pytest.raises(InputError, match=message):
        check_settings(replace(CREDIT, **changes))


@given(
    st.sampled_from(["lattice", "paillier"]),
    st.tuples(st.integers(0, 12), st.integers(0, 12), st.integers(0, 20)),
    st.sampled_from([None, 0, 16]),
    st.integers(0, 36),
    st.integers(1, 1000),
)
@example("lattice", (10, 11, 10), None, 20, 64)
def test_every_layer_that_is_accepted_keeps_its_whole_job_within_the_bound(
    method, shape, precision, steps, layers
):
    sizes = (2**power for power in shape)
    settings = LayerSettings(method, *sizes, precision=precision, steps=2**steps, layers=layers)
    try:
        check_settings(settings)
    except InputError:
        assume(False)
    assert 2**steps * layers * 2 ** -privacy_margin(settings) <= 2**-40


def test_a_longer_job_gets_a_wider_modulus_and_wider_masks():
    jobs = [replace(CREDIT, steps=2**power) for power in (19, 20, 28, 36, 44, 51)]
    assert [job.modulus_bits for job in jobs] == [176, 184, 192, 200, 208, 208]
    assert replace(CREDIT, steps=2**19, layers=2).modulus_bits == 184
    for job in jobs:
        assert job_margin(job) >= 40 <= job_margin(replace(job, method="paillier"))


def test_the_credit_step_keeps_its_margin():
    assert privacy_margin(CREDIT) == pytest.approx(59.8, abs=0.05)
