from fractions import Fraction
from math import comb

import pytest
from scipy import stats

from leveret_core import limits
from leveret_core.crypto.psi_plan import TAG_BYTES, Plan
from leveret_core.crypto.psi_transfers import _most_entries

MARGIN = Fraction(1, 2**40)


def near_codes(bits, host_ids):
    """A bound on the chance that some tag rests on fewer than 128 of the host's secret bits."""
    return 3 * host_ids * Fraction(sum(comb(bits, differ) for differ in range(128)), 2**bits)


def test_the_code_widens_where_the_narrow_one_stops_being_safe():
    for ids, bits in ((1, 448), (30_000_000, 448), (30_000_001, 512), (limits.INTERSECTED_IDS, 512)):
        assert Plan(10, ids).code_bits == bits and near_codes(bits, ids) < MARGIN
    assert near_codes(448, 33_000_000) > MARGIN


def test_a_false_match_stays_within_the_margin_at_the_largest_sets():
    plan = Plan(limits.INTERSECTED_IDS, limits.INTERSECTED_IDS)
    assert Fraction(plan.guest_ids * plan.tags, 256**TAG_BYTES) < MARGIN and plan.tags < 2**31


@pytest.mark.parametrize("ids", [0, 1, 8192, 8193, 12_412, 1_000_000])
def test_blocks_cover_the_bins_in_whole_words(ids):
    plan = Plan(ids, 5)
    assert 0 <= plan.bins - 1.32 * max(ids, 8192) < 64
    assert [0, *(block.stop for block in plan.blocks)] == [*(block.start for block in plan.blocks), plan.bins]
    assert all(0 < len(block) <= 16_384 and not len(block) % 64 for block in plan.blocks)


@pytest.mark.parametrize("sizes", [(10**6, 10**6), (10**7, 10), (10**7, 10**4), (10**4, 10**7)])
def test_no_block_needs_more_work_than_the_host_does_for_all(sizes):
    plan = Plan(*sizes)
    for block in (plan.blocks[0], plan.blocks[-1]):
        assert stats.binom.sf(_most_entries(plan, block), plan.tags, len(block) / plan.bins) < 2**-46


@pytest.mark.parametrize(
    ("guest", "host", "mbps", "by_transfers"),
    [
        (0, 0, None, False),
        (1000, 1000, None, False),
        (2000, 2000, None, True),
        (2000, 2000, 10, False),
        (10**6, 10**6, None, True),
        (10**6, 10**6, 10, True),
        (10**6, 10**6, 1, False),
        (10**4, 10**7, None, True),
        (10**7, 10**4, None, True),
        (10**7, 10**4, 1, False),
        (10**7, 6 * 10**7, 1e-3, True),
    ],
)
def test_the_cheaper_method_is_chosen_if_its_messages_fit(guest, host, mbps, by_transfers):
    assert Plan(guest, host, mbps).by_transfers is by_transfers
