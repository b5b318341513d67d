// The frame around the views. The URL's fragment says what is shown, so that Back and links work.

import { token } from "./api.js";
import { cartView } from "./cart.js";
import { exploreView } from "./explore.js";
import { watch } from "./health.js";
import { itemView } from "./item.js";
import { overviewView } from "./overview.js";
import { byId, element, fill, set, update } from "./page.js";
import { serviceView } from "./service.js";
import { userView } from "./user.js";
import { View } from "./view.js";
import { isEmpty, welcomeView } from "./welcome.js";
import { plural } from "./words.js";

const TABS = {
  overview: ["Overview", overviewView],
  explore: ["Explore", exploreView],
  cart: ["Try a cart", cartView],
  service: ["Service", serviceView],
};

let watching = null; // ends the watch on the status
let view = null;

const wanted = () => new URLSearchParams(location.hash.slice(1));

function navigate() {
  const namespace = wanted().get("namespace");
  if (view && view.namespace === namespace) return open(view.status);
  close();
  watchNamespace(namespace || "default");
}

function watchNamespace(namespace) {
  watching?.abort();
  watching = new AbortController();
  watch(namespace, watching.signal, onStatus, onTrouble);
}

function onStatus(status) {
  const other = status.namespaces.find((name) => name !== status.namespace);
  if (!wanted().get("namespace") && status.namespace === "default" && !status.version && other) {
    return watchNamespace(other);
  }
  if (view?.namespace === status.namespace && isEmpty(view.status) === isEmpty(status)) {
    view.tell(status);
  } else {
    open(status);
  }
  const warnings = status.warnings.length ? `, ${plural(status.warnings.length, "warning")}` : "";
  const verdict = view.link(
    { view: "service" },
    status.healthy ? `Healthy${warnings}` : "Unhealthy",
  );
  verdict.className = `badge ${!status.healthy ? "bad" : warnings ? "warn" : "good"}`;
  showHealth(verdict, status.problems);
  showNamespaces(status);
}

function onTrouble(error) {
  if (error.status === 401) return askForToken();
  const stale = view ? " What is shown may be out of date." : "";
  const problem = error.message.replace(/\.?$/, ".") + stale;
  showHealth(element("span.badge.bad", error.status ? "Unavailable" : "No answer"), [problem]);
  byId("view").classList.add("stale");
  if (!view && error.status === 422) {
    update(byId("view"), set(element("a", "Open another namespace"), { href: "#" }));
  }
}

function showHealth(badge, problems) {
  update(byId("health"), badge);
  update(
    byId("notices"),
    problems.map((words) => element("p.notice.bad", words)),
  );
  byId("view").classList.remove("stale");
  byId("sign-out").hidden = !token.get();
}

function showNamespaces(status) {
  const names = [...new Set([status.namespace, ...status.namespaces])].sort();
  const select = byId("namespace");
  // Replacing the options would close the list under the user's pointer.
  if (names.join("\0") !== [...select.options].map((option) => option.value).join("\0")) {
    fill(
      select,
      names.map((name) => new Option(name, name)),
    );
  }
  select.value = status.namespace;
}

function open(status) {
  const place = wanted();
  const ofId = place.get("user") ? userView : place.get("item") ? itemView : null;
  const named = Object.hasOwn(TABS, place.get("view")) ? place.get("view") : "overview";
  const tab = ofId ? "explore" : named;
  view?.close();
  view = new View(status, place);
  view.setTitle(TABS[tab][0]);
  const draw = isEmpty(status) && tab !== "service" ? welcomeView : (ofId ?? TABS[tab][1]);
  fill(byId("view"), draw(view));
  showTabs(tab);
  byId("words").value = place.get("q") ?? "";
  byId("sign-in").hidden = true;
  byId("namespace").hidden = byId("search").hidden = false;
  scrollTo(0, 0);
  // Arrow keys step through the namespaces, and each step opens a view.
  if (document.activeElement !== byId("namespace")) byId("view").querySelector("h1").focus();
}

function showTabs(current) {
  const tabs = Object.entries(TABS).map(([tab, [name]]) =>
    set(view.link({ view: tab }, name), { ariaCurrent: tab === current ? "page" : null }),
  );
  const href = `docs?${new URLSearchParams({ namespace: view.namespace })}`;
  fill(byId("tabs"), tabs, set(element("a", "API"), { href }));
}

function close() {
  view?.close();
  view = null;
  ["view", "health", "notices"].forEach((id) => fill(byId(id)));
}

function askForToken() {
  watching.abort();
  close();
  fill(byId("tabs"));
  showHealth(null, []);
  document.title = "Sign in · gpucf";
  byId("sign-in-cause").textContent = whyNotSignedIn(token.get());
  byId("namespace").hidden = byId("search").hidden = true;
  byId("sign-in").hidden = false;
  byId("token").focus();
}

function whyNotSignedIn(given) {
  if (!given) return "This server needs a token. A read-only one will do.";
  if (token.fitsHeader(given)) return "That token is wrong.";
  return "That token has a space, a curly quote or another character that no token has.";
}

function go(fragment) {
  if (fragment === location.hash) navigate();
  else location.hash = fragment;
}

byId("namespace").addEventListener("change", (event) => {
  const place = { namespace: event.target.value, view: wanted().get("view") ?? "overview" };
  go(`#${new URLSearchParams(place)}`);
});
byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  if (view) go(view.href({ view: "explore", q: byId("words").value }));
});
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  token.set(byId("token").value);
  event.target.reset();
  navigate();
});
byId("sign-out").addEventListener("click", () => {
  token.forget();
  close();
  navigate();
});
history.scrollRestoration = "manual";
addEventListener("hashchange", navigate);
navigate();
