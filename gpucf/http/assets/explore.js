// Matches for some words, and users and items to start from.

import { card, element, heading, note, table, text } from "./page.js";
import { ifUnknown, ROWS, tagBadges } from "./view.js";
import { count, plural } from "./words.js";

const MOST_MATCHES = 25;

export function exploreView(view) {
  const words = view.place.get("q") ?? "";
  const starts = element(
    "div.beside.wide-first",
    card(
      ".most-rated",
      "The most rated items",
      view.panel(() => mostRated(view)),
    ),
    card(
      ".most-active",
      "The most active users",
      view.panel(() => mostActive(view)),
    ),
  );
  if (!words.trim()) {
    return [
      element("div", heading("Explore"), note("Look up a title or an id, or start here.")),
      starts,
    ];
  }
  view.setTitle(`Matches for ${words}`);
  const found = element(
    "section.card.matches",
    view.panel(() => matches(view, words)),
  );
  return [heading("Matches for “", text(words), "”"), found, starts];
}

function itemTable(view, items, ifEmpty) {
  const rows = items.map((item) => [[view.itemLink(item), tagBadges(item.tags)], text(item.id)]);
  return element("div.with-ids", table(["Item", "Id"], rows, ifEmpty));
}

/** An id may have spaces around it, but more often a paste or a phone's keyboard added them. */
async function userNamed(view, words) {
  for (const id of new Set([words, words.trim()])) {
    const history = await view.ask("user-history", { user: id, n: 1 }).catch(ifUnknown);
    if (history?.total > 0) return { id, total: history.total };
  }
}

async function matches(view, words) {
  const [items, user] = await Promise.all([
    view.ask("search-items", { text: words, n: MOST_MATCHES + 1 }),
    userNamed(view, words),
  ]);
  const none = user ? "No item matches." : "No item matches, and no user has that id.";
  return element(
    "div.stack",
    user &&
      element(
        "p",
        element("b", view.userLink(user.id)),
        ` has ${plural(user.total, "interaction")}.`,
      ),
    itemTable(view, items.slice(0, MOST_MATCHES), none),
    items.length > MOST_MATCHES &&
      note(`These are the closest ${MOST_MATCHES}. More words find fewer.`),
  );
}

async function mostRated(view) {
  return itemTable(view, await view.ask("search-items", { text: "", n: ROWS }), "None.");
}

async function mostActive(view) {
  const { users } = await view.ask("overview", { n: ROWS });
  const rows = users.map(({ name, items }) => [view.userLink(name), count(items)]);
  return table(["User", "#Items"], rows, "None.");
}
