// What every view is given: its place, the latest status, and panels that load by themselves.

import { callInTurn, pathOf, pause } from "./api.js";
import { button, element, fill, note, set, table, text, update } from "./page.js";
import { score } from "./words.js";

const RETRY_MS = 2000;
const PASSING_FAULTS = [0, 502, 503, 504]; // no server, no Redis or no worker

export const ROWS = 10;

/** A blank title would leave nothing to read or to click. */
export const nameOf = ({ id, title }) => (title?.trim() ? title : id);

export class View {
  #ending = new AbortController();
  #followers = [];

  constructor(status, place) {
    this.status = status;
    this.namespace = status.namespace;
    this.place = place;
  }

  close = () => this.#ending.abort();

  /** `place` is an object, or a list of [name, value] pairs. */
  href(place = {}) {
    const pairs = [["namespace", this.namespace], ...new URLSearchParams(place)];
    return `#${new URLSearchParams(pairs)}`;
  }

  link = (place, ...words) => set(element("a", words), { href: this.href(place) });
  userLink = (id) => this.link({ user: id }, "User ", text(id));
  ask = (route, given) => callInTurn(pathOf(this.namespace, route), given, this.#ending.signal);

  itemLink(item) {
    const link = set(this.link({ item: item.id }, text(nameOf(item))), { title: `item ${item.id}` });
    return [link, item.hidden && [" ", element("span.badge.warn", "hidden")]];
  }

  /** The items with those ids, each with its title and tags and whether it is hidden. */
  async described(ids) {
    const items = ids.length ? await this.ask("items", { ids }) : [];
    return new Map(items.map((item) => [item.id, item]));
  }

  setTitle(name) {
    if (!this.#ending.signal.aborted) document.title = `${name} · ${this.namespace} · gpucf`;
  }

  tell(status) {
    this.status = status;
    this.#followers.forEach((follow) => follow(status));
  }

  /** Calls `follow` with the status now, and again whenever the part that `pick` takes changes. */
  follow(follow, pick = (status) => status) {
    let seen;
    const follower = (status) => {
      if (seen !== (seen = JSON.stringify(pick(status)))) follow(status);
    };
    this.#followers.push(follower);
    follower(this.status);
  }

  /** An element that always shows what `draw` makes of the latest status. */
  live(kind, draw, pick) {
    const place = element(kind);
    this.follow((status) => update(place, draw(status)), pick);
    return place;
  }

  /**
   * An element that shows what `build` resolves to. It tries again while the service is away.
   * Its `load(...given)` builds it anew. That and `loaded` resolve to true once the outcome is
   * shown, and to false if a later load or another view came first.
   */
  panel(build) {
    const place = element("div.panel", note("Loading…"));
    let latest = 0;
    place.load = async (...given) => {
      const turn = ++latest;
      const isWanted = () => turn === latest && !this.#ending.signal.aborted;
      place.ariaBusy = "true";
      while (isWanted()) {
        const outcome = await build(...given).catch((error) => error);
        if (!isWanted()) break;
        const passes = PASSING_FAULTS.includes(outcome?.status);
        const again = () => place.load(...given);
        fill(place, outcome instanceof Error ? failure(outcome, passes, again) : outcome);
        place.ariaBusy = "false";
        if (!passes) return true;
        await pause(RETRY_MS);
      }
      return false;
    };
    place.loaded = place.load();
    return place;
  }

  /** A ranked list of users or of items. */
  list(route, given, side, column, format = score) {
    return this.panel(async () => {
      const titles = side === "Item" ? { titles: true } : {};
      const { entries } = await this.ask(route, { n: ROWS, ...titles, ...given });
      const name = (entry) => (side === "User" ? this.userLink(entry.id) : this.itemLink(entry));
      const rows = entries.map((entry) => [name(entry), scoreOf(entry, format)]);
      return table([side, `#${column}`], rows, "None.");
    });
  }
}

/** For `catch`, where an id that is unknown, or that nothing could have, is an answer too. */
export function ifUnknown(error) {
  if (![404, 422].includes(error.status)) throw error;
}

export function scoreOf(entry, format = score) {
  return entry.popular ? element("span.badge", "popular") : format(entry.score);
}

export const tagBadges = (tags) =>
  element(
    "span.tags",
    tags.map((tag) => element("bdi.badge", tag)),
  );

function failure(error, passes, again) {
  const message = error.message.replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, ".");
  if (error.status === 404) return note(message);
  const next = passes ? "This will fill in by itself." : button(".small", "Try again", again);
  return element("p.notice.warn", message, " ", next);
}
