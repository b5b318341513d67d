// Building the page. Strings only ever become text nodes, so no id or title is read as HTML.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(3).filter((child) => child != null && child !== false);

/** `element("td.number", "4.5")`. Children that are null, false or undefined are left out. */
export function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = document.createElement(tag);
  if (classes.length) made.classList.add(...classes);
  made.append(...present(children));
  return made;
}

export const set = Object.assign;
export const note = (...text) => element("p.muted", text);
export const fill = (place, ...children) => place.replaceChildren(...present(children));

/** Users' text, which may run right to left, kept from reordering the words around it. */
export const text = (words) => element("bdi", words);

/** `fill`, unless nothing would change, so that selected text and the focus stay. */
export function update(place, ...children) {
  const next = place.cloneNode();
  fill(next, children);
  if (!next.isEqualNode(place)) place.replaceChildren(...next.childNodes);
}

export function button(kind, label, onclick, more = {}) {
  return set(element(`button${kind}`, label), { type: "button", onclick, ...more });
}

export function card(kind, heading, ...children) {
  return element(`section.card${kind}`, element("h2", heading), children);
}

/** What a view is called. It takes the focus when the view opens. */
export const heading = (...words) => set(element("h1", words), { tabIndex: -1 });

/** A heading that starts with # marks a column of numbers. */
export function table(headings, rows, ifEmpty) {
  if (!rows.length) return note(ifEmpty);
  const style = (at) => (headings[at].startsWith?.("#") ? ".number" : "");
  const head = headings.map((name, at) =>
    set(element(`th${style(at)}`, style(at) ? name.slice(1) : name), { scope: "col" }),
  );
  const line = (cells) =>
    element(
      "tr",
      cells.map((cell, at) => element(`td${style(at)}`, cell)),
    );
  return element("table", element("thead", element("tr", head)), element("tbody", rows.map(line)));
}

/** For a table that may be too wide or too long. The keyboard can scroll it. */
export function scrolling(label, content) {
  return set(element("div.scrolls", content), { tabIndex: 0, role: "group", ariaLabel: label });
}

export function folded(label, content) {
  return element("details", element("summary", label), content);
}

/** One word of a shell command, whatever it holds. */
export function quoted(word) {
  return /^[\w./:=@-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}
