"""What the primitives should return, in dense float64 numpy and plain loops."""

import numpy as np

from gpucf.kernels.operands import MIN_SIMILARITY, TIE_TOLERANCE

TOLERANCE = 1e-5


def array(tensor):
    return tensor.cpu().numpy()


def dense(matrix):
    """How the matrix reads, and where it has entries."""
    reads = np.zeros((matrix.height, matrix.width))
    stored = np.zeros(reads.shape, bool)
    columns, values = array(matrix.columns), array(matrix.values).astype(np.float64)
    for row, (start, end) in enumerate(zip(array(matrix.starts), array(matrix.ends), strict=True)):
        reads[row, columns[start:end]] = 1 if matrix.binary else values[start:end]
        stored[row, columns[start:end]] = True
    reads -= matrix.offset
    if matrix.row_offsets is not None:
        reads -= array(matrix.row_offsets)[:, None]
    if matrix.column_offsets is not None:
        reads -= array(matrix.column_offsets)
    return np.where(stored, reads, 0), stored


def scores(product):
    left = dense(product.left)[0]
    if product.inner_weights is not None:
        left = left * array(product.inner_weights)
    dots = left @ dense(product.right)[0]
    if product.row_lengths is None:
        return dots
    lengths = np.outer(array(product.row_lengths), array(product.column_lengths))
    return np.divide(dots, lengths + product.shrink, out=np.zeros_like(dots), where=lengths > 0)


def _candidates(product, selection):
    """Float32 scores, and which cells may be listed if their score is good enough."""
    table = scores(product).astype(np.float32)
    open_cells = np.ones(table.shape, bool)
    if selection.allowed is not None:
        open_cells &= array(selection.allowed)
    if selection.excluded is not None:
        open_cells &= ~dense(selection.excluded)[1]
    if product.symmetric:
        np.fill_diagonal(open_cells, False)
    if selection.least:
        table[np.abs(table) <= MIN_SIMILARITY] = 0
    return table, open_cells


def top_k(product, rows, selection):
    table, open_cells = _candidates(product, selection)
    order = array(selection.tie_order)
    columns = np.full((len(rows), selection.k), -1)
    best = np.zeros(columns.shape, np.float32)
    for at, row in enumerate(array(rows)):
        listed = np.flatnonzero(
            open_cells[row] & (selection.least | (table[row] > selection.floor))
        )
        ranked = table[row, listed] if selection.least else -table[row, listed]
        kept = listed[np.lexsort((order[listed], ranked))][: selection.k]
        columns[at, : len(kept)], best[at, : len(kept)] = kept, table[row, kept]
    return columns, best


def assert_top_k(found, product, rows, selection):
    """Scores within the tolerance may swap, or fall on either side of the floor. Nothing else."""
    table, open_cells = _candidates(product, selection)
    order, sign = array(selection.tie_order), -1 if selection.least else 1
    assert found.columns.shape == found.scores.shape == (len(rows), selection.k)
    for row, columns, best in zip(array(rows), *map(array, found), strict=True):
        assert (columns.dtype, best.dtype) == (np.int32, np.float32)
        count = (columns >= 0).sum()
        assert (columns[count:] == -1).all()
        assert not best[count:].any()
        columns, best = columns[:count], best[:count]
        assert len(set(columns)) == count
        assert open_cells[row, columns].all()
        assert selection.least or (best > selection.floor).all()
        assert (np.abs(best - table[row, columns]) <= _slack(best)).all()
        assert (np.lexsort((order[columns], -sign * best)) == np.arange(count)).all()
        left_out = sign * np.delete(table[row], columns)[np.delete(open_cells[row], columns)]
        if count == selection.k:
            assert (left_out <= sign * best[-1] + _slack(best[-1])).all()
        elif selection.least:
            assert not len(left_out)
        else:
            assert (left_out <= selection.floor + _slack(selection.floor)).all()


def _slack(score):
    return TOLERANCE * np.maximum(1, np.abs(score))


def neighbour_sums(product, rows, votes, k, negatives):
    table = scores(product)
    reads, stored = dense(votes)
    sums = np.zeros((3, len(rows)))
    for pair, row in enumerate(array(rows)):
        size = np.abs(table[row]) if negatives else table[row]
        voters = [c for c in np.flatnonzero(stored[pair]) if c != row and size[c] > MIN_SIMILARITY]
        if len(voters) > k:
            kth = sorted(size[voters], reverse=True)[k - 1]
            voters = [c for c in voters if size[c] >= kth - TIE_TOLERANCE]
        sums[:, pair] = table[row, voters] @ reads[pair, voters], size[voters].sum(), len(voters)
    return sums
