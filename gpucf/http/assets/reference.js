// Renders openapi.json, with a form to try each route.

import { byId, element, note, send, table, token } from "./page.js";

const spec = await (await fetch("openapi.json")).json();

const resolved = (schema) =>
  schema.$ref ? spec.components.schemas[schema.$ref.split("/").pop()] : schema;

/** A schema as a short type, such as `{ id: string, tags?: [string] }`. */
function typeOf(reference, indent = "") {
  const schema = resolved(reference);
  const inner = (part) => typeOf(part, indent);
  if (schema.anyOf) return schema.anyOf.map(inner).join(" | ");
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  if (schema.prefixItems) return `[${schema.prefixItems.map(inner).join(", ")}]`;
  if (schema.items) return `[${inner(schema.items)}, …]`;
  if (!schema.properties) return [schema.type ?? "any"].flat().join(" | ");
  const lines = Object.entries(schema.properties).map(([name, part]) => {
    const mark = schema.required?.includes(name) ? "" : "?";
    const comment = part.description ? `  // ${part.description}` : "";
    return `${indent}  ${name}${mark}: ${typeOf(part, `${indent}  `)}${comment}\n`;
  });
  return `{\n${lines.join("")}${indent}}`;
}

function example(reference) {
  const schema = resolved(reference.anyOf?.[0] ?? reference);
  if (schema.prefixItems) return schema.prefixItems.map(example);
  if (schema.items) return [example(schema.items)];
  if (schema.type !== "object") return "";
  const required = schema.required ?? [];
  return Object.fromEntries(required.map((name) => [name, example(schema.properties[name])]));
}

function inputFor({ name, schema, required }) {
  const value = schema.examples?.[0] ?? "";
  const placeholder = String(schema.default ?? "");
  return Object.assign(element("input"), { name, required, value, placeholder, ariaLabel: name });
}

async function attempt(method, path, parameters, inputs, body) {
  const query = new URLSearchParams();
  const headers = {};
  parameters.forEach(({ name, in: place }, at) => {
    const { value } = inputs[at];
    if (place === "path") path = path.replace(`{${name}}`, encodeURIComponent(value));
    else if (value && place === "query") query.append(name, value);
    else if (value) headers[name] = value;
  });
  const response = await send(method, `.${path}${query.size ? `?${query}` : ""}`, body, headers);
  const isJson = response.headers.get("Content-Type") === "application/json";
  const text = await response.text();
  return `${response.status}\n${isJson && text ? JSON.stringify(JSON.parse(text), null, 2) : text}`;
}

function route(path, method, { summary, parameters = [], requestBody, responses }) {
  const schemaOf = (part) => part?.content?.["application/json"]?.schema;
  const [status, success] = Object.entries(responses)[0];
  const inputs = parameters.map(inputFor);
  const rows = parameters.map(({ name, schema, description }, at) => [
    element("code", name),
    typeOf(schema),
    description,
    inputs[at],
  ]);
  const takes = schemaOf(requestBody);
  const body = takes && element("textarea", JSON.stringify(example(takes)));
  const outcome = element("pre.outcome");
  const form = element(
    "form.stack",
    table(["Parameter", "Type", "Meaning", "Value"], rows, "No parameters."),
    takes && [element("h3", "Body"), note(resolved(takes).description)],
    takes && [element("pre", typeOf(takes)), body],
    element("h3", `Reply: ${status}`),
    schemaOf(success) && element("pre", typeOf(schemaOf(success))),
    element("p", element("button.primary", "Send")),
    outcome,
  );
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    outcome.textContent = await attempt(method, path, parameters, inputs, body?.value).catch(String);
  });
  const badge = element(`span.badge.${method === "GET" ? "good" : "warn"}`, method);
  const title = element("summary", badge, element("code", path), element("span.muted", summary));
  return element("details", title, form);
}

const groups = new Map();
for (const [path, methods] of Object.entries(spec.paths)) {
  for (const [method, operation] of Object.entries(methods)) {
    const [name] = operation.tags;
    if (!groups.has(name)) groups.set(name, element("section.card", element("h2", name)));
    groups.get(name).append(route(path, method.toUpperCase(), operation));
  }
}
byId("groups").append(...groups.values());
byId("token").value = token.get();
byId("token").addEventListener("input", (event) => token.set(event.target.value));
