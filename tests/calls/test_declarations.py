"""All interfaces follow from the declarations, and are typed by them."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from gpucf import AsyncClient, Client, InvalidInput, Recommender
from gpucf.calls import changes, lookups, rankings
from gpucf.calls.declaring import declared_in
from gpucf.calls.queries import QUERIES, query_from_json, query_to_json
from gpucf.cli.menu import program
from gpucf.data.format_1 import current_query
from gpucf.engine.answers import answer
from gpucf.engine.listing import rank
from gpucf.proposals import proposal_of
from tests.oracle import EXAMPLE

CHANGES = list(declared_in(changes.Changes))


def test_each_call_has_a_function_and_a_command():
    commands = get_command(program()).commands
    for call in [*QUERIES.values(), *CHANGES]:
        # `rank_items` takes ids that have no position, so it goes round `rank`.
        is_list = issubclass(call, rankings.ListQuery) and call is not rankings.RankItems
        dispatcher = proposal_of if call in CHANGES else rank if is_list else answer
        assert dispatcher.dispatch(call) is not dispatcher.dispatch(object), call.name
        assert call.name.removesuffix("_many").replace("_", "-") in commands
        assert getattr(Client, call.name).declaration is call


def test_a_query_with_no_function_is_an_error():
    class Unheard(rankings.ListQuery):
        pass

    with pytest.raises(NotImplementedError, match="unheard"):
        Recommender(EXAMPLE)._ask(Unheard())


def test_methods_show_their_arguments():
    for owner in (Recommender, Client, AsyncClient):
        assert str(inspect.signature(owner.recommend)).startswith("(self, user, n=10, *, offset=0")
        assert str(inspect.signature(owner.rate)) == "(self, user, item, value, timestamp=None)"
        assert owner.recommend.__doc__.startswith("What a user should see next")
    with pytest.raises(TypeError, match="at most 2"):
        Recommender().recommend("a", 1, 2)
    with pytest.raises(TypeError, match="multiple values"):
        Recommender().recommend("a", user="b")
    with pytest.raises(InvalidInput, match="item is missing"):
        Recommender().predict("a")


@pytest.mark.parametrize(
    ("stored", "query"),
    [
        (
            {"kind": "recommend", "ids": ["a"], "single": True, "n": 3, "tags": ["x"]},
            rankings.Recommend(user="a", n=3, tags="x"),
        ),
        ({"kind": "similar_items", "ids": ["a", "b"]}, rankings.SimilarItemsMany(items=["a", "b"])),
        ({"kind": "item_ratings", "ids": ["a"], "single": True}, rankings.ItemRatings(item="a")),
        (
            {"kind": "recommend_for", "items": ["b", "a"], "ratings": [None, 2]},
            rankings.RecommendFor(history=["b", ("a", 2)]),
        ),
        (
            {"kind": "predict", "users": ["a"], "items": ["b"], "single": True},
            lookups.Predict(user="a", item="b"),
        ),
        (
            {"kind": "predict", "users": ["a"], "items": ["b"]},
            lookups.PredictMany(pairs=[("a", "b")]),
        ),
        (
            {"kind": "similarity", "side": "item", "a": "a", "b": "b"},
            lookups.ItemSimilarity(a="a", b="b"),
        ),
        (
            {"kind": "similar_pairs", "side": "user", "least": True},
            lookups.SimilarUserPairs(least=True),
        ),
        ({"kind": "explain", "user": "a", "item": "b"}, lookups.Explain(user="a", item="b")),
    ],
)
def test_a_waiting_query_of_either_format_is_understood(stored, query):
    for job in (stored, json.loads(json.dumps(query_to_json(query)))):
        assert query_from_json(current_query(job)) == query


APP = """
from typing import assert_type
from gpucf import AsyncClient, AsyncJob, Client, Item, Job, Ranking, Receipt, Recommender

async def app(model: Recommender, client: Client, later: AsyncClient) -> None:
    assert_type(model.recommend(7, 3, tags="a", exclude={1, "b"}, only=None), Ranking)
    assert_type(model.rate("a", 1, 4.5), Receipt)
    assert_type(client.search_items("tea"), list[Item])
    assert_type(client.cached.recommend("a"), Ranking | None)
    assert_type(client.cached.recommend_many(range(3)), list[Ranking | None])
    assert_type(client.submit.recommend_for({"a": 1.0}), Job[Ranking])
    assert_type((await later.hide_items(["a"])).job, AsyncJob[Receipt])
    assert_type(await later.cached.trending(), Ranking | None)
    assert_type(await later.submit.recommend_users("a"), AsyncJob[Ranking])
    client.similar_users("a", tags="b")  # type: ignore[call-arg]
    client.recommend("a", n="3")  # type: ignore[arg-type]
    client.recommend(1.5)  # type: ignore[arg-type]
    client.rate("a", "b")  # type: ignore[call-arg]
    client.cached.predict("a", "b")  # type: ignore[attr-defined]
"""


def test_a_type_checker_knows_each_calls_arguments_and_result(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    command = [sys.executable, "-m", "mypy", tmp_path / "app.py"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    assert run.returncode == 0, run.stdout.decode()
