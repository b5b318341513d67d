"""Choosing how to work out a top k, from the operands' degrees and the memory budget."""

from enum import Enum, auto

import numpy as np

from gpucf.kernels.cpu.by_rows import SCAN_RATIO, Rules, top_k_by_rows
from gpucf.kernels.cpu.by_tiles import board_bytes_per_row, top_k_by_tiles
from gpucf.kernels.cpu.packing import column_counts
from gpucf.kernels.cpu.preparing import prepared, prepared_bytes
from gpucf.kernels.cpu.surveying import count_products
from gpucf.kernels.cpu.threads import LONGEST_TASK, for_each, spans_of
from gpucf.kernels.cpu.tiles import Layout, tile_bytes
from gpucf.kernels.cpu.views import Array, Factors
from gpucf.kernels.keeping import NO_SLOT, Slot

LAYOUT = Layout()
_SMALL_BATCH, _COUNTED_ALONE = 256, 32  # rows
_SHARE_FOR_PREPARING = 0.9  # of the memory; the rest is for the threads

# Rough nanoseconds on one core. Only their ratios matter.
_ROW_PRODUCT = 0.9
_ROW_COLUMN = 0.4
_ROW_RESULT = 30  # per entry
_TILE_PRODUCT = 0.7
_TILE_PAIR = 0.6
_TILE_LIST = 15  # per streamed entry and tile
_TILE_RESULT = 80
_HELD_ENTRY = 12
_HELD_DIMENSION = 20  # per tile
_PREPARED_ENTRY = 12
_SAVED_BY_ORDER = 0.25  # these two: per product, once prepared
_SAVED_BY_FOLDING = 0.5

_SHORTEST_FLOAT32_LENGTH = 1e-15  # products of smaller numbers underflow


class Path(Enum):
    ROWS = auto()
    PREPARED_ROWS = auto()
    TILES = auto()
    MIRRORED_TILES = auto()


def top_k(
    factors: Factors,
    rows: Array,
    rules: Rules,
    memory_bytes: int,
    path: Path | None = None,
    slot: Slot = NO_SLOT,
) -> tuple[Array, Array]:
    """Columns and scores, by the cheapest path unless one is given."""
    columns = np.empty((len(rows), rules.k), np.int32)
    scores = np.empty((len(rows), rules.k), np.float32)
    if path is None and len(rows) <= 1:
        top_k_by_rows(factors, rows, rules, [(0, len(rows))], memory_bytes, columns, scores)
        return columns, scores
    products = products_by_row(factors, rows)
    if path is None and _is_small_batch(factors, rows, products):
        top_k_by_rows(factors, rows, rules, spans_of(products), memory_bytes, columns, scores)
    else:
        path = path or choose_path(factors, rows, rules, products, memory_bytes)
        _top_k_in_bulk(factors, rows, rules, products, memory_bytes, path, slot, columns, scores)
    return columns, scores


def _is_small_batch(factors: Factors, rows: Array, products: Array) -> bool:
    """Such work adds up in float64, straight from the operands."""
    is_long = _is_whole_table(factors, rows) and products.sum() > LONGEST_TASK
    return len(rows) <= _SMALL_BATCH and not is_long


def _is_whole_table(factors: Factors, rows: Array) -> bool:
    return factors.symmetric and 2 * len(rows) > factors.right.width


def _top_k_in_bulk(
    factors: Factors,
    rows: Array,
    rules: Rules,
    products: Array,
    memory_bytes: int,
    path: Path,
    slot: Slot,
    columns: Array,
    scores: Array,
) -> None:
    column_of_tie = np.empty_like(rules.tie_order)
    column_of_tie[rules.tie_order] = np.arange(len(column_of_tie))
    rules = rules._replace(column_of_tie=column_of_tie)
    if path is Path.MIRRORED_TILES:
        top_k_by_tiles(factors, rows, rules, True, LAYOUT, columns, scores)
    elif path is Path.TILES:
        size = max(1, _rows_on_board(factors, rules, memory_bytes))
        for start in range(0, len(rows), size):
            batch = slice(start, start + size)
            top_k_by_tiles(
                factors, rows[batch], rules, False, LAYOUT, columns[batch], scores[batch], slot
            )
    else:
        if path is Path.PREPARED_ROWS:
            factors, rules = prepared(
                factors, rules, int(_SHARE_FOR_PREPARING * memory_bytes), slot
            )
            memory_bytes -= prepared_bytes(len(factors.right.values), factors.right)
        elif products.sum() > len(factors.right.values):
            rules = _without_idle_mask(factors, rules)
        spans = spans_of(_row_costs(factors, rules, products))
        top_k_by_rows(factors, rows, rules, spans, memory_bytes, columns, scores)


def _without_idle_mask(factors: Factors, rules: Rules) -> Rules:
    """A mask costs a look-up per product, even if it bars only columns that have no entries."""
    if rules.least or not len(rules.allowed):
        return rules
    is_idle = rules.allowed.all() or not column_counts(factors.right)[~rules.allowed].any()
    return rules._replace(allowed=rules.allowed[:0]) if is_idle else rules


def products_by_row(factors: Factors, rows: Array) -> Array:
    """For most of a table it is an estimate from the degrees, which needs no counting."""
    if _is_whole_table(factors, rows):
        degrees = _degrees(factors)
        per_entry = np.square(degrees).sum() / max(degrees.sum(), 1)
        return np.asarray((factors.left.ends[rows] - factors.left.starts[rows]) * per_entry)
    counts = np.empty(len(rows), np.int64)
    spans = [(0, len(rows))]
    if len(rows) > _COUNTED_ALONE:
        spans = spans_of(factors.left.ends[rows] - factors.left.starts[rows])
    for_each(spans, lambda s: count_products(factors, rows[slice(*s)], counts[slice(*s)]))
    return counts


def choose_path(
    factors: Factors, rows: Array, rules: Rules, products: Array, memory_bytes: int
) -> Path:
    """`products` holds the number of products in each of `rows`."""
    entries = int(factors.right.ends.sum() - factors.right.starts.sum())
    folds = len(factors.column_lengths) > 0 or len(factors.right.column_offsets) > 0
    saved = (_SAVED_BY_ORDER + _SAVED_BY_FOLDING * folds) * products.sum()
    worth_preparing = saved > _PREPARED_ENTRY * entries
    fits = prepared_bytes(entries, factors.right) < _SHARE_FOR_PREPARING * memory_bytes
    by_rows = Path.PREPARED_ROWS if worth_preparing and fits else Path.ROWS
    costs = {by_rows: float(_row_costs(factors, rules, products).sum())}
    if _TILE_PAIR * factors.right.width * len(rows) / 2 > costs[by_rows]:
        return by_rows  # whatever else tiles would cost, which takes sorting to tell
    room = _rows_on_board(factors, rules, memory_bytes) if _suits_tiles(factors, rules) else 0
    if room > 0:
        product, holding = _product_cost(factors), _holding_cost(factors)
        batches = -(-len(rows) // room)
        costs[Path.TILES] = (
            product * products.sum() + batches * holding + _streaming_cost(factors, rules, rows)
        )
        if room >= factors.right.width > 0:
            adding_up = product * np.square(_degrees(factors)).sum() / 2
            costs[Path.MIRRORED_TILES] = adding_up + holding + _mirrored_cost(factors, rules)
    return min(costs, key=costs.__getitem__)


def _suits_tiles(factors: Factors, rules: Rules) -> bool:
    lengths = factors.row_lengths
    filtered = rules.least or len(rules.allowed) or len(rules.excluded.starts) or len(rules.factors)
    tiny = ((lengths > 0) & (lengths < _SHORTEST_FLOAT32_LENGTH)).any()
    return factors.symmetric and not filtered and not tiny


def _rows_on_board(factors: Factors, rules: Rules, memory_bytes: int) -> int:
    """For how many rows the candidates fit beside a tile."""
    spare = memory_bytes - tile_bytes(factors.left, LAYOUT)
    return spare // board_bytes_per_row(min(rules.k, factors.right.width))


def _row_costs(factors: Factors, rules: Rules, products: Array) -> Array:
    scanned = np.minimum(products * SCAN_RATIO, factors.right.width)
    return np.asarray(_ROW_PRODUCT * products + _ROW_COLUMN * scanned + _ROW_RESULT * rules.k)


def _streaming_cost(factors: Factors, rules: Rules, rows: Array) -> float:
    height = factors.right.width
    entries = (factors.left.ends[rows] - factors.left.starts[rows]).sum()
    streaming = _TILE_LIST * entries * -(-height // LAYOUT.tile_rows)
    per_row = _TILE_PAIR * height + _TILE_RESULT * rules.k
    return float(streaming + per_row * len(rows))


def _mirrored_cost(factors: Factors, rules: Rules) -> float:
    counts = np.sort(factors.left.ends - factors.left.starts)[::-1]
    streaming = _TILE_LIST * (counts * (np.arange(len(counts)) // LAYOUT.tile_rows + 1)).sum()
    per_row = _TILE_PAIR * len(counts) / 2 + _TILE_RESULT * rules.k
    return float(streaming + per_row * len(counts))


def _degrees(factors: Factors) -> Array:
    return np.subtract(factors.right.ends, factors.right.starts, dtype=np.float64)


def _product_cost(factors: Factors) -> float:
    """The mean over all products: a dimension in the head costs no more than one just outside."""
    degrees = _degrees(factors)
    tail = len(degrees) - LAYOUT.most_head(factors.left)
    if 0 < tail < len(degrees):
        degrees.partition(tail)
    charged = degrees.copy()
    head = charged[tail:]
    head.clip(max=LAYOUT.head_density * factors.right.width, out=head)
    return float(_TILE_PRODUCT * (degrees * charged).sum() / max(1, np.square(degrees).sum()))


def _holding_cost(factors: Factors) -> float:
    tiles = -(-factors.right.width // LAYOUT.tile_rows)
    return float(
        _HELD_ENTRY * _degrees(factors).sum() + _HELD_DIMENSION * tiles * factors.left.width
    )
