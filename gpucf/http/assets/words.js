// Numbers and times as a person reads them.

export const count = (number) => number.toLocaleString("en-GB");
export const compact = (number) => number.toLocaleString("en", { notation: "compact" });
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const score = (value) => (Math.abs(value) < 100 ? value.toPrecision(3) : value.toFixed(0));
export const rating = (value) => String(Number(value.toPrecision(7)));
export const percent = (share) => `${(100 * share).toPrecision(share < 0.995 ? 2 : 3)}%`;

export const beforeWrites = (writes) =>
  writes > 0 ? `, before the last ${plural(writes, "write")}` : "";

export function bytes(size) {
  return size < 2 ** 30
    ? `${Math.round(size / 2 ** 20)} MiB`
    : `${(size / 2 ** 30).toFixed(1)} GiB`;
}

export function duration(seconds) {
  for (const [unit, size] of [
    ["d", 86400],
    ["h", 3600],
    ["min", 60],
  ]) {
    if (seconds >= 2 * size) return `${Math.round(seconds / size)} ${unit}`;
  }
  return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
}

/** The browser's clock may be wrong, so `now` is the server's. */
export function ago(time, now) {
  const seconds = Math.round((Date.parse(now) - Date.parse(time)) / 1000);
  return seconds < 1 ? "just now" : `${duration(seconds)} ago`;
}

const DAY = { day: "numeric", month: "short", year: "numeric" };
const CLOCK = { hour: "2-digit", minute: "2-digit" };
const PARTS = {
  year: { year: "numeric" },
  month: { month: "short", year: "numeric" },
  week: DAY,
  day: DAY,
  hour: { ...DAY, ...CLOCK },
  minute: { ...DAY, ...CLOCK },
  second: { ...DAY, ...CLOCK, second: "2-digit" },
};

/** In UTC, as schedules and stored times are. */
export function moment(time, step = "minute") {
  return new Date(time).toLocaleString("en-GB", { ...PARTS[step], timeZone: "UTC" });
}
