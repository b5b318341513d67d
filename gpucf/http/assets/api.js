// Calling the API. Its paths are relative, so that they hold under a proxy's prefix.

const TOKEN_KEY = "gpucf-token";
// A browser opens six connections to a server. Two stay free for watching its health.
const MOST_AT_ONCE = 4;

// The token lasts as long as the tab, and travels only in a header.
export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY) ?? "",
  set: (words) => sessionStorage.setItem(TOKEN_KEY, words.trim()),
  forget: () => sessionStorage.removeItem(TOKEN_KEY),
  fitsHeader: (words) => /^[!-~]+$/.test(words),
};

export const pathOf = (namespace, route) => `v1/${encodeURIComponent(namespace)}/${route}`;

/** By POST if it has arguments. An error's `status` is the reply's, or 0 if there was none. */
export async function call(path, given, signal) {
  const headers = given ? { "Content-Type": "application/json" } : {};
  // With a token that fetch would refuse to send, the server gets to say that it needs one.
  if (token.fitsHeader(token.get())) headers.Authorization = `Bearer ${token.get()}`;
  const request = { method: given ? "POST" : "GET", headers, body: JSON.stringify(given), signal };
  const response = await fetch(path, request).catch(() => null);
  const reply = await response?.json().catch(() => undefined);
  if (response?.ok && reply !== undefined) return reply;
  const status = response && !response.ok ? response.status : 0;
  const message = reply?.message ?? `The server does not answer${status ? ` (${status})` : ""}.`;
  throw Object.assign(new Error(message), { status });
}

const waiting = [];
let running = 0;

export async function callInTurn(...given) {
  if (running < MOST_AT_ONCE) running++;
  else await new Promise((resolve) => waiting.push(resolve));
  try {
    return await call(...given);
  } finally {
    if (waiting.length) waiting.shift()();
    else running--;
  }
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
