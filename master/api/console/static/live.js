// What the page on show needs. Drawing asks for it, and for as long as drawing goes on asking, it is
// fetched again whenever the master announces a change. Each answer is whole, so there is nothing to
// resume after the master has been away.

import { call, isPassing, messageOf, stream } from "./api.js";

const RETRY_DELAY = 2000;
/** @typedef {{close?: () => void, refresh?: () => void, error?: unknown}} Kept */
/**
 * @typedef {object} Freshness
 * @property {boolean} [still] It is unlikely to change any more.
 */
/** @type {Map<string, any>} */
const kept = new Map();
const used = new Set();
let drawAll = () => {};
let pending = false;

/** @type {{text: string, bad: boolean} | undefined} */
export let notice;
let noticeTimer = 0;

export function redraw() {
  if (pending) return;
  pending = true;
  requestAnimationFrame(() => {
    pending = false;
    used.clear();
    drawAll();
    forget((slot) => !used.has(slot));
  });
}

/** @param {() => void} drawing */
export function start(drawing) {
  drawAll = drawing;
  document.addEventListener("visibilitychange", refresh);
  // For the durations on show.
  setInterval(redraw, 2000);
  redraw();
}

/** @param {(slot: string) => boolean} which */
export function forget(which) {
  for (const [slot, thing] of kept) {
    if (!which(slot)) continue;
    thing.close?.();
    kept.delete(slot);
  }
}

export function refresh() {
  for (const thing of kept.values()) thing.refresh?.();
}

/** @returns {unknown[]} Why what has been asked for so far is missing or old. */
export const problems = () => [...used].map((slot) => kept.get(slot)?.error).filter(Boolean);

/**
 * The same object at each drawing, until one does not ask for it.
 * @template T
 * @param {string} slot
 * @param {() => T} make It may be `Kept`.
 * @returns {T}
 */
export function keep(slot, make) {
  used.add(slot);
  if (!kept.has(slot)) kept.set(slot, make());
  return kept.get(slot);
}

class Query {
  key = "";
  /** @type {() => Promise<any>} */
  load = async () => {};
  /** @type {Freshness} */
  freshness = {};
  /** @type {any} */
  value;
  /** @type {unknown} */
  error;
  round = 0;
  timer = 0;
  stale = false;
  // When it may be fetched for a change, on performance.now(). That is never while it is loading.
  restsUntil = Infinity;

  async refresh() {
    this.close();
    if (document.hidden) return;
    const [round, began] = [this.round, performance.now()];
    this.stale = false;
    const outcome = await this.load().then(
      (value) => ({ value, error: undefined }),
      (error) => ({ error }),
    );
    if (round !== this.round) return;
    Object.assign(this, outcome);
    redraw();
    // What costs the master much is asked for less often.
    const now = performance.now();
    this.restsUntil = now + Math.min(Math.max(8 * (now - began), 500), 30_000);
    if (this.error && isPassing(this.error)) this.refreshAfter(RETRY_DELAY);
    else if (this.stale) this.invalidate();
  }

  invalidate() {
    this.stale = true;
    if (this.restsUntil < Infinity) this.refreshAfter(this.restsUntil - performance.now());
  }

  /** @param {number} delay */
  refreshAfter(delay) {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.refresh(), delay);
  }

  close() {
    ++this.round;
    this.restsUntil = Infinity;
    clearTimeout(this.timer);
  }
}

class Watch {
  connection = new AbortController();
  timer = 0;

  /** @param {string} reference */
  constructor(reference) {
    this.reference = reference;
    this.refresh();
  }

  async refresh() {
    this.close();
    if (document.hidden) return;
    this.connection = new AbortController();
    const { signal } = this.connection;
    const invalidate = (still = false) => {
      for (const thing of kept.values()) {
        if (thing instanceof Query && (still || !thing.freshness.still)) thing.invalidate();
      }
    };
    let delay = RETRY_DELAY;
    try {
      for await (const _ of stream("WatchChanges", { reference: this.reference }, signal))
        invalidate();
    } catch (error) {
      if (!isPassing(error)) delay = 60_000;
    }
    if (signal.aborted) return;
    // The queries find out what is wrong, and say it.
    invalidate(true);
    this.timer = setTimeout(() => this.refresh(), delay);
  }

  close() {
    this.connection.abort();
    clearTimeout(this.timer);
  }
}

/** @param {string} reference A job or an experiment, or empty for the whole cluster */
export const watch = (reference) => keep(`watch ${reference}`, () => new Watch(reference));

/**
 * @template T
 * @param {string} slot
 * @param {unknown} key When it changes, the old value stands in for a moment.
 * @param {() => Promise<T>} load
 * @param {Freshness} [freshness]
 * @returns {T | undefined}
 */
export function query(slot, key, load, freshness = {}) {
  const entry = keep(slot, () => new Query());
  const text = JSON.stringify([key, freshness]);
  if (entry.key !== text) Object.assign(entry, { key: text, load, freshness }).refresh();
  return entry.value;
}

/**
 * @template {keyof v1.Calls} M
 * @param {M} method
 * @param {v1.Given<v1.Calls[M][0]>} request
 * @param {Freshness & {slot?: string}} [options]
 */
export function ask(method, request, options = {}) {
  return query(method + (options.slot ?? ""), request, () => call(method, request), options);
}

/**
 * @param {string} text
 * @param {boolean} [bad]
 */
export function notify(text, bad = false) {
  notice = text ? { text, bad } : undefined;
  clearTimeout(noticeTimer);
  if (text && !bad) noticeTimer = setTimeout(() => notify(""), 5000);
  redraw();
}

/**
 * Makes a change, and says how it went.
 * @param {() => Promise<any>} change
 * @param {string} [done]
 */
export async function act(change, done = "") {
  try {
    notify((await change())?.warnings?.join("\n") || done);
  } catch (error) {
    notify(messageOf(error), true);
  }
  refresh();
}

/** The cluster and its viewer, which main.js has before it draws any page. */
export const viewer = () => /** @type {v1.Cluster} */ (ask("GetCluster", {}));
