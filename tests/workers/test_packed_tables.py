"""The kernel that packs a table writes what hiredis would make of its lists, packed one by one."""

import hiredis
import numpy as np
import pytest

from gpucf import Ranking, RankingTable
from gpucf.store import cache
from gpucf.store.wire import Framed, packed
from gpucf_workers.packed_tables import TablePacker, Texts

NOW = 1234.5


def random_ids(rng, count):
    """On both sides of the 16 bytes that are copied at once, and of each power of ten."""
    lengths = rng.choice([0, 1, 7, 8, 13, 14, 15, 30, 98, 300], count)
    letters = ["a", "é", "雪", "\r", "\n", "$"]
    made = ["".join(rng.choice(letters[: rng.integers(1, 7)], length)) for length in lengths]
    return np.array([f"{at}{text}" for at, text in enumerate(made)], object)


@pytest.mark.parametrize("size", [1, 15, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_tables_and_rankings_are_packed_alike(monkeypatch, size, seed):
    monkeypatch.setattr("time.time", lambda: NOW)
    rng = np.random.default_rng(seed)
    ids, targets = random_ids(rng, 30), random_ids(rng, 40)
    lengths = rng.choice([0, 1, size // 2, size], len(ids))
    indices = rng.integers(len(targets), size=(len(ids), size), dtype=np.int32)
    indices[np.arange(size) >= lengths[:, None]] = -1
    scores, personal = rng.random(indices.shape, np.float32), rng.integers(lengths + 1)
    packer = TablePacker(
        RankingTable(ids, targets, indices, scores, personal), Texts.of(targets), 7
    )
    words = []
    for at, length in enumerate(lengths):
        listed = list(targets[indices[at, :length]]), list(scores[at, :length])
        words += ids[at], cache.pack(Ranking(*listed, personal[at], 7, NOW), size)
    framed = [packer.pack(slice(start, start + 7)) for start in range(0, len(ids), 7)]
    assert b"".join(packed([("HSET", *framed)])[0]) == hiredis.pack_command(("HSET", *words))


def test_framed_words_mix_with_plain_ones():
    mixed = ("X", 1, Framed.word(b"ab", memoryview(b"$c")), bytearray(b"d"), "$é", Framed.word())
    assert b"".join(packed([mixed])[0]) == hiredis.pack_command(("X", 1, b"ab$c", b"d", "$é", b""))
