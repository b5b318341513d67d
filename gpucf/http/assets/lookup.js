// One user or item: history, neighbours, recommendations, and why.

import { ask, element, note, table } from "./page.js";

const ROWS = 10;

const score = (value) => (Math.abs(value) < 1000 ? value.toPrecision(3) : value.toFixed(0));
const rating = (value) => String(Number(value.toPrecision(7)));

/** Shows what `build` resolves to, or why it failed. */
function eventually(build) {
  const place = element("div", note("Loading…"));
  build().then(
    (content) => place.replaceChildren(...[content].flat()),
    (error) => place.replaceChildren(element("p.notice.warn", error.message)),
  );
  return place;
}

/** A link for each id, with its title if it has one. */
async function links(namespace, side, ids) {
  const items = side === "item" ? await ask(namespace, "items", { ids }) : [];
  return ids.map((id, at) => {
    const title = items[at]?.title;
    const link = element("a", element("bdi", title ?? (side === "user" ? `User ${id}` : id)));
    link.href = `#${new URLSearchParams({ namespace, [side]: id })}`;
    link.title = `${side} ${id}`;
    return link;
  });
}

function panel(name, heading, content) {
  return element(`section.${name}`, element("h3", heading), content);
}

function list(namespace, route, given, side, column, format) {
  return eventually(async () => {
    const { entries } = await ask(namespace, route, { ...given, n: ROWS });
    const names = await links(namespace, side, entries.map((entry) => entry.id));
    const rows = entries.map((entry, at) => [names[at], format(entry.score)]);
    return table([side, `#${column}`], rows, "None.");
  });
}

function explanation(namespace, user, entry, name) {
  return eventually(async () => {
    if (entry.popular) return note(`${name} is popular; nothing personal is behind it.`);
    const why = await ask(namespace, "explain", { user, item: entry.id });
    const terms = why.contributions.slice(0, ROWS - 2);
    const named = {};
    for (const side of ["user", "item"]) {
      const ids = terms.filter((term) => term.source === side).map((term) => term.id);
      named[side] = ids.length ? await links(namespace, side, ids) : [];
    }
    const names = terms.map((term) => named[term.source].shift());
    const side = { users: "user", items: "item", both: "user or item" }[why.source];
    const rows = terms.map((term, at) => [
      names[at],
      score(term.similarity),
      rating(term.rating),
      `${Math.round((100 * term.contribution) / why.value)}%`,
    ]);
    const sources = Object.entries({ user: "similar user", item: "rated item" }).flatMap(([key, words]) => {
      const count = why.contributions.filter((term) => term.source === key).length;
      return count ? [`${count} ${words}${count === 1 ? "" : "s"}`] : [];
    });
    const summary = ` scores ${score(why.value)}, from ${sources.join(" and ") || "no one"}.`;
    return [
      element("p.summary", element("b", element("bdi", name)), summary),
      table([side, "#Weight", "#Rating", "#Share"], rows, "No rating is behind it now."),
    ];
  });
}

function recommendations(namespace, user, why) {
  return eventually(async () => {
    const { entries } = await ask(namespace, "recommend", { user, n: ROWS });
    const names = await links(namespace, "item", entries.map((entry) => entry.id));
    const buttons = entries.map(() => element("button.small", "Why"));
    const explain = (chosen) => {
      buttons.forEach((button, at) => button.setAttribute("aria-pressed", at === chosen));
      why.replaceChildren(explanation(namespace, user, entries[chosen], names[chosen].textContent));
    };
    buttons.forEach((button, at) => button.addEventListener("click", () => explain(at)));
    if (entries.length) explain(0);
    const rows = entries.map((entry, at) => [
      names[at],
      entry.popular ? element("span.badge", "popular") : score(entry.score),
      buttons[at],
    ]);
    return table(["Item", "#Score", "#"], rows, "Nothing is left to recommend.");
  });
}

function userPanels(namespace, user) {
  const why = element("div");
  const rated = list(namespace, "user-ratings", { user }, "item", "Rating", rating);
  const similar = list(namespace, "similar-users", { user }, "user", "Similarity", score);
  return element(
    "div.panels.of-user",
    panel("history", "Highest ratings", rated),
    panel("neighbours", "Similar users", similar),
    panel("recommended", "Recommended", recommendations(namespace, user, why)),
    panel("why", "Why", why),
  );
}

function itemPanels(namespace, item) {
  const about = eventually(async () => {
    const [{ title, tags }] = await ask(namespace, "items", { ids: [item] });
    const badges = tags.map((tag) => element("span.badge", tag));
    return element("p.summary", element("b", title ?? "No title is set."), badges);
  });
  const rated = list(namespace, "item-ratings", { item }, "user", "Rating", rating);
  const similar = list(namespace, "similar-items", { item }, "item", "Similarity", score);
  return element(
    "div.panels",
    panel("about", "Title and tags", about),
    panel("history", "Highest ratings", rated),
    panel("neighbours", "Similar items", similar),
  );
}

export function lookUp(namespace, side, id) {
  return (side === "user" ? userPanels : itemPanels)(namespace, id);
}
