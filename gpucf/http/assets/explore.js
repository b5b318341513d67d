// Matches for some words, and users and items to start from.

import { card, element, heading, note, table, text } from "./page.js";
import { ROWS, tagBadges } from "./view.js";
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

async function matches(view, words) {
  const noSuchUser = (error) => {
    if (![404, 422].includes(error.status)) throw error;
  };
  const [items, history] = await Promise.all([
    view.ask("search-items", { text: words, n: MOST_MATCHES + 1 }),
    view.ask("user-history", { user: words, n: 1 }).catch(noSuchUser),
  ]);
  const isUser = history?.total > 0;
  const none = isUser ? "No item matches." : "No item matches, and no user has that id.";
  return element(
    "div.stack",
    isUser &&
      element(
        "p",
        element("b", view.userLink(words)),
        ` has ${plural(history.total, "interaction")}.`,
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
