"""From a sheet to items with titles and tags."""

from typing import Any

import numpy as np
import pyarrow as pa

from gpucf.data.items import as_item
from gpucf.errors import InvalidInput
from gpucf.files.arrays import is_numeric, plain
from gpucf.files.columns import item_columns
from gpucf.files.ids import read_ids
from gpucf.files.options import ReadOptions
from gpucf.files.sheet import Faults, Sheet
from gpucf.results import Item


def items_of(sheet: Sheet, options: ReadOptions) -> list[Item]:
    if options.wide:
        raise InvalidInput("--wide applies to ratings, not to items")
    roles = item_columns(sheet, options.column_list)
    ids = read_ids(sheet, roles["item"], "item id")
    titles, tags = (_cells(sheet, roles.get(role)) for role in ("title", "tags"))
    passed_over = sheet.is_filler(np.arange(len(sheet)))
    passed_over[ids.bad] = True
    items: dict[str, Item] = {}
    causes: dict[int, str] = {}
    for row in np.flatnonzero(~passed_over).tolist():
        try:
            item = as_item(ids.distinct[ids.codes[row]], titles[row], tags[row])
            items[item.id] = item
        except InvalidInput as error:
            causes[row] = str(error)
    faults = Faults(sheet)
    faults.add(ids.bad, ids.cause)
    faults.add(np.array(list(causes), np.intp), causes.__getitem__)
    faults.settle(options.skip_bad_rows)
    return list(items.values())


def _cells(sheet: Sheet, at: int | None) -> list[Any]:
    if at is None:
        return [None] * len(sheet)
    column = plain(sheet.columns[at])
    cells: list[Any] = (column.cast(pa.string()) if is_numeric(column) else column).to_pylist()
    if pa.types.is_nested(column.type):
        return [[tag for tag in cell or () if tag is not None] for cell in cells]
    return [cell.strip() for cell in cells] if sheet.separator else cells
