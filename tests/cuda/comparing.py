"""Small data, and what it means for two devices to answer alike."""

import numpy as np
from pytest import approx

from gpucf import Explanation, Ranking, RankingTable
from tests.timeline import random_log

ALL = 99  # more than any list holds, so that scores which nearly tie cannot change who is in it
VIEWS = random_log(0, users=20, items=24)
STARS = [
    (user, item, rating, time)
    for (user, item, _, time, _), rating in zip(
        VIEWS, np.random.default_rng(0).uniform(1, 5, len(VIEWS)).tolist(), strict=True
    )
]


def assert_alike(pair, ask, what=None, rel=1e-4):
    found, expected = (_flat(ask(each)) for each in pair)
    assert expected
    assert found == [approx(x, rel, 1e-5) if isinstance(x, float) else x for x in expected], what


def _flat(answer):
    """Its numbers and names in one list. What is ranked by score goes by id."""
    if isinstance(answer, RankingTable):
        lines = answer.to_arrow().to_pylist()
        return _flat(sorted((x["id"], x["target"], x["score"], x["popular"]) for x in lines))
    if isinstance(answer, Ranking):
        return _flat([sorted(answer[: answer.personal]), answer[answer.personal :]])
    if isinstance(answer, Explanation):
        answer = answer._replace(contributions=sorted(answer.contributions))
    if isinstance(answer, dict):
        return _flat(list(answer.items()))
    if isinstance(answer, list | tuple):
        return [leaf for part in answer for leaf in _flat(part)]
    return [answer]
