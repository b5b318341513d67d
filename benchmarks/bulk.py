"""The exact top 100 of every row: from a matrix in memory to results in host memory."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from benchmarks import peers
from benchmarks.floor import floor_s
from benchmarks.measuring import Row, best_time, matrix, timed
from gpucf import RankingTable, Recommender, Settings
from gpucf.engine.listing import answer_all
from gpucf.settings import CachedKind

N = 100
WORKS = ("users", "items", "recommendations", "item-based recommendations")
LARGEST_ERROR = 1e-5
_CHECKED_ROWS = 64
_WHOLE_UP_TO = 4e9  # products. A peer's longer jobs are timed on a sample of rows, unless --whole.
_OURS_WHOLE_UP_TO = 1e12  # likewise, on a CPU
_OUR_SHARE = 1 / 64


class PeerTime(NamedTuple):
    seconds: dict[str, float]
    sampled: bool
    top: csr_matrix  # the first peer's result, for `rows`
    rows: NDArray[np.int64]
    floor_s: float


class OurTime(NamedTuple):
    seconds: float
    sampled: bool
    model: Recommender
    table: RankingTable


def run(shape: str, works: list[str], device: str, whole: bool, **options: Any) -> Iterator[Row]:
    ratings = matrix(shape)
    centre = "none" if ratings.data.min() == ratings.data.max() else "mean"
    for work in works:
        if work in ("users", "items"):
            row = _neighbours(ratings, work[:-1], centre, device, whole, options)
        else:
            method = "user" if work == "recommendations" else "item"
            row = _recommendations(ratings, method, device, whole, options)
        if not row["error"] <= LARGEST_ERROR:
            raise SystemExit(f"{shape} {work}: an error of {row['error']:.1e} against float64")
        if device != "cpu":
            del row["floor_seconds"]
        yield {"shape": shape, "work": work, **row}


def _neighbours(
    ratings: csr_matrix, side: str, centre: str, device: str, whole: bool, options: Row
) -> Row:
    def build() -> Recommender:
        return Recommender(ratings, device, **{f"similar_{side}s": {"centre": centre}}, **options)

    may_sample = side == "user" and device == "cpu" and not whole
    seconds, sampled, model, table = _ours(build, f"similar_{side}s", ratings, may_sample)
    vectors = peers.unit_rows(_by(side, ratings.astype(np.float64)), centre)
    at, rows = _checked(table)
    error = _error(table, at, _cosines(vectors, rows))
    del model, table, vectors
    found = _peer_neighbours(ratings, side, centre, False, N, device, whole)
    return {
        "seconds": seconds,
        "ours_sampled": sampled,
        "error": error,
        "peers": found.seconds,
        "sampled": found.sampled,
        "floor_seconds": found.floor_s,
    }


def _recommendations(
    ratings: csr_matrix, method: str, device: str, whole: bool, options: Row
) -> Row:
    """The peers get the faster one's time for each step, and need not leave out seen items."""
    defaults = Settings.of(recommend={"method": "user"}).recommend
    k, power = (defaults.k if method == "user" else N), defaults.power
    settings = {"method": method, "k": k, "power": power, "norm_power": 1, "shrink": 0}
    settings |= {"centre": "none", "weight": "rating", "weighting": "idf"}

    def build() -> Recommender:
        return Recommender(ratings, device, recommend=settings, **options)

    may_sample = method == "user" and device == "cpu" and not whole
    seconds, sampled, model, table = _ours(build, "recommend", ratings, may_sample)
    at, rows = _checked(table)
    exact = ratings.astype(np.float64)
    if method == "user":
        cosines = _cosines(peers.unit_rows(exact, "none", idf=True), rows).clip(0)
        beyond, kth = np.partition(cosines, (-k - 1, -k))[:, -k - 1 : -k + 1].T
        clear = (kth - beyond > 1e-6) | (kth == 0)  # a tie at the k-th may go either way
        scores = (exact.T @ np.where(cosines >= kth[:, None], cosines**power, 0).T).T[clear]
        at, rows = at[clear], rows[clear]
    else:  # the item table itself is what the work "items" checks
        j, i, weights = (part.cpu().numpy() for part in model._model.table("item").entries())
        item_table = csr_matrix((weights, (j, i)), (exact.shape[1],) * 2)
        scores = (exact[rows] @ item_table).toarray()
    scores[exact[rows].nonzero()] = 0
    error = _error(table, at, scores)
    del model, table, exact

    first = _peer_neighbours(ratings, method, "none", True, k, device, whole)
    if method == "user":
        weights = peers.as_weights(first.top, power)
        second = _race(
            weights, ratings, N, device, whole, False, ratings.shape[0] / len(first.rows)
        )
    else:  # a sample of their table would not do, so they get ours
        second = _race(ratings, peers.as_weights(item_table, 1), N, device, whole, symmetric=False)
    fastest = [min(step.seconds, key=step.seconds.__getitem__) for step in (first, second)]
    total = first.seconds[fastest[0]] + second.seconds[fastest[1]]
    return {
        "seconds": seconds,
        "ours_sampled": sampled,
        "error": error,
        "peers": {" + ".join(dict.fromkeys(fastest)): total},
        "sampled": first.sampled or second.sampled,
        "floor_seconds": first.floor_s + second.floor_s,
    }


def _ours(
    build: Callable[[], Recommender], kind: CachedKind, ratings: csr_matrix, may_sample: bool
) -> OurTime:
    """A sample overstates our time: it cannot use symmetry, and its preparation is scaled up."""
    if not may_sample or _products(ratings, np.bincount(ratings.indices)) <= _OURS_WHOLE_UP_TO:
        call = "all_recommendations" if kind == "recommend" else f"all_{kind}"
        seconds, result = best_time(lambda: (model := build(), getattr(model, call)(N)))
        return OurTime(seconds, False, *result)
    rows = _sample(ratings, _OUR_SHARE)
    rows = torch.from_numpy(rows[np.diff(ratings.indptr)[rows] > 0])
    building_s, model = timed(build)
    fitting_s, _ = timed(lambda: answer_all(model._model, kind, N, rows[:1]))
    sample_s, table = timed(lambda: answer_all(model._model, kind, N, rows))
    return OurTime(building_s + fitting_s + sample_s / _OUR_SHARE, True, model, table)


def _peer_neighbours(
    ratings: csr_matrix, side: str, centre: str, idf: bool, k: int, device: str, whole: bool
) -> PeerTime:
    def prepare() -> tuple[csr_matrix, csr_matrix]:
        vectors = peers.unit_rows(_by(side, ratings), centre, idf)
        return vectors, vectors.T.tocsr()

    preparing_s, (left, right) = best_time(prepare)
    found = _race(left, right, k + 1, device, whole, symmetric=True)  # each row finds itself too
    return found._replace(seconds={name: s + preparing_s for name, s in found.seconds.items()})


def _race(
    left: csr_matrix,
    right: csr_matrix,
    k: int,
    device: str,
    whole: bool,
    symmetric: bool,
    scale: float = 1.0,
) -> PeerTime:
    """Each peer's time for `scale` times the rows of `left`. Fixed costs are not scaled up."""
    lengths = np.diff(right.indptr)
    rows, work = np.arange(left.shape[0]), _products(left, lengths)
    least_s = floor_s(left, right, k, symmetric) * scale
    if not whole and work > 2 * _WHOLE_UP_TO:
        rows = _sample(left, min(_WHOLE_UP_TO / work, 0.1))
        left = left[rows]
        scale *= work / _products(left, lengths)
    seconds, top = {}, None
    for peer in peers.available(device, right, symmetric):
        fixed_s = min(timed(lambda peer=peer: peer(left[:1], right, k))[0] for _ in range(2))
        taken_s, result = best_time(lambda peer=peer: peer(left, right, k))
        seconds[peer.__name__] = fixed_s + (taken_s - fixed_s) * scale
        top = result if top is None else top
    return PeerTime(seconds, bool(scale > 1), top, rows, least_s)


def _products(left: csr_matrix, lengths: NDArray[Any]) -> float:
    """`lengths` are those of the right side's rows."""
    return float(np.bincount(left.indices, minlength=len(lengths)) @ lengths.astype(np.float64))


def _sample(matrix: csr_matrix, share: float) -> NDArray[np.int64]:
    """Rows of every length."""
    by_length = np.argsort(np.diff(matrix.indptr), kind="stable")
    return np.sort(by_length[int(0.5 / share) :: int(1 / share)])


def _by(side: str, ratings: csr_matrix) -> csr_matrix:
    return ratings if side == "user" else ratings.T.tocsr()


def _checked(table: RankingTable) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Some places in the table, and their rows in the matrix."""
    at = np.random.default_rng(0).choice(len(table), min(_CHECKED_ROWS, len(table)), replace=False)
    return at, table.ids[at].astype(np.int64)


def _cosines(vectors: csr_matrix, rows: NDArray[np.int64]) -> NDArray[np.float64]:
    cosines = (vectors @ vectors[rows].T).T.toarray()
    cosines[np.arange(len(rows)), rows] = 0
    return cosines


def _error(table: RankingTable, at: NDArray[np.int64], exact: NDArray[np.float64]) -> float:
    """The largest, by rank and by the column named. It is relative for scores above 1."""
    exact = np.pad(exact.clip(0), ((0, 0), (0, N)))
    scores, indices = table.scores[at], table.indices[at]
    by_rank = -np.sort(np.partition(-exact, N - 1)[:, :N])
    by_column = np.take_along_axis(exact, table.targets.astype(np.int64)[indices], 1) * (
        indices >= 0
    )
    return float(max((abs(e - scores) / np.maximum(e, 1)).max() for e in (by_rank, by_column)))
