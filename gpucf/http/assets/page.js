// What both pages share. Strings only ever become text nodes, so no id or title is read as HTML.

export const byId = (id) => document.getElementById(id);

/** `element("td.number", "4.5")`. Children that are null, false or undefined are left out. */
export function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children.flat().filter((child) => child != null && child !== false));
  return made;
}

export const note = (text) => element("p.muted", text);

/** A heading that starts with # marks a column of numbers. */
export function table(headings, rows, ifEmpty) {
  if (!rows.length) return note(ifEmpty);
  const style = (at) => (headings[at].startsWith("#") ? ".number" : "");
  const head = headings.map((text, at) => element(`th${style(at)}`, text.replace(/^#/, "")));
  const line = (cells) => element("tr", cells.map((cell, at) => element(`td${style(at)}`, cell)));
  return element("table", element("thead", element("tr", head)), element("tbody", rows.map(line)));
}

// The token lasts as long as the tab, and travels only in a header.
export const token = {
  get: () => sessionStorage.getItem("gpucf-token") ?? "",
  set: (text) => sessionStorage.setItem("gpucf-token", text.trim()),
};

export function send(method, path, body, extraHeaders = {}) {
  const headers = { ...extraHeaders };
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  if (body) headers["Content-Type"] = "application/json";
  return fetch(path, { method, headers, body });
}

/** Call a route of the namespace: by POST if it has arguments. Throws the server's message. */
export async function ask(namespace, route, given) {
  const path = `v1/${encodeURIComponent(namespace)}/${route}`;
  const response = await send(given ? "POST" : "GET", path, given && JSON.stringify(given));
  const reply = await response.json();
  if (!response.ok) throw Object.assign(new Error(reply.message), { status: response.status });
  return reply;
}
