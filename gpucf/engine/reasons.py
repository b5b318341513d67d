"""Why one of a user's own items counts, in words that an app can show."""

import numpy as np
from torch import Tensor

from gpucf.data.interactions import NO_EVENT
from gpucf.data.records import halves
from gpucf.engine.model import Model
from gpucf.kernels.transfer import to_host
from gpucf.settings import plain_name

# From the most to the least telling, with the names of the events that each stands for.
_VERBS = {
    "bought": "purchase purchased buy bought order ordered transaction checkout",
    "liked": "like liked favorite favourite upvote thumbsup",
    "saved": "bookmark save saved wishlist addtowishlist",
    "added": "cart addtocart addtobasket",
    "watched": "watch watched",
    "played": "play played listen listened",
    "read": "read",
    "viewed": "view viewed pageview pv click clicked",
}
_VERB_OF = {name: verb for verb, names in _VERBS.items() for name in names.split()}


def reasons(model: Model, user: Tensor, items: Tensor) -> list[str]:
    """Such as "because you bought Tea", with the item's title where it has one."""
    records = model.ledger.of_users(to_host(user).astype(np.int32))
    uses, names = model.fit.reader.uses(records), model.ledger.events.names
    liked = set(uses.liked().items.tolist())
    done: dict[int, set[str | None]] = {}
    for item, event in zip(
        halves(records.pairs)[1].tolist(), records.column("events").tolist(), strict=True
    ):
        done.setdefault(item, set()).add(
            None if event == NO_EVENT else _VERB_OF.get(plain_name(names[event]))
        )
    otherwise = "liked" if model.fit.feedback == "explicit" else "chose"
    found = []
    for item, id_ in zip(items.tolist(), model.matrix.ids["item"].at(items), strict=True):
        verb = next((verb for verb in _VERBS if verb in done[item]), otherwise)
        title = described.title if (described := model.catalogue.items.get(id_)) else None
        found.append(f"because you {verb if item in liked else 'did not like'} {title or id_}")
    return found
