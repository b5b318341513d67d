// One item: what is like it, what goes with it, and who has it or would want it.

import { card, element, heading, note, text } from "./page.js";
import { ifUnknown, tagBadges } from "./view.js";
import { rating } from "./words.js";

export function itemView(view) {
  const item = view.place.get("item");
  const title = heading("Item ", text(item));
  view.setTitle(`Item ${item}`);
  const about = view.panel(async () => {
    const [described, raters] = await Promise.all([
      view.described([item]),
      view.ask("item-ratings", { item, n: 1 }).catch(ifUnknown),
    ]);
    const found = described.get(item);
    if (found.title?.trim()) {
      title.replaceChildren(text(found.title));
      view.setTitle(found.title);
    }
    return element(
      "div.stack",
      note(
        "Item ",
        text(item),
        " · ",
        view.link({ view: "cart", with: item }, "Try it in a cart"),
        tagBadges(found.tags),
      ),
      found.hidden &&
        element(
          "p.notice.warn",
          "This item is hidden, so no list shows it. Its ratings still count.",
        ),
      raters?.entries.length === 0 &&
        element(
          "p.notice",
          "This item is new: no one has rated or used it. ",
          "Its lists are borrowed from items with similar tags and titles.",
        ),
    );
  });
  const [highest, value] =
    view.status.feedback === "implicit" ? ["Used most by", "Total"] : ["Highest ratings", "Rating"];
  return [
    element("div.about", title, about),
    element(
      "div.beside",
      card(
        ".neighbours",
        "Similar items",
        view.list("similar-items", { item }, "Item", "Similarity"),
      ),
      card(
        ".next",
        "Recommended after it",
        view.list("recommend-for", { history: [item] }, "Item", "Score"),
      ),
      card(".raters", highest, view.list("item-ratings", { item }, "User", value, rating)),
      card(
        ".audience",
        "Likely to want it",
        view.list("recommend-users", { item }, "User", "Score"),
      ),
    ),
  ];
}
