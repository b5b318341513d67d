"""Seeded rating matrices with the skew of real ones. They suit timing, not measuring accuracy."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

Floats = NDArray[np.float64]
Curve = dict[int, float]  # rank: ratings at that rank. Straight between points on a log-log plot.

_RANK_CLASSES = 400  # ranks that are fitted per side; the others are interpolated
_FITTING_ROUNDS = 200
_DRAWS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Shape:
    """The users' curve sets the number of ratings, and the items' curve is scaled to agree."""

    users: Curve
    items: Curve


# fmt: off
SHAPES = {
    # After MovieLens: a long tail, and a few items that half of the users have rated.
    "movies-100k": Shape(
        {1: 740, 10: 450, 95: 245, 470: 65, 700: 33, 943: 20},
        {1: 580, 10: 430, 100: 220, 420: 80, 840: 27, 1_260: 6, 1_682: 1},
    ),
    "movies-1m": Shape(
        {1: 2_300, 10: 1_300, 60: 900, 600: 400, 1_500: 208, 3_000: 96, 4_500: 44, 6_040: 20},
        {1: 3_400, 10: 2_500, 100: 1_300, 370: 730, 930: 350, 1_850: 124, 2_800: 33, 3_706: 1},
    ),
    "movies-2.5m": Shape(
        {1: 5_000, 11: 2_900, 170: 1_150, 1_700: 350, 4_260: 160, 8_600: 71, 13_000: 36,
         17_300: 20},
        {1: 8_600, 10: 6_300, 100: 2_900, 300: 1_600, 1_000: 630, 2_000: 280, 3_800: 106,
         10_300: 11, 24_300: 1},
    ),
    "movies-5m": Shape(
        {1: 7_000, 20: 2_900, 320: 1_150, 3_200: 350, 8_000: 160, 16_200: 71, 24_400: 36,
         32_500: 20},
        {1: 16_200, 10: 11_800, 100: 5_400, 300: 3_000, 1_000: 1_180, 2_000: 520, 3_800: 200,
         10_300: 20, 24_300: 2, 33_000: 1},
    ),
    "movies-25m": Shape(
        {1: 32_000, 10: 5_000, 100: 2_900, 1_600: 1_150, 16_000: 350, 40_000: 160, 81_000: 71,
         122_000: 36, 162_541: 20},
        {1: 81_000, 10: 59_000, 100: 27_000, 300: 15_000, 1_000: 5_900, 2_000: 2_600,
         3_800: 1_000, 10_300: 100, 24_300: 10, 33_000: 5, 59_047: 1},
    ),
    # After the Netflix Prize: many users, and a catalogue with no rare items.
    "netflix-100m": Shape(
        {1: 17_000, 10: 8_000, 100: 3_400, 4_800: 1_400, 48_000: 545, 120_000: 262, 240_000: 98,
         360_000: 40, 432_000: 19, 480_189: 3},
        {1: 233_000, 10: 178_000, 100: 112_000, 500: 47_000, 1_800: 12_300, 4_400: 2_700,
         8_900: 560, 13_300: 190, 17_770: 50},
    ),
    # After a shop: many users and many items, with a handful of ratings each.
    "shop-10m": Shape(
        {1: 4_000, 100: 700, 10_000: 90, 100_000: 18, 500_000: 5, 1_000_000: 2},
        {1: 30_000, 100: 4_000, 1_000: 1_000, 10_000: 150, 100_000: 12, 400_000: 2},
    ),
    # After Jester: every user rates much of a tiny catalogue.
    "dense-25k": Shape(
        {1: 94, 7_000: 90, 12_500: 72, 19_000: 55, 25_000: 36},
        {1: 23_000, 30: 22_000, 60: 17_000, 75: 13_000, 100: 10_000},
    ),
    # The last two show whether speed carries over to other data. Never profile or tune on them.
    # After Last.fm's top artists: everyone lists about fifty, out of a very long tail.
    "music-3m": Shape(
        {1: 90, 6_000: 56, 50_000: 48, 58_000: 35, 60_000: 10},
        {1: 13_000, 10: 8_000, 100: 2_800, 1_000: 480, 10_000: 35, 90_000: 1},
    ),
    # After libraries' holdings: few users, each with a large part of a far larger catalogue.
    "libraries-2m": Shape(
        {1: 12_000, 10: 6_000, 200: 1_800, 1_000: 500, 2_000: 100},
        {1: 1_200, 100: 600, 2_000: 120, 20_000: 15, 120_000: 2},
    ),
}
# fmt: on


def ratings(name: str, seed: int = 0) -> csr_matrix:
    """[users, items] of float32 half stars, with rows and columns in random order."""
    rng = np.random.default_rng(seed)
    activity, popularity = (rng.permutation(side) for side in _fit_rates(SHAPES[name]))
    leniency, quality = rng.normal(3.5, 0.45, len(activity)), rng.normal(0, 0.45, len(popularity))
    draws = rng.poisson(activity * popularity.sum())
    cuts = np.searchsorted(draws.cumsum(), np.arange(_DRAWS_AT_ONCE, draws.sum(), _DRAWS_AT_ONCE))
    counts, items, stars = np.zeros(len(activity), np.int64), [], []
    for block in np.split(np.arange(len(activity)), cuts):
        users, rated = _draw_pairs(rng, np.repeat(block, draws[block]), popularity)
        opinions = leniency[users] + quality[rated] + rng.normal(0, 0.85, len(users))
        counts += np.bincount(users, minlength=len(counts))
        items.append(rated.astype(np.int32))
        stars.append((np.rint(2 * opinions).clip(1, 10) / 2).astype(np.float32))
    arrays = np.concatenate(stars), np.concatenate(items), np.append(0, counts.cumsum())
    return csr_matrix(arrays, shape=(len(activity), len(popularity)))


def _draw_pairs(
    rng: np.random.Generator, users: NDArray[np.int64], popularity: Floats
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Give each draw an item by popularity. Returns the distinct pairs in order."""
    shares = rng.multinomial(len(users), popularity / popularity.sum())
    items = rng.permutation(np.repeat(np.arange(len(popularity)), shares))
    cells = np.sort(users * len(popularity) + items)
    return np.divmod(cells[np.diff(cells, prepend=-1) > 0], len(popularity))


def _fit_rates(shape: Shape) -> tuple[Floats, Floats]:
    """User u draws item i Poisson(activity[u] * popularity[i]) times, and repeats count once.

    The rates are adjusted in turn until the distinct draws follow both curves.
    """
    user_ranks, users_near, per_user = _sample(shape.users)
    item_ranks, items_near, per_item = _sample(shape.items)
    total = per_user @ users_near
    per_item *= total / (per_item @ items_near)
    activity, popularity = per_user.copy(), per_item / total
    for _ in range(_FITTING_ROUNDS):
        activity *= per_user / (-np.expm1(-np.outer(activity, popularity)) @ items_near)
        popularity *= per_item / (-np.expm1(-np.outer(popularity, activity)) @ users_near)
    return _at_every_rank(user_ranks, activity), _at_every_rank(item_ranks, popularity)


def _sample(curve: Curve) -> tuple[NDArray[np.int64], Floats, Floats]:
    """Ranks spread along the curve, how many ranks each stands for, and its ratings."""
    ranks = np.unique(np.geomspace(1, max(curve), _RANK_CLASSES).round().astype(np.int64))
    edges = np.concatenate(([0.5], (ranks[1:] + ranks[:-1]) / 2, [ranks[-1] + 0.5]))
    degrees = _at_every_rank(np.array(list(curve)), np.array(list(curve.values())))
    return ranks, np.diff(edges), degrees[ranks - 1]


def _at_every_rank(ranks: NDArray[np.int64], values: Floats) -> Floats:
    every = np.arange(1, ranks[-1] + 1)
    return np.asarray(np.exp(np.interp(np.log(every), np.log(ranks), np.log(values))))
