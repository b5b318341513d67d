// The chosen method's score beside the baselines', now and at recent recomputes.

import { bar, lines } from "./charts.js";
import { card, element, folded, note, scrolling, table } from "./page.js";
import { command } from "./welcome.js";
import { beforeWrites, count, duration, moment, plural } from "./words.js";

const CONTENDERS = [
  { name: "gpucf", key: "ndcg", colour: "c0" },
  { name: "Most used lately", key: "lately_ndcg", colour: "c1" },
  { name: "Most rated", key: "most_rated_ndcg", colour: "c5" },
];

const ndcg = (value) => value.toFixed(4);
const scoreIn = (choice, { key }) => (choice?.lists ? choice[key] : null);
const isScored = (choice) => scoreIn(choice, CONTENDERS.at(-1)) != null;
const code = (words) => element("code", words);

export function qualityCard(view) {
  const draw = ({ method, choice, recomputes }) => [
    isScored(choice) ? latest(choice) : unscored(view, method, choice),
    recomputes.length > 0 && past(recomputes),
  ];
  const pick = ({ method, choice, recomputes }) => [method, choice, recomputes];
  return card(
    ".quality",
    "Are the recommendations any good?",
    view.live("p.muted.age", age),
    view.live("div.beside", draw, pick),
  );
}

/** New data and new settings are scored only at the next recompute. */
function age({ choice, version }) {
  const since = isScored(choice) && beforeWrites(version - choice.version);
  return since ? `Scored at version ${count(choice.version)}${since}.` : null;
}

function unscored(view, method, choice) {
  const evaluate = [
    "To score it all the same, run ",
    code("gpucf evaluate"),
    " on a file of the data.",
  ];
  let why = ["No recompute has scored this data yet. Run ", code(command(view, "recompute")), "."];
  if (method !== "auto") {
    why = [
      "The method is fixed to ",
      code(method),
      ", and recomputes score only ",
      code("auto"),
      ". ",
      evaluate,
    ];
  } else if (choice && !choice.lists) {
    const wanted = choice.timed ? "users who return in the latest tenth of it" : "users";
    const needs = `A score takes 2,000 ratings, and about 30 ${wanted}. `;
    why = [
      "There is too little data. ",
      needs,
      "So ",
      code("auto"),
      " keeps its fixed values. ",
      evaluate,
    ];
  }
  return element("div.stack", element("p.verdict", "No score"), note(why));
}

function latest(choice) {
  const scored = CONTENDERS.filter((each) => scoreIn(choice, each) != null);
  const most = Math.max(...scored.map((each) => scoreIn(choice, each)));
  const rows = scored.map((each) => [
    each.name,
    [
      bar(scoreIn(choice, each), most, each.colour),
      element("span.amount", ndcg(scoreIn(choice, each))),
    ],
  ]);
  const heldOut = choice.timed ? "replaying the recent past" : "holding out random pairs";
  const values = Object.entries(choice.values).map(([key, value]) => [
    code(`${key}=${value}`),
    " ",
  ]);
  return element(
    "div.stack",
    verdict(choice, scored.slice(1)),
    element("div.scores", table(["List", "#nDCG@10"], rows)),
    element(
      "p.muted.fine",
      `Judged on the same ${plural(choice.lists, "list")}, by ${heldOut}. `,
      values.length
        ? [
            code("auto"),
            " chose ",
            values,
            "on those lists, which flatters it a little. ",
            `Its fixed values score ${ndcg(choice.fixed_ndcg)}.`,
          ]
        : [code("auto"), " kept its fixed values. A change takes a clear lead on 100 lists or more."],
    ),
  );
}

function verdict(choice, baselines) {
  const rival = baselines.reduce((a, b) => (scoreIn(choice, b) > scoreIn(choice, a) ? b : a));
  const theirs = scoreIn(choice, rival);
  const [lead, name] = [choice.ndcg - theirs, `“${rival.name.toLowerCase()}”`];
  const size = `${ndcg(Math.abs(lead))} ± ${ndcg(choice.margin)}`;
  let [mood, words] = ["warn", `Level with ${name}`];
  if (Math.abs(lead) > choice.margin) {
    const gain = theirs ? `${count(Math.round((100 * lead) / theirs))}% better` : "Better";
    [mood, words] = lead > 0 ? ["good", `${gain} than ${name}`] : ["bad", `Worse than ${name}`];
  }
  const detail = `${lead < 0 ? "It trails" : "It leads"} the best baseline by ${size} (95% interval).`;
  return element("div", element(`p.verdict.${mood}`, words), note(detail));
}

function past(recomputes) {
  const runs = recomputes.toReversed();
  const series = CONTENDERS.map((each) => ({
    ...each,
    values: runs.map((run) => scoreIn(run.choice, each)),
  })).filter(({ values }) => values.some((value) => value != null));
  const label = "nDCG@10 at recent recomputes";
  const labels = runs.map((run) => moment(run.published_at));
  const tickFormat = (value) => String(Number(value.toPrecision(3)));
  const rows = recomputes.map((run) => [
    moment(run.published_at, "second"),
    run.method,
    duration(run.seconds),
    ...CONTENDERS.map((each) => scoreIn(run.choice, each)?.toFixed(4) ?? "none"),
  ]);
  const headings = [
    "Published (UTC)",
    "Method",
    "#Took",
    ...CONTENDERS.map(({ name }) => `#${name}`),
  ];
  const listed = scrolling(label, table(headings, rows));
  const last = runs.length > 1 ? `The last ${runs.length} recomputes` : "The last recompute";
  const chart = series.length > 0 && lines({ label, labels, series, format: ndcg, tickFormat });
  return element("div", chart, folded(last, listed));
}
