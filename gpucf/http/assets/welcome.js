// What a namespace with no ratings shows.

import { element, heading, note, quoted, set, text } from "./page.js";
import { plural } from "./words.js";

const MOST_LINKS = 20;

/** `ratings` is null, not 0, while a first load waits for a worker. */
export const isEmpty = (status) => status.ratings === 0;

/** A `gpucf` command for the view's namespace. */
export function command(view, words) {
  const flag = view.namespace === "default" ? "" : ` --namespace=${quoted(view.namespace)}`;
  return `gpucf ${words}${flag}`;
}

export function welcomeView(view) {
  view.setTitle("No ratings yet");
  const others = (status) => status.namespaces.filter((name) => name !== view.namespace).sort();
  const link = (namespace) =>
    set(element("a", text(namespace)), { href: `#${new URLSearchParams({ namespace })}` });
  const elsewhere = (status) =>
    others(status).length > 0 && [
      element("h2", "Or did you mean another namespace?"),
      element(
        "ul.inline",
        others(status)
          .slice(0, MOST_LINKS)
          .map((n) => element("li", link(n))),
      ),
    ];
  return element(
    "section.card.welcome.stack",
    heading("No ratings yet"),
    element(
      "p",
      "The namespace ",
      element("b", text(view.namespace)),
      " holds no ratings or events. ",
      "Load a file with a user and an item on each row, and this page will fill in.",
    ),
    element("pre", command(view, "load ratings.csv"), "\n", command(view, "recompute")),
    note("Add ", element("code", "--items items.csv"), " to the load for titles and tags."),
    view.live(
      "div.stack",
      ({ lag }) => lag > 0 && note(`A worker has yet to apply ${plural(lag, "write")}.`),
    ),
    view.live("div.stack", elsewhere, others),
  );
}
