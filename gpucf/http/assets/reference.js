// Starts Swagger UI on openapi.json.

import { token } from "./api.js";

const namespace = new URLSearchParams(location.search).get("namespace");
const spec = await (await fetch("openapi.json")).json();
spec.servers = [{ url: new URL(".", location.href).href.replace(/\/$/, "") }]; // with a proxy's prefix
if (namespace) {
  spec.components.parameters.namespace.example = namespace;
  document.getElementById("console").hash = new URLSearchParams({ namespace });
}

/** Swagger UI turns Markdown into HTML, which the page's policy forbids. This knows only `code`. */
const plainMarkdown = ({ React: { createElement: h } }) => {
  const spans = (words) =>
    words.split("`").map((part, at) => (at % 2 ? h("code", null, part) : part));
  const paragraphs = (source) => source.split("\n\n").map((words) => h("p", null, ...spans(words)));
  const Markdown = ({ source }) =>
    source ? h("div", { className: "renderedMarkdown" }, ...paragraphs(String(source))) : null;
  return { wrapComponents: { Markdown: () => Markdown } };
};

/** Logout signs the console out too, or a reload would bring its token back. */
const signingOut = () => {
  const logout = (original) => (names) => {
    token.forget();
    return original(names);
  };
  return { statePlugins: { auth: { wrapActions: { logout } } } };
};

const ui = SwaggerUIBundle({
  spec,
  dom_id: "#reference",
  plugins: [plainMarkdown, signingOut],
  docExpansion: "none",
  deepLinking: true,
  tryItOutEnabled: true,
  displayRequestDuration: true,
  defaultModelsExpandDepth: 0,
  validatorUrl: null,
});
if (token.fitsHeader(token.get())) ui.preauthorizeApiKey("HTTPBearer", token.get());

/** The second click of a double click would send a write twice, and some routes cannot be undone. */
function guardExecute(event) {
  const route = event.target.closest(".execute")?.closest(".opblock").querySelector("[data-path]");
  if (!route) return;
  const erases = /\/(drop-namespace|replace-all|restore)$/.test(route.dataset.path);
  const question = "This removes the ratings that the namespace holds. Go on?";
  if (event.detail > 1 || (erases && !confirm(question))) event.stopPropagation();
}
addEventListener("click", guardExecute, { capture: true });

const dark = matchMedia("(prefers-color-scheme: dark)");
dark.onchange = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.onchange();
