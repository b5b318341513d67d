// Try `recommend_for` on a cart, with filters and boosts. The URL holds all of it, to be shared.

import { pathOf, token } from "./api.js";
import {
  button,
  card,
  element,
  fill,
  folded,
  heading,
  note,
  quoted,
  set,
  table,
  text,
} from "./page.js";
import { nameOf, ROWS, scoreOf, tagBadges } from "./view.js";

const SUGGESTIONS = 6;
const TYPING_MS = 200;
const MOST_TAGS = 200; // to suggest
const RULES = { tags: "Any of", all_tags: "Must have", exclude_tags: "Without", boost: "Boost" };

export function cartView(view) {
  const { place } = view;
  place.delete("namespace");
  const results = view.panel(() => recommendations(view));
  const contents = view.panel(async () => {
    const ids = place.getAll("with");
    const items = await view.described(ids);
    const chips = ids.map((id) =>
      chip(nameOf(items.get(id)), () => change("with", id, false, finder)),
    );
    return ids.length ? element("ul.chips", chips) : note("The cart is empty.");
  });
  const rules = element("ul.chips.rules");

  /** Adds or removes one value. If the pressed button goes too, `form` takes the focus. */
  function change(name, value, isAdded, form) {
    place.delete(name, value);
    if (isAdded) place.append(name, value);
    history.replaceState(null, "", view.href(place));
    form?.querySelector("input").focus();
    if (name === "with") contents.load();
    showRules();
    results.load();
  }

  function showRules() {
    const chips = Object.entries(RULES).flatMap(([name, words]) =>
      place.getAll(name).map((value) => {
        const label = `${words}: ${name === "boost" ? factorOf(value).join(" × ") : value}`;
        return chip(label, () => change(name, value, false, ruler));
      }),
    );
    fill(rules, chips);
  }

  const finder = itemFinder(view, (id) => change("with", id, true));
  const ruler = ruleForm(view, change);
  showRules();
  return [
    element(
      "div",
      heading("Try a cart"),
      note("See what a visitor with these items would get. Nothing is stored."),
    ),
    element(
      "div.beside",
      card(".cart", "Cart", contents, finder),
      card(".results", "Recommended", set(results, { ariaLive: "polite" })),
      card(".filters", "Filters and boosts", rules, ruler, capField(place, change)),
    ),
  ];
}

function chip(label, remove) {
  return element("li", text(label), button("", "×", remove, { ariaLabel: `Remove ${label}` }));
}

/** "a=b=2" boosts the tag "a=b". */
const factorOf = (boost) => /^(.*)=(.*)$/s.exec(boost)?.slice(1) ?? [boost];

function itemFinder(view, add) {
  const input = set(element("input"), { type: "search", maxLength: 512, autocomplete: "off" });
  set(input, {
    placeholder: "Add an item by title or id",
    ariaLabel: "Add an item by title or id",
  });
  const found = view.panel(async () => {
    const items = await view.ask("search-items", { text: input.value, n: SUGGESTIONS });
    const rows = items.map((item) => [
      view.itemLink(item),
      button(".small", "Add", () => add(item.id), { ariaLabel: `Add ${nameOf(item)}` }),
    ]);
    return table(
      [input.value.trim() ? "Matches" : "The most rated", "#Cart"],
      rows,
      "No item matches.",
    );
  });
  let typing;
  input.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(found.load, TYPING_MS);
  };
  const onsubmit = async (event) => {
    event.preventDefault();
    clearTimeout(typing);
    const words = input.value;
    const isCurrent = (await found.load()) && input.value === words;
    if (isCurrent && words.trim()) found.querySelector("td button")?.click();
  };
  return set(element("form.stack.finder", input, found), { onsubmit });
}

function ruleForm(view, change) {
  const kind = element(
    "select",
    Object.entries(RULES).map(([name, words]) => new Option(words, name)),
  );
  const tag = set(element("input"), { placeholder: "Tag", ariaLabel: "Tag", required: true });
  const factor = set(element("input.short"), { type: "number", min: 0, step: "any", value: 2 });
  set(factor, {
    ariaLabel: "Factor",
    title: "Factor",
    required: true,
    hidden: true,
    disabled: true,
  });
  set(kind, {
    ariaLabel: "Rule",
    onchange: () => (factor.hidden = factor.disabled = kind.value !== "boost"),
  });
  tag.setAttribute("list", "known-tags");
  const known = view.panel(async () => {
    const { tags } = await view.ask("overview", { n: MOST_TAGS });
    const options = set(
      element(
        "datalist",
        tags.map(({ name }) => new Option(name, name)),
      ),
      { id: "known-tags" },
    );
    if (!tags.length)
      return note("No item has tags. Load them with ", element("code", "--items"), ".");
    const pick = ({ name }) =>
      button(".small.tag", text(name), () => {
        tag.value = name;
        tag.form.requestSubmit();
      });
    return [
      options,
      element("p.fields.muted.fine", "The commonest:", tags.slice(0, SUGGESTIONS).map(pick)),
    ];
  });
  const onsubmit = (event) => {
    event.preventDefault();
    if (kind.value === "boost") {
      const earlier = view.place
        .getAll("boost")
        .filter((boost) => factorOf(boost)[0] === tag.value);
      earlier.forEach((boost) => view.place.delete("boost", boost));
    }
    change(kind.value, kind.value === "boost" ? `${tag.value}=${factor.value}` : tag.value, true);
    tag.value = "";
  };
  const fields = element("div.fields", kind, tag, factor, element("button", "Add"));
  return set(element("form.stack", fields, known), { onsubmit });
}

function capField(place, change) {
  const input = set(element("input.short"), {
    type: "number",
    min: 1,
    value: place.get("max_per_tag") ?? "",
  });
  input.onchange = () => {
    place.delete("max_per_tag");
    change("max_per_tag", input.value, input.value !== "");
  };
  return element("label.fields.cap", "At most", input, "items with any one tag");
}

async function recommendations(view) {
  const { place } = view;
  const cart = place.getAll("with");
  const given = { history: cart };
  Object.keys(RULES)
    .filter((name) => place.has(name))
    .forEach((name) => (given[name] = place.getAll(name)));
  if (place.has("max_per_tag")) given.max_per_tag = Number(place.get("max_per_tag"));
  const { entries } = await view.ask("recommend-for", { ...given, n: ROWS });
  const items = await view.described(entries.map(({ id }) => id));
  const rows = entries.map((entry) => [
    [view.itemLink(items.get(entry.id)), tagBadges(items.get(entry.id).tags)],
    scoreOf(entry),
  ]);
  return [
    !cart.length && note("With an empty cart, a visitor gets popular items."),
    table(["Item", "#Score"], rows, "No item passes these filters."),
    folded(
      "The same request with curl",
      element("pre", curl(pathOf(view.namespace, "recommend-for"), given)),
    ),
  ];
}

function curl(path, given) {
  return [
    `curl ${quoted(new URL(path, location.href).href)}`,
    token.get() && '-H "Authorization: Bearer $GPUCF_TOKEN"',
    "-H 'Content-Type: application/json'",
    `-d ${quoted(JSON.stringify(given))}`,
  ]
    .filter(Boolean)
    .join(" \\\n  ");
}
