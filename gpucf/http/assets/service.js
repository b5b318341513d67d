// Queues, recomputes, workers and failures.

import { card, element, heading, scrolling, set, table, text } from "./page.js";
import { ago, bytes, count, duration, moment } from "./words.js";

const shortName = (queue) => queue.replace("gpucf-", "");

export const figure = (name, value, detail) =>
  element(
    "div.card.figure",
    element("h2", name),
    element("strong", value),
    element("p.muted", detail),
  );

export const recomputeFigures = (status) => [lastRecompute(status), nextRecompute(status)];

export function serviceView(view) {
  const warnings = (status) => status.warnings.map((words) => element("p.notice.warn", words));
  const figures = (status) => [
    status.queues.map(queueFigure),
    figure("Lag", count(status.lag), `writes to apply, at version ${count(status.version)}`),
    recomputeFigures(status),
  ];
  const listing = (kind, name, draw) => card(kind, name, scrolling(name, view.live("div", draw)));
  return [
    element("div.unseen", heading("Service")),
    view.live("div.stack.warnings", warnings),
    view.live("div.figures", figures),
    listing(".workers", "Workers", workerTable),
    listing(".server", "Redis", serverTable),
    listing(".failures", "Recent failures", failureTable),
  ];
}

function queueFigure({ name, depth, oldest_wait_s }) {
  const detail = depth ? `the oldest has waited ${duration(oldest_wait_s)}` : "jobs waiting";
  return figure(`${shortName(name)} queue`, count(depth), detail);
}

function lastRecompute({ last_recompute: last, now }) {
  if (!last) return figure("Last recompute", "Never", "lists are computed on request");
  const detail = `took ${duration(last.seconds)}, at version ${count(last.version)}`;
  return figure("Last recompute", ago(last.published_at, now), detail);
}

function nextRecompute(status) {
  const { running_recompute: running, schedule, next_recompute: next } = status;
  const show = (value, detail) => figure("Next recompute", value, detail);
  if (running && !running.is_compaction) {
    const bar = set(element("progress"), { ariaLabel: "Its progress" });
    if (running.shards) bar.value = running.progress;
    const shards = running.shards
      ? `${running.shards_done} of ${running.shards} shards`
      : "starting";
    return show("Running", [bar, shards, status.waiting_recompute && "; another is waiting"]);
  }
  if (status.waiting_recompute) {
    const isServed = status.workers.some((worker) => worker.queues.includes("gpucf-bulk"));
    return show("Waiting", isServed ? "behind other work" : "for a worker");
  }
  if (!schedule) return show("Not scheduled", ["see ", element("code", "recompute --every")]);
  const rule = schedule.cron ? `${schedule.cron} (UTC)` : `every ${duration(schedule.every)}`;
  const seconds = Math.round((Date.parse(next) - Date.parse(status.now)) / 1000);
  return show(seconds > 0 ? `in ${duration(seconds)}` : "Due", rule);
}

function workerTable({ workers, namespace }) {
  const row = (worker) => [
    text(worker.name),
    element(`span.badge.${worker.state === "idle" ? "good" : "warn"}`, worker.state),
    worker.device,
    [worker.backend, worker.fallback && [" ", element("span.badge.warn", "fallback")]],
    worker.queues.map(shortName).join(", "),
    bytes(worker.memory_bytes),
    Object.hasOwn(worker.versions, namespace) ? count(worker.versions[namespace]) : "not loaded",
  ];
  const headings = ["Name", "State", "Device", "Back end", "Queues", "#Memory", "#Version"];
  return table(headings, workers.map(row), "No worker is running. Start one with gpucf worker.");
}

function serverTable({ server, now }) {
  const memory = [server.used_bytes, server.max_bytes].filter(Boolean).map(bytes).join(" of ");
  const row = [server.software, server.persistence, server.eviction_policy, memory, moment(now)];
  const headings = ["Software", "Persistence", "Eviction", "#Memory", "#Clock (UTC)"];
  return table(headings, [row.map((cell) => cell || "unknown")]);
}

function failureTable({ failures }) {
  const row = ({ ended_at, description, error }) => [
    ended_at && moment(ended_at, "second"),
    element("span.prose", description),
    element("span.prose", error),
  ];
  return table(["Ended (UTC)", "Job", "Cause"], failures.map(row), "None.");
}
