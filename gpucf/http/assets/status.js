// Health, queues, recomputes, workers and failures.

import { byId, element, table } from "./page.js";

const count = (number) => number.toLocaleString("en-GB");

function duration(seconds) {
  for (const [unit, size] of [["d", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= 2 * size) return `${Math.round(seconds / size)} ${unit}`;
  }
  return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
}

function relative(time) {
  const seconds = Math.round((Date.parse(time) - Date.now()) / 1000);
  return seconds > 0 ? `in ${duration(seconds)}` : `${duration(-seconds)} ago`;
}

function bytes(size) {
  return size < 2 ** 30 ? `${Math.round(size / 2 ** 20)} MiB` : `${(size / 2 ** 30).toFixed(1)} GiB`;
}

const figure = (name, value, detail) =>
  element("div.card", element("h2", name), element("strong", value), element("p.muted", detail));

function queueFigure({ name, depth, oldest_wait_s }) {
  const detail = depth ? `the oldest has waited ${duration(oldest_wait_s)}` : "jobs waiting";
  return figure(`${name.replace("gpucf-", "")} queue`, count(depth), detail);
}

function lastRecompute({ last_recompute: last }) {
  if (!last) return figure("Last recompute", "Never", "lists are computed on request");
  const size = `${count(last.users)} users, ${count(last.items)} items`;
  return figure("Last recompute", relative(last.published_at), `${size} in ${duration(last.seconds)}`);
}

function nextRecompute({ running_recompute: running, schedule, next_recompute: next }) {
  if (running) {
    const bar = element("progress");
    if (!running.shards) return figure("Next recompute", "Starting", bar);
    bar.value = running.progress;
    return figure("Next recompute", `${running.shards_done} of ${running.shards} shards`, bar);
  }
  if (!schedule) return figure("Next recompute", "None", "no schedule is set");
  const rule = schedule.cron ? `${schedule.cron} (UTC)` : `every ${duration(schedule.every)}`;
  return figure("Next recompute", Date.parse(next) > Date.now() ? relative(next) : "Due", rule);
}

function workerRow(worker, namespace) {
  return [
    worker.name,
    element(`span.badge.${worker.state === "idle" ? "good" : "warn"}`, worker.state),
    worker.device,
    worker.backend,
    worker.queues.map((name) => name.replace("gpucf-", "")).join(", "),
    bytes(worker.memory_bytes),
    Object.hasOwn(worker.versions, namespace) ? count(worker.versions[namespace]) : "not loaded",
  ];
}

/** Leaves the page alone if nothing changed, so that selected text stays selected. */
function show(id, ...children) {
  const place = byId(id);
  const next = place.cloneNode();
  next.append(...children);
  if (!next.isEqualNode(place)) place.replaceChildren(...next.childNodes);
}

export function showStatus(status) {
  const [mood, verdict] = status.healthy ? ["good", "Healthy"] : ["bad", "Unhealthy"];
  show("health", element(`span.badge.${mood}`, verdict));
  show(
    "notices",
    ...status.problems.map((text) => element("p.notice.bad", text)),
    ...status.warnings.map((text) => element("p.notice.warn", text)),
  );
  show(
    "figures",
    ...status.queues.map(queueFigure),
    figure("Lag", count(status.lag), `writes to apply, at version ${count(status.version)}`),
    lastRecompute(status),
    nextRecompute(status),
  );
  const workers = status.workers.map((worker) => workerRow(worker, status.namespace));
  const headings = ["Name", "State", "Device", "Back end", "Queues", "#Memory", "#Version"];
  show("workers", table(headings, workers, "No worker is running. Start one with gpucf worker."));
  const failures = status.failures.map(({ ended_at, description, error }) => [
    ended_at && new Date(ended_at).toLocaleString("en-GB"),
    description,
    error,
  ]);
  show("failures", table(["Ended", "Job", "Cause"], failures, "None."));
}
