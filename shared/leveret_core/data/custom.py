"""A site's own dataset class, in FATE's shape. It is code, so a job can never name one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leveret_core.data.cells import row_cells
from leveret_core.data.column import Habits
from leveret_core.data.dataset import Dataset, bad_data
from leveret_core.data.source import Source, TableOptions
from leveret_core.data.table import Table
from leveret_core.data.wanted import Wanted
from leveret_core.user_modules import import_users


def load_custom(source: Source, wanted: Wanted) -> Dataset:
    """The class has `load(path)`, `get_sample_ids()`, a length, and items `x` or `(x, label)`."""
    with _blame(wanted.name):
        items = getattr(import_users(str(source.module)), str(source.class_name))(**source.param)
        items.load(str(source.path))
        ids = list(items.get_sample_ids())
        if len(ids) != len(items):
            raise ValueError(f"get_sample_ids() gives {len(ids)} ids for {len(items)} items")
        rows = [{"id": one.item() if hasattr(one, "item") else one} for one in ids]
        labelled = wanted.label is not None and bool(rows) and isinstance(items[0], tuple)
        if labelled:
            for index, row in enumerate(rows):
                row["label"] = np.asarray(items[index][1]).item()
    if wanted.label is not None and wanted.label_required and rows and not labelled:
        raise bad_data(wanted.name, "its class gives no labels. Each item must be a tuple (x, label).")
    columns = replace(wanted, id="id", label="label" if labelled else None, weight=None, kinds=None)
    cells = row_cells(rows, columns, TableOptions(id_pattern=source.id_pattern))
    table = Table(replace(cells, habits=Habits(cells.habits.options)), columns)
    return Dataset(wanted.name, table.ids(), table.labels(), rows=_Items(wanted.name, items))


@dataclass(frozen=True, eq=False)
class _Items:
    name: str
    items: Any

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, indices: NDArray[Any]) -> NDArray[Any]:
        """Floats come as float32, and integers, such as token ids, as int64."""
        with _blame(self.name):
            items = [self.items[int(index)] for index in (indices if len(indices) else [0])]
            batch = np.stack([np.asarray(item[0] if isinstance(item, tuple) else item) for item in items])
            batch = batch[: len(indices)].astype(np.int64 if batch.dtype.kind in "iu" else np.float32)
        if not (finite := np.isfinite(batch)).all():
            item = indices[np.argwhere(~finite)[0, 0]]
            raise bad_data(self.name, "its class gives a value that is NaN or infinite.", f"Item {item}.")
        return batch


@contextmanager
def _blame(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        problem = f"the site's own dataset class failed with {type(error).__name__}."
        raise bad_data(name, problem, str(error)) from None
