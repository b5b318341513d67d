"""Ratings and items from files and tables, and tables to files. Arrow loads on first use."""

from gpucf.files.api import (
    as_items,
    as_ratings,
    items_table,
    ratings_batches,
    read_items,
    read_ratings,
    read_source,
    write_table,
)
from gpucf.files.read_options import Format, ReadOptions
from gpucf.files.report import BadRow, RatingsFile

__all__ = [
    "BadRow",
    "Format",
    "RatingsFile",
    "ReadOptions",
    "as_items",
    "as_ratings",
    "items_table",
    "ratings_batches",
    "read_items",
    "read_ratings",
    "read_source",
    "write_table",
]
