// One user: what is recommended and why, their history, and who is like them.

import { bar } from "./charts.js";
import { button, card, element, heading, note, set, table, text } from "./page.js";
import { nameOf, ROWS, scoreOf } from "./view.js";
import { ago, beforeWrites, count, moment, plural, rating, score } from "./words.js";

const MOST_TERMS = 6;

export function userView(view) {
  const user = view.place.get("user");
  view.setTitle(`User ${user}`);
  const again = () => view.list("recommend-again", { user }, "Item", "Score");
  return [
    heading("User ", text(user)),
    element(
      "div.beside",
      element(
        "div.stack",
        card(".recommended", "Recommended", recommendations(view, user)),
        view.status.feedback === "implicit" && card(".again", "Likely to want again", again()),
      ),
      element(
        "div.stack",
        card(".history", "History", history(view, user)),
        card(
          ".neighbours",
          "Similar users",
          view.list("similar-users", { user }, "User", "Similarity"),
        ),
      ),
    ),
  ];
}

/** Loads the panel anew, and gives the focus that its button had to what it then shows. */
async function reload(panel, selector, ...given) {
  await panel.load(...given);
  (panel.querySelector(selector) ?? set(panel, { tabIndex: -1 })).focus();
}

function history(view, user) {
  const panel = view.panel(async (offset = 0) => {
    const { total, interactions } = await view.ask("user-history", { user, n: ROWS, offset });
    const items = await view.described(interactions.map(({ item }) => item));
    const hasTimes = interactions.some(({ timestamp }) => timestamp);
    const rows = interactions.map(({ item, value, timestamp, event }) => [
      view.itemLink(items.get(item)),
      [event && element("bdi.badge", event), " ", rating(value)],
      ...(hasTimes
        ? [
            timestamp &&
              set(element("span.muted", moment(timestamp, "day")), {
                title: `${moment(timestamp, "second")} UTC`,
              }),
          ]
        : []),
    ]);
    const turn = (name, to, isPossible) =>
      button(
        `.small.${name.toLowerCase()}`,
        name,
        () => reload(panel, `.${name.toLowerCase()}:enabled`, to),
        {
          disabled: !isPossible,
        },
      );
    const last = Math.max(Math.ceil(total / ROWS) - 1, 0) * ROWS;
    const span = rows.length ? `${count(offset + 1)}–${count(offset + rows.length)} of ` : "";
    return [
      element(
        "div.fields.lead",
        note(span, count(total), hasTimes && ", the latest first"),
        total > ROWS && [
          turn("Newer", Math.max(offset - ROWS, 0), offset > 0),
          turn("Older", offset + ROWS, offset < last),
          turn("Oldest", last, offset < last),
        ],
      ),
      table(["Item", "#Value", ...(hasTimes ? ["#When"] : [])], rows, "None."),
    ];
  });
  return panel;
}

/** The list that an app would get, which may be a cached one. */
function recommendations(view, user) {
  const panel = view.panel(async (fresh = false) => {
    const ranking = await view.ask("recommend", { user, n: ROWS, titles: true, fresh });
    const rows = ranking.entries.map((entry) => {
      const ariaLabel = `Why ${nameOf(entry)}`;
      const toggle = (event) => toggleWhy(event.target, () => why(view, user, entry));
      const opener = button(".small.opener", "Why", toggle, { ariaLabel, ariaExpanded: false });
      return [view.itemLink(entry), scoreOf(entry), opener];
    });
    const age = (status) => {
      const since = beforeWrites(status.version - ranking.version);
      return `${ranking.cached ? "Cached" : "Computed"} ${ago(ranking.computed_at, status.now)}${since}`;
    };
    const refresh = button(".small.refresh", "Refresh", () => reload(panel, ".refresh", true));
    return [
      element("div.fields.lead", view.live("p.muted", age), refresh),
      ranking.entries[0]?.popular &&
        note("Nothing personal was found, so these are popular items."),
      table(["Item", "#Score", "#Reasons"], rows, "Nothing is left to recommend."),
    ];
  });
  return panel;
}

/** The reasons open in a row below their entry, so they are in view at any width. */
function toggleWhy(opener, build) {
  const row = opener.closest("tr");
  opener.ariaExpanded = opener.ariaExpanded !== "true";
  if (opener.ariaExpanded === "false") return row.nextSibling.remove();
  const reasons = set(build(), { tabIndex: -1, role: "group", ariaLabel: opener.ariaLabel });
  row.after(element("tr.why", set(element("td", reasons), { colSpan: row.cells.length })));
  reasons.focus();
  reasons.loaded.then(
    () => reasons.matches(":focus") && reasons.scrollIntoView({ block: "nearest" }),
  );
}

function why(view, user, entry) {
  return view.panel(async () => {
    if (entry.popular) return note("It is popular. Nothing personal is behind it.");
    const { value, contributions } = await view.ask("explain", { user, item: entry.id });
    const [terms, rest] = [contributions.slice(0, MOST_TERMS), contributions.slice(MOST_TERMS)];
    const items = await view.described(
      terms.filter((t) => t.source === "item").map(({ id }) => id),
    );
    const others = rest.reduce((sum, term) => sum + term.contribution, 0);
    const most = Math.max(Math.abs(others), ...terms.map((term) => Math.abs(term.contribution)));
    const part = (size) => [
      bar(size, most, size < 0 ? "c3" : "c0"),
      element("span.amount", score(size)),
    ];
    const rows = terms.map((term) => [
      term.source === "user" ? view.userLink(term.id) : view.itemLink(items.get(term.id)),
      rating(term.rating),
      part(term.contribution),
    ]);
    if (rest.length) rows.push([plural(rest.length, "other"), "", part(others)]);
    const sources = Object.entries({ user: "similar user", item: "own item" }).flatMap(
      ([key, noun]) => {
        const number = contributions.filter((term) => term.source === key).length;
        return number ? [plural(number, noun)] : [];
      },
    );
    const hasMoved = Math.abs(value - entry.score) > 1e-3 * Math.abs(entry.score);
    return [
      element("p", `It scores ${score(value)}, from ${sources.join(" and ") || "no one"}.`),
      hasMoved &&
        element("p.notice.warn", `The list's ${score(entry.score)} is older. Refresh the list.`),
      table(["From", "#Value", "#Adds"], rows, "No rating is behind it now."),
    ];
  });
}
