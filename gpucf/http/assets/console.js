// Keeps the status current. The URL's fragment says what is shown, so that Back and links work.

import { lookUp } from "./lookup.js";
import { ask, byId, element, token } from "./page.js";
import { showStatus } from "./status.js";

const REFRESH_MS = 2000;

let namespace = null;
let turn = 0; // a reply to an earlier turn is dropped
let timer;

const wanted = () => new URLSearchParams(location.hash.slice(1));

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  try {
    const status = await ask(namespace ?? "default", "status");
    if (mine !== turn) return;
    if (namespace === null && status.namespaces.length) {
      namespace = status.version ? "default" : status.namespaces[0];
      return refresh();
    }
    showNamespaces(status);
    showStatus(status);
    byId("sign-in").hidden = true;
    byId("service").hidden = false;
  } catch (error) {
    if (mine !== turn) return;
    byId("service").hidden = true;
    byId("notices").replaceChildren();
    byId("health").replaceChildren();
    if (error.status === 401) return askForToken();
    const cause = error.status ? error.message : "The server does not answer.";
    byId("notices").append(element("p.notice.bad", cause));
  }
  timer = setTimeout(refresh, REFRESH_MS);
}

function askForToken() {
  byId("sign-in-cause").textContent = token.get()
    ? "That token is wrong."
    : "This server needs a token. A read-only one will do.";
  byId("sign-in").hidden = false;
  byId("token").focus();
}

function showNamespaces(status) {
  const names = [...new Set([status.namespace, ...status.namespaces])].sort();
  const select = byId("namespace");
  // Replacing the options would close the list under the user's pointer.
  if (names.join("\0") !== [...select.options].map((option) => option.value).join("\0")) {
    select.replaceChildren(...names.map((name) => new Option(name, name)));
  }
  select.value = status.namespace;
}

async function navigate() {
  const asked = wanted();
  const side = asked.has("item") ? "item" : "user";
  namespace = asked.get("namespace");
  byId("side").value = side;
  byId("id").value = asked.get(side) ?? "";
  byId("found").replaceChildren();
  await refresh();
  if (asked.get(side) && asked.toString() === wanted().toString()) {
    byId("found").replaceChildren(lookUp(namespace ?? "default", side, asked.get(side)));
  }
}

function go(place) {
  const fragment = `#${new URLSearchParams(place)}`;
  if (fragment === location.hash) navigate();
  else location.hash = fragment;
}

byId("namespace").addEventListener("change", (event) => go({ namespace: event.target.value }));
byId("look-up").addEventListener("submit", (event) => {
  event.preventDefault();
  go({ namespace: byId("namespace").value, [byId("side").value]: byId("id").value });
});
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  token.set(byId("token").value);
  event.target.reset();
  navigate();
});
addEventListener("hashchange", navigate);
navigate();
