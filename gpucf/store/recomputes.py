"""What `status` says of recomputes, and of how well their lists did."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, ConfigDict

_MOST_IN_A_LINE = 5


class Report(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class ChoiceStatus(Report):
    """What `auto` chose, with its nDCG@10 and the baselines'. With no `lists` there is no score."""

    values: dict[str, float]
    timed: bool
    lists: int
    ndcg: float
    fixed_ndcg: float
    pairs: int
    version: int
    most_rated_ndcg: float | None = None
    lately_ndcg: float | None = None
    margin: float | None = None


class LastRecompute(Report):
    version: int
    users: int
    items: int
    seconds: float
    published_at: datetime


class PastRecompute(LastRecompute):
    method: str
    choice: ChoiceStatus | None  # None under a fixed method, which is not scored


class RunningRecompute(Report):
    """`shards` is 0 until the work has been split, and for a compaction."""

    job: str
    shards: int
    shards_done: int
    progress: float  # the estimated share of the shards' work that is done
    is_compaction: bool = False


def describe_scores(recomputes: Sequence[PastRecompute]) -> str:
    """In a line. The latest comes first, and there is one at least."""
    latest, choice = recomputes[0], recomputes[0].choice
    if choice is None:
        return f"none, since the method was fixed to {latest.method}"
    if not choice.lists:
        return "none, since there was too little data"
    rivals = {"most used lately": choice.lately_ndcg, "most rated": choice.most_rated_ndcg}
    against = ", ".join(f"{name} {ndcg:.4f}" for name, ndcg in rivals.items() if ndcg is not None)
    earlier = ", ".join(
        f"{each.choice.ndcg:.4f}" if each.choice and each.choice.lists else "none"
        for each in recomputes[1:_MOST_IN_A_LINE]
    )
    return f"nDCG@10 {choice.ndcg:.4f} ({against})" + (earlier and f"; before that {earlier}")
