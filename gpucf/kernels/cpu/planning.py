"""Choosing how to work out a top k, from the operands' degrees and the memory budget."""

import numpy as np

from gpucf.kernels.cpu.by_rows import Rules, top_k_by_rows
from gpucf.kernels.cpu.threads import spans_of
from gpucf.kernels.cpu.views import Array, Factors, count_products


def top_k(factors: Factors, rows: Array, rules: Rules, memory_bytes: int) -> tuple[Array, Array]:
    columns = np.empty((len(rows), rules.k), np.int32)
    scores = np.empty((len(rows), rules.k), np.float32)
    spans = [(0, len(rows))]
    if len(rows) > 1:
        products = np.empty(len(rows), np.int64)
        count_products(factors, rows, products)
        spans = spans_of(products + 20 * rules.k)
    top_k_by_rows(factors, rows, rules, spans, memory_bytes, columns, scores)
    return columns, scores
