"""The entry points. Each imports Arrow only once it has a file or a table in hand."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from gpucf.data.interactions import Interactions
from gpucf.data.items import ITEM_KEYS, items_from_rows
from gpucf.data.rows import KEYS, from_rows
from gpucf.errors import InvalidInput
from gpucf.files.read_options import Format, ReadOptions
from gpucf.files.report import RatingsFile
from gpucf.results import Item
from gpucf.validation import as_list, as_rating

if TYPE_CHECKING:
    import pyarrow as pa

_DEFAULTS = ReadOptions()


def as_ratings(source: Any, options: ReadOptions = _DEFAULTS) -> Interactions:
    found = read_source(source, options)
    return found.ratings if isinstance(found, RatingsFile) else found


def read_source(
    source: Any,
    options: ReadOptions = _DEFAULTS,
    of_rows: Callable[[Any], Interactions] = from_rows,
) -> RatingsFile | Interactions:
    """Paths and tables come with a report. Plain rows and SciPy matrices need none."""
    if isinstance(source, Interactions | RatingsFile):
        return source
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(source):
        ratings = _from_sparse(source)
    elif _is_path(source) or _is_table(source):
        return read_ratings(source, options)
    elif _needs_reading(rows := as_list(source, "(user, item, rating) rows"), KEYS, options):
        return read_ratings(rows, options)
    else:
        ratings = of_rows(rows)
    return ratings.take(ratings.values != 0) if options.skip_zeros else ratings


def read_ratings(source: Any, options: ReadOptions = _DEFAULTS) -> RatingsFile:
    """From a path, "-" for standard input, or a pandas, polars, Arrow or numpy table."""
    _need_arrow()
    from gpucf.files.ratings import ratings_of
    from gpucf.files.sources import open_sheet
    from gpucf.files.wide import melted

    with _naming(source):
        sheet = open_sheet(source, options)
        found = ratings_of(*melted(sheet)) if options.wide else ratings_of(sheet)
        # Loading nothing in place of a data set is never what a file was meant for.
        if not len(found.ratings) and _is_path(source):
            cause = "".join(f" ({row.message})" for row in found.first_skipped[:1])
            raise InvalidInput(f"holds no ratings{cause}")
        return found


def as_items(source: Any, options: ReadOptions = _DEFAULTS) -> list[Item]:
    """From a path, a table, or rows: Item, (id, title[, tags]) or mappings."""
    if _is_path(source) or _is_table(source):
        return read_items(source, options)
    if isinstance(source, Item | Mapping):
        return items_from_rows(source)  # which says that it takes a list
    if _needs_reading(rows := as_list(source, "items"), ITEM_KEYS, options):
        return read_items(rows, options)
    return items_from_rows(rows)


def read_items(source: Any, options: ReadOptions = _DEFAULTS) -> list[Item]:
    """Titles and tags from a path, "-" or a table. Where an id repeats, its last row counts."""
    _need_arrow()
    from gpucf.files.item_sheets import items_of
    from gpucf.files.sources import open_sheet

    with _naming(source):
        items = items_of(open_sheet(source, options))
        if not items and _is_path(source):
            raise InvalidInput("holds no items")
        return items


def write_table(
    batches: Iterable["pa.Table"], destination: str | os.PathLike[str], format: Format | None = None
) -> int:
    """Stream tables of one schema to a path or "-", and return the number of rows written.

    The format follows from the suffix, and is CSV without one. A file appears whole or not at all.
    """
    _need_arrow()
    from gpucf.files.writing import write_batches

    return write_batches(batches, os.fspath(destination), format)


def ratings_batches(ratings: Interactions, rows: int = 500_000) -> Iterator["pa.Table"]:
    """Tables that load back as these interactions; one empty table if there are none."""
    _need_arrow()
    from gpucf.files.export import batches_of

    return batches_of(ratings, rows)


def items_table(items: Sequence[Item]) -> "pa.Table":
    """A table that loads back as these items, with their titles and tags, and hides the hidden."""
    _need_arrow()
    from gpucf.files.export import table_of

    return table_of(items)


def _need_arrow() -> None:
    if not find_spec("pyarrow"):
        raise ModuleNotFoundError(
            "files, tables and rows with column names of their own need pyarrow; install it, or "
            "gpucf-client with its `files` extra",
            name="pyarrow",
        )


def _needs_reading(rows: list[Any], keys: Set[str], options: ReadOptions) -> bool:
    """Rows are read as a table if they have keys of their own, or the options describe them."""
    if not rows:
        return False
    if options.columns or options.wide or options.date_format or options.decimal:
        return True
    if isinstance(rows[0], Mapping):
        others = (isinstance(row, Mapping) and not row.keys() <= keys for row in rows)
        return options.skip_bad_rows or any(others)
    return options.skip_bad_rows


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_table(source: object) -> bool:
    if isinstance(source, np.ndarray):
        return source.ndim == 2
    pandas = sys.modules.get("pandas")
    return hasattr(source, "__arrow_c_stream__") or bool(
        pandas and isinstance(source, pandas.DataFrame)
    )


@contextmanager
def _naming(source: Any) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except InvalidInput as error:
        if not _is_path(source):
            raise
        name = "standard input" if source == "-" else os.fsdecode(source)
        raise InvalidInput(f"{name if name.isprintable() else repr(name)}: {error}") from None


def _from_sparse(matrix: Any) -> Interactions:
    """Stored zeros are ratings. Entries stored twice add up, as they do everywhere in SciPy."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InvalidInput("a sparse matrix of ratings must have two dimensions and real values")
    entries = matrix.tocoo()
    users, user_codes = _numbered(entries.row, matrix.shape[0])
    items, item_codes = _numbered(entries.col, matrix.shape[1])
    values = entries.data
    if len(values) and not getattr(matrix, "has_canonical_format", False):
        summed = type(entries)((values, (user_codes, item_codes))).tocsr().tocoo()
        user_codes, item_codes = summed.row.astype(np.int32), summed.col.astype(np.int32)
        values = summed.data
    if len(values):
        as_rating(values.min())
        as_rating(values.max())
    return Interactions(users, items, user_codes, item_codes, values.astype(np.float32))


def _numbered(positions: Any, size: int) -> tuple[list[str], Any]:
    if size > len(positions):  # raw ids used as positions can be in the billions
        used, codes = np.unique(positions, return_inverse=True)
    else:
        present = np.bincount(positions, minlength=size) > 0
        used, codes = np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[positions]
    return list(map(str, used.tolist())), codes.astype(np.int32, copy=False)
