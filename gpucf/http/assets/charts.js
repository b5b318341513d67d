// Small charts. They are sized in percentages, so they fit any width without being drawn again.
// Each has a label, and its caller gives the same figures as text.

import { element, fill, set } from "./page.js";

const GRID_LINES = 4;
const X_LABELS = 3;

function styled(kind, style, ...children) {
  const made = element(kind, children);
  set(made.style, style);
  return made;
}

const share = (part, whole) => `${whole ? (100 * part) / whole : 0}%`;

/** A bar for a table's row, beside the number that it stands for. */
export function bar(value, most, colour = "c0") {
  const filled = styled(`i.${colour}`, { width: share(Math.abs(value), most) });
  return set(element("span.bar", filled), { ariaHidden: "true" });
}

export const swatch = (colour) => element(`i.swatch.${colour}`);

/** Round heights for the grid, from 0 to at least `most`. */
function gridFor(most, smallestStep) {
  const rough = Math.max(most / GRID_LINES, smallestStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  return Array.from({ length: Math.max(Math.ceil(most / step), 1) + 1 }, (_, at) => at * step);
}

/** The axes, the legend, and a line that gives the figures under the pointer. */
function frame({ label, labels, series, format, tickFormat = format }, grid, drawing) {
  const top = grid.at(-1);
  const lines = grid.map((y) =>
    styled("div.rule", { bottom: share(y, top) }, element("span", tickFormat(y))),
  );
  const plot = set(element("div.plot", lines, drawing), { role: "img", ariaLabel: label });
  const legend = element("p.legend");
  const showLegend = (at) => {
    const value = (each) => each.values[at] != null && element("b", format(each.values[at]));
    const entries = series.map((each) =>
      element("span", swatch(each.colour), each.name, value(each)),
    );
    fill(legend, entries, at >= 0 && element("span.when", labels[at]));
  };
  plot.onpointermove = plot.onpointerdown = ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    const at = Math.floor(((clientX - left) / width) * labels.length);
    showLegend(Math.min(Math.max(at, 0), labels.length - 1));
  };
  plot.onpointerleave = ({ pointerType }) => pointerType === "mouse" && showLegend();
  showLegend();
  // Few periods each get their label. Of many, the ends do, and the middle one if there is room.
  const last = labels.length - 1;
  const named = last < X_LABELS ? labels : [0, Math.round(last / 2), last].map((at) => labels[at]);
  const axis = element(
    `div.axis${last < X_LABELS ? ".each" : ""}`,
    named.map((x) => element("span", x)),
  );
  return element("figure.chart", plot, set(axis, { ariaHidden: "true" }), legend);
}

/** Stacked columns of counts. Each of `series` has a name, a colour and a value per label. */
export function columns(chart) {
  const sums = chart.labels.map((_, at) => chart.series.reduce((sum, s) => sum + s.values[at], 0));
  const grid = gridFor(Math.max(...sums), 1);
  const piece = ({ colour, values }, at) =>
    values[at] > 0 && styled(`i.${colour}`, { height: share(values[at], grid.at(-1)) });
  const stacks = sums.map((_, at) =>
    element(
      "div",
      chart.series.map((each) => piece(each, at)),
    ),
  );
  return frame(chart, grid, element("div.columns", stacks));
}

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  return made;
}

/** A line per series, with a gap where a value is null. */
export function lines(chart) {
  const grid = gridFor(Math.max(...chart.series.flatMap((each) => each.values)), 0.001);
  const x = (at) => share(at + 0.5, chart.labels.length);
  const y = (value) => share(grid.at(-1) - value, grid.at(-1));
  const drawing = shape("svg", {});
  for (const { colour, values } of chart.series.toReversed()) {
    values.forEach((value, at) => {
      if (value == null) return;
      if (values[at - 1] != null) {
        const ends = { x1: x(at - 1), y1: y(values[at - 1]), x2: x(at), y2: y(value) };
        drawing.append(shape("line", { class: colour, ...ends }));
      }
      drawing.append(shape("circle", { class: colour, cx: x(at), cy: y(value), r: 3.5 }));
    });
  }
  return frame(chart, grid, drawing);
}

/** A few columns, each with its name below it. */
export function histogram(label, parts) {
  const most = Math.max(...parts.map((part) => part.share));
  const column = ({ name, share: own, words, colour }) =>
    set(
      element("div", styled(`i.${colour}`, { height: share(own, most) }), element("span", name)),
      {
        title: `${name}: ${words}`,
      },
    );
  const ariaLabel = `${label}: ${parts.map(({ name, words }) => `${name}, ${words}`).join("; ")}`;
  return set(element("div.histogram", parts.map(column)), { role: "img", ariaLabel });
}
