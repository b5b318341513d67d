"""Which function of the engine answers which query."""

from functools import singledispatch
from itertools import compress

from gpucf.calls import lookups
from gpucf.calls.declaring import Query
from gpucf.calls.overview import Overview
from gpucf.calls.rankings import ListQuery
from gpucf.engine.explanation import explain_prediction, explain_score
from gpucf.engine.history import history_of
from gpucf.engine.listing import answer_lists, require_known
from gpucf.engine.lists import shown
from gpucf.engine.model import Model
from gpucf.engine.prediction import predict
from gpucf.engine.similarity import similar_pairs, similarity
from gpucf.engine.summary import summary
from gpucf.results import History


@singledispatch
def answer(query: Query, model: Model) -> object:
    raise NotImplementedError(f"the engine has no function for {query.name}")


@answer.register
def _(query: ListQuery, model: Model) -> object:
    require_known(model, query)
    lists = answer_lists(model, query, query.ids)
    return lists if query.is_batch else lists[0]


@answer.register
def _(query: lookups.Predict, model: Model) -> object:
    return predict(model, [query.user], [query.item])[0]


@answer.register
def _(query: lookups.PredictMany, model: Model) -> object:
    return predict(model, [user for user, _ in query.pairs], [item for _, item in query.pairs])


@answer.register
def _(query: lookups.Explain, model: Model) -> object:
    explain = explain_score if query.about == "score" else explain_prediction
    return explain(model, query.user, query.item)


@answer.register
def _(query: lookups.UserSimilarity | lookups.ItemSimilarity, model: Model) -> object:
    return similarity(model, query.side, query.a, query.b)


@answer.register
def _(query: lookups.SimilarPairs, model: Model) -> object:
    return similar_pairs(model, query.side, query.n, shown(model, query.side), query.least)


@answer.register
def _(query: lookups.Items, model: Model) -> object:
    return model.catalogue.described(query.ids)


@answer.register
def _(query: lookups.HiddenItems, model: Model) -> object:
    return sorted(model.catalogue.hidden)


@answer.register
def _(query: lookups.SearchItems, model: Model) -> object:
    return model.catalogue.described(model.catalogue.finder.find(model.matrix, query.text, query.n))


@answer.register
def _(query: lookups.AllItems, model: Model) -> object:
    matrix, catalogue = model.matrix, model.catalogue
    rated = compress(matrix.ids["item"].names, matrix.live_on_host("item").tolist())
    ids = sorted({*rated, *catalogue.items, *catalogue.hidden})
    return catalogue.described(ids[query.offset :][: query.n])


@answer.register
def _(query: lookups.UserHistory, model: Model) -> object:
    rows = history_of(model, query.user)
    page = rows.take(slice(query.offset, query.offset + query.n))
    return History(len(rows), list(page.rows()))


@answer.register
def _(query: Overview, model: Model) -> object:
    return summary(model, query.n, query.days)
