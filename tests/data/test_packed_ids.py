import copy

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from leveret_core.data import packed_ids
from leveret_core.data.ids import count_repeats
from leveret_core.data.packed_ids import PackedIds, id_texts, ids_at

IDS = ["b", "007", "Zoë", "a\0b", "张三", "b ", "7"]


@pytest.mark.parametrize("steps", [[], [[4, 0, 0, 6, 2]], [[-1, 2, -7]], [[5, 4, 3, 2], [3, -4, 1]], [[]]])
def test_packed_ids_read_as_the_list_does(monkeypatch, steps):
    monkeypatch.setattr(packed_ids, "_BATCH", 2)
    plain, packed = IDS, PackedIds(pa.array(IDS, pa.large_string()))
    for step in steps:
        plain, packed = (ids_at(ids, np.array(step, np.int64)) for ids in (plain, packed))
    assert isinstance(plain, list) and list(packed) == plain == id_texts(packed).to_pylist()
    assert packed == plain == copy.deepcopy(packed) and packed != [*plain, "more"]
    assert [packed[at] for at in np.arange(-len(plain), len(plain))] == plain * 2
    assert all(packed[part] == plain[part] for part in np.s_[1:3, ::-1, 5:99, 3:1, -2:])
    assert pd.Series(packed).tolist() == np.array(packed, object).tolist() == plain
    with pytest.raises(IndexError):
        packed[len(plain)]


def test_ids_whose_hashes_collide_are_no_repeats():
    class Colliding(str):
        def __hash__(self):
            return 1

    assert [count_repeats([*map(Colliding, text)]) for text in ("", "abc", "abab")] == [0, 0, 2]
