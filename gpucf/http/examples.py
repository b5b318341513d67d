"""The words and examples of the OpenAPI spec that no declaration holds. The ids are MovieLens'."""

from typing import Any

INTRODUCTION = (
    "Each route is the Python client's method of the same name. To try one, open it and press "
    "Execute. That is a real request, so a write changes your data.\n\n"
    "In a URL, a list is a repeated name, as in `exclude=593&exclude=1270`. Whatever a GET asks, "
    "a POST to the same path can ask with a JSON body. An id is text, and `7` is the same as "
    '`"7"`.'
)

GROUPS = {
    "Queries": "Answered from a good cached list, or else by a worker",
    "Writes": "Stored at once, whole or not at all. They need no worker",
    "Cached only": "The latest cached list, however old. They need no worker",
    "Jobs": "Submit a query now, and fetch its result later",
    "Management": "Settings, recomputes, backups and status",
    "Monitoring": "For probes and Prometheus",
}

_JOB = {"id": "w3-1f0e9c5a77b2d401", "url": "/v1/default/job?id=w3-1f0e9c5a77b2d401"}
_STAR_WARS = "Star Wars: Episode IV - A New Hope (1977)"
_RANKING = {
    "entries": [
        {"id": "1196", "score": 0.529, "popular": False},
        {"id": "1210", "score": 0.471, "popular": False},
    ],
    "version": 3,
    "computed_at": "2027-01-04T12:00:00Z",
    "cached": True,
}

# By the schema's name. Any other body's example is made of those of its required fields.
WHOLES: dict[str, Any] = {
    "Ratings": [
        {"user": "1", "item": "260", "rating": 4.5},
        {"user": "2", "item": "1196", "rating": 3, "timestamp": "2027-01-04T12:00:00Z"},
    ],
    "Descriptions": [{"item": "260", "title": _STAR_WARS, "tags": ["Action", "Sci-Fi"]}],
    "Changes": {"events": {"view": 1, "purchase": 3}, "recommend": {"half_life": "14d"}},
    "Timing": {"every": "1h"},
    "Ranking": _RANKING,
    "Prediction": {"value": 3.87, "neighbours": 20, "fallback": None},
    "Similarity": {"cosine": 0.5, "overlap": 12, "shrink": 0.0, "degrees": 60.0},
    "Pair": {"a": "260", "b": "1196", "score": 0.76},
    "Item": {"id": "260", "title": _STAR_WARS, "tags": ["Action", "Sci-Fi"], "hidden": False},
    "Explanation": {
        "value": 0.529,
        "base": 0.0,
        "source": "items",
        "contributions": [
            {"id": "260", "similarity": 0.35, "rating": 4.5, "contribution": 0.529}
            | {"source": "item", "reason": f"because you liked {_STAR_WARS}"}
        ],
        "fallback": None,
    },
    "History": {
        "total": 20,
        "interactions": [
            {"user": "1", "item": "260", "value": 4.5}
            | {"timestamp": "2027-01-04T12:00:00Z", "event": None}
        ],
    },
    "Job": _JOB,
    "Receipt": {"version": 3, "job": _JOB},
    "Progress": {"id": "9b1c0e6f", "status": "finished", "error": None, "result": _RANKING},
}

# Per status: what it means, and an example's `error` and `message`.
ERRORS = {
    "401": ("The token is missing or wrong.", "Unauthorized", "this server needs a token"),
    "403": ("The token may not do this.", "Forbidden", "this token is read-only"),
    "404": ("No such id, namespace, job or cached list.", "UnknownId", "unknown item '999999'"),
    "422": ("An argument is invalid. Nothing was applied.", "InvalidInput", "user is missing"),
    "4XX": (
        "The request is malformed, too large or too slow. Nothing was applied.",
        "BadRequest",
        "the body is not valid JSON: expected value at line 1 column 1",
    ),
    "503": (
        "Redis is down or full, or a queue is too long. Try again after `Retry-After` seconds.",
        "Overloaded",
        "250000 jobs of this namespace are waiting already; add workers or try again later",
    ),
    "504": ("No worker answered in time.", "ResultTimeout", "no worker is running"),
    "5XX": (
        "A job or the server failed.",
        "InternalServerError",
        "the server failed; its log has the cause",
    ),
}

_CHOSEN = " Unset, `auto` chooses it."
# By `group.key`, or by the key alone where all groups mean the same by it.
SETTINGS = {
    "feedback": "`explicit` for ratings, `implicit` for events and counts. Unset, the data says.",
    "scale": "The lowest and highest rating. Unset, they are inferred.",
    "events": "What each kind of event is worth. Others count 1, or below 0 if like `return`.",
    "retention": "How long events are kept, such as `400d`. Unset, for ever.",
    "similar_users": "How two users are compared.",
    "similar_items": "How two items are compared.",
    "predict": "How ratings are predicted.",
    "recommend": "How items are recommended.",
    "cache": "The lists that a recompute makes ahead.",
    "centre": "What is taken from each value first. Unset, it follows from the query and the data.",
    "shrink": "Added to the cosine's denominator, so that a small overlap counts for less.",
    "weighting": "How much each dimension of a cosine counts.",
    "k": "How many neighbours count.",
    "predict.method": "The formula.",
    "negatives": "Whether opposite tastes count.",
    "damping": "Pulls a `baseline` prediction towards the biases.",
    "bias_regularisation": "Pulls the biases towards 0.",
    "recommend.method": "`auto` blends similar users, `nearby`, `ease` and the trend.",
    "power": "The power of each similarity." + _CHOSEN,
    "norm_power": "The power of a neighbour's length. Its default depends on the method.",
    "weight": "Whether a neighbour's vote is their liking or their rating.",
    "neutral": "Where likes begin, as a share of the scale.",
    "regularisation": "EASE's λ.",
    "ease_items": "The most items that `ease` solves for.",
    "user_share": "What similar users count in the blend." + _CHOSEN,
    "nearby_share": "What items used together count in the blend." + _CHOSEN,
    "ease_share": "What EASE counts in the blend." + _CHOSEN,
    "trend": "The power of an item's recent rise." + _CHOSEN,
    "half_life": "How fast a use fades: a share of all uses, or a time such as `14d`." + _CHOSEN,
    "popularity": "The power of an item's number of uses." + _CHOSEN,
    "recency": "How much more a user's latest items count." + _CHOSEN,
    "kinds": "Those that are left out are still computed when asked.",
    "size": "Entries per cached list.",
    "max_age_s": "Seconds after which a cached list is too old, if the data has changed.",
}
