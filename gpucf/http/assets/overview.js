// The first view: how much data there is, what it means, and how good the recommendations are.

import { bar, columns, histogram, swatch } from "./charts.js";
import { button, card, element, folded, heading, note, scrolling, table, text } from "./page.js";
import { qualityCard } from "./quality.js";
import { figure, recomputeFigures } from "./service.js";
import { ROWS } from "./view.js";
import { compact, count, moment, percent, plural, rating } from "./words.js";

const RELOAD_MS = 30000; // at most this often, and only after writes
const COLOURS = ["c0", "c1", "c2", "c3", "c4", "c5"];
const SPANS = [
  ["All", null],
  ["30 days", 30],
  ["24 hours", 1],
];
const SOURCES = {
  setting: "The settings say so.",
  call: "They were recorded as events.",
  column: "The file's columns say so.",
  export: "The export says so.",
  guess: "This was guessed from the values. The setting feedback overrides it.",
  "first values": "This is guessed from the values so far, and may yet change.",
  upgrade: "They were read so before the upgrade.",
};

export function overviewView(view) {
  let days = null;
  let asking = null; // two panels share one reply
  const summary = () => (asking ??= view.ask("overview", { days }).finally(() => (asking = null)));
  const overTime = view.panel(async () => activityChart(view, (await summary()).activity));
  const meaning = view.panel(async () => meaningOf(view, await summary()));
  const trending = view.panel(() => trendingTable(view));
  const spans = SPANS.map(([name, span], at) =>
    button(
      ".small",
      name,
      (event) => {
        spans.forEach((each) => (each.ariaPressed = each === event.target));
        [days, asking] = [span, null];
        overTime.load();
      },
      { ariaPressed: at === 0 },
    ),
  );
  reloadAfterWrites(view, [overTime, meaning, trending]);
  return [
    element("div.unseen", heading("Overview")),
    view.live("div.figures", (status) => [sizeFigures(status), recomputeFigures(status)]),
    qualityCard(view),
    element(
      "div.beside.wide-first",
      element(
        "div.stack",
        card(".activity", "Interactions over time", element("div.tools", spans), overTime),
        card(".meaning", "What the values mean", meaning),
      ),
      card(
        ".trending",
        "Trending",
        view.status.method === "auto" && note("New users are shown these."),
        trending,
      ),
    ),
  ];
}

function reloadAfterWrites(view, panels) {
  const applied = (status) => status.version - status.lag;
  let [shown, shownAt] = [applied(view.status), performance.now()];
  view.follow((status) => {
    const isInUse = panels.some((panel) => panel.matches(":focus-within, :has([open])"));
    if (applied(status) === shown || performance.now() - shownAt < RELOAD_MS) return;
    if (document.hidden || isInUse) return;
    [shown, shownAt] = [applied(status), performance.now()];
    panels.forEach((panel) => panel.load());
  });
}

function sizeFigures({ users, items, ratings, feedback }) {
  if (ratings === null) return figure("Ratings", "Waiting", "no worker has read them yet");
  const each = (among, noun) => `${plural(Math.round(ratings / among), noun)} each, on average`;
  const filled = `${percent(ratings / (users * items))} of all pairs`;
  return [
    figure("Users", count(users), each(users, "item")),
    figure("Items", count(items), each(items, "user")),
    figure(feedback === "implicit" ? "User–item pairs" : "Ratings", count(ratings), filled),
  ];
}

const kindOf = (view, { event }) =>
  event ?? (view.status.feedback === "implicit" ? "totals" : "ratings");

/** There are only so many colours, so the smallest kinds share the last. */
function coloured(view, series) {
  const own = series.length > COLOURS.length ? series.slice(0, COLOURS.length - 1) : series;
  const rest = series.slice(own.length);
  const parts = own.map((each) => [text(kindOf(view, each)), each.counts]);
  if (rest.length) {
    const sums = rest[0].counts.map((_, at) =>
      rest.reduce((sum, each) => sum + each.counts[at], 0),
    );
    parts.push([plural(rest.length, "other"), sums]);
  }
  return parts.map(([name, values], at) => ({ name, values, colour: COLOURS[at] }));
}

function activityChart(view, { step, starts, series: kinds, untimed, earlier, later }) {
  if (untimed === kinds.reduce((sum, each) => sum + each.total, 0)) {
    return note(`None of the ${plural(untimed, "interaction")} has a time.`);
  }
  const outside = Object.entries({ earlier, later, "with no time": untimed })
    .flatMap(([words, number]) => (number ? [`${count(number)} ${words}`] : []))
    .join(", ");
  const unshown = outside ? ` Not shown: ${outside}.` : "";
  if (!kinds.some((each) => each.counts.some(Boolean))) return note(`None in this span.${unshown}`);
  const labels = starts.map((start) => moment(start, step));
  const series = coloured(view, kinds);
  const label = `Interactions per ${step}, from ${labels[0]} to ${labels.at(-1)}`;
  const rows = labels.map((name, at) => [name, ...series.map(({ values }) => count(values[at]))]);
  const headings = ["From", ...series.map(({ name }) => `#${name.textContent ?? name}`)];
  return [
    columns({ label, labels, series, format: count, tickFormat: compact }),
    folded(`Per ${step}, in UTC.${unshown}`, scrolling(label, table(headings, rows))),
  ];
}

function meaningOf(view, { activity, scale, neutral, values }) {
  const { feedback_source: source, feedback_doubted: isDoubted } = view.status;
  const [kind, rule] = scale
    ? [
        element("b", `Ratings from ${rating(scale[0])} to ${rating(scale[1])}.`),
        `Those above ${rating(neutral)} are likes, and those below it are dislikes.`,
      ]
    : [
        element("b", "Use, such as clicks or purchases."),
        "A user likes an item as much as their strongest event is worth, however often it happened.",
      ];
  const parts = values.map(({ value, share }) => {
    const colour = value > neutral ? "c0" : value < neutral ? "c3" : "c5";
    return { name: rating(value), share, words: percent(share), colour };
  });
  const events = activity.series
    .slice(0, ROWS)
    .map((each, at) => [
      [swatch(COLOURS[at] ?? COLOURS.at(-1)), text(kindOf(view, each))],
      count(each.total),
      rating(each.worth),
    ]);
  const more = activity.series.length - events.length;
  return element(
    "div.beside",
    element(
      "div.stack",
      element("p", kind, " ", element("span.muted", SOURCES[source])),
      element("p", rule),
      isDoubted && element("p.notice.warn", "Later values contradict the guess. Set feedback."),
    ),
    scale && parts.length > 0 && histogram("Shares of the ratings", parts),
    !scale &&
      element(
        "div",
        table(["Kind", "#Count", "#Worth"], events),
        more > 0 && note(`And ${more} more.`),
      ),
  );
}

async function trendingTable(view) {
  const { entries } = await view.ask("trending", { n: ROWS, titles: true, fresh: true });
  const most = entries[0]?.score;
  const rows = entries.map((entry) => [
    view.itemLink(entry),
    [bar(entry.score, most), element("span.amount", percent(entry.score))],
  ]);
  return table(["Item", "#Share of recent use"], rows, "Nothing is liked or shown yet.");
}
