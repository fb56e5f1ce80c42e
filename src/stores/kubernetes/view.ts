// The cluster's sessions and signals: listed, then kept up by a watch, so that a poll at rest needs no request.
// Nothing is declared dead on its word, and it lists again whenever the watch is in doubt.
import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs, systemRuntime } from '../../base/runtime.js';
import type { Hint } from '../contract.js';
import type { Api, KubeObject, WatchEvent } from './api.js';
import { type Sighting, Sightings } from './expiry.js';
import { CHANGES, type Layout, recordOf, SESSION, SIGNAL } from './layout.js';

const LIST_EVERY_MS = 10_000;
const RENEWAL_SLACK_MS = 300;
const SHORTEST_WATCH_MS = 2000;
const REWATCH = { initialMs: 500, maxMs: 5000 };

export class View {
  readonly sightings = new Sightings();
  readonly #api: Api;
  readonly #selector: string;
  readonly #closing = new AbortController();
  /** By object name. With `#signals`, the state of the cluster at `#revision`. */
  #sessions = new Map<string, Sighting>();
  readonly #signals = new Map<string, string>();
  #revision = 0;
  #listedAtMs = Number.NEGATIVE_INFINITY;
  /** The watch has spoken since it last failed or missed something. */
  #watchHeard = false;
  #listener: ((hint: Hint) => void) | undefined;
  #expiryTimer: NodeJS.Timeout | undefined;

  constructor(api: Api, layout: Layout) {
    this.#api = api;
    this.#selector = layout.selector(SESSION, SIGNAL);
  }

  get changes(): string {
    return this.#signals.get(CHANGES) ?? '0';
  }

  get sessions(): Sighting[] {
    return [...this.#sessions.values()];
  }

  /** Makes the next `update` list, so that it shows a write of this process. */
  invalidate(): void {
    this.#listedAtMs = Number.NEGATIVE_INFINITY;
  }

  async update(): Promise<void> {
    const nowMs = performance.now();
    // Nodes renew every third of their ttl. A renewal that is overdue means a dead node or a silent watch.
    const overdue = this.sessions.some(({ sinceMs, ttlMs }) => nowMs > sinceMs + ttlMs / 3 + RENEWAL_SLACK_MS);
    if (!this.#watchHeard || overdue || nowMs > this.#listedAtMs + LIST_EVERY_MS) await this.list();
    this.#hintAtExpiry();
  }

  async list(): Promise<void> {
    const before = this.#revision;
    this.#listedAtMs = performance.now();
    const { items, revision, dateMs } = await this.#api.list(this.#selector).catch((error) => {
      this.invalidate();
      throw error;
    });
    // Overtaken by the watch or another list. A lower revision is otherwise a restored etcd, and is believed.
    if (this.#revision !== before && this.#revision >= revision) return;
    const [oldSessions, oldSignals] = [this.#sessions, new Map(this.#signals)];
    const sessions = items
      .filter(isSession)
      .map((item) => [item.metadata.name, this.sightings.see(item, dateMs)] as const);
    this.#sessions = new Map(sessions);
    this.#signals.clear();
    const signals = items.filter(isSignal).map(recordOf);
    for (const { key, version } of signals) this.#signals.set(key, `${version}`);
    this.#advance(revision);
    const missed = signals.filter(({ key, version }) => oldSignals.get(key) !== version);
    if (missed.length > 0 || sessions.some(([name, now]) => oldSessions.get(name) !== now)) this.#watchHeard = false;
    if (before !== 0) for (const { value } of missed) this.#listener?.(hintOf(value));
  }

  async watch(listener: (hint: Hint) => void): Promise<void> {
    // The watch starts from this list, so it misses nothing that follows.
    await this.list().catch(() => {});
    this.#listener = listener;
    void this.#follow();
  }

  close(): void {
    this.#listener = undefined;
    this.#closing.abort();
    clearTimeout(this.#expiryTimer);
  }

  async #follow(): Promise<void> {
    const { signal } = this.#closing;
    for (let failures = 0; !signal.aborted; ) {
      const startedAtMs = performance.now();
      try {
        if (failures > 0 || this.#revision === 0) await this.list();
        await this.#api.watch(this.#selector, this.#revision, (event) => this.#hear(event));
        // A watch that ends at once, however politely, must not be asked for in a tight loop.
        if (performance.now() - startedAtMs > SHORTEST_WATCH_MS) {
          failures = 0;
          continue;
        }
      } catch {
        // Polls list meanwhile, and report the fault if it is more than the watch's.
      }
      this.#watchHeard = false;
      await sleep(backoffMs(systemRuntime, REWATCH, ++failures), undefined, { signal }).catch(() => {});
    }
  }

  #hear({ type, object }: WatchEvent): void {
    const { key, value, version, revision } = recordOf(object);
    const before = this.changes;
    const isNews = revision > this.#revision;
    this.#watchHeard = true;
    if (isNews) {
      const gone = type === 'DELETED';
      if (isSignal(object) && gone) this.#signals.delete(key);
      else if (isSignal(object)) this.#signals.set(key, `${version}`);
      else if (isSession(object) && !gone) this.#sessions.set(object.metadata.name, this.sightings.see(object));
      else if (this.#sessions.delete(object.metadata.name)) queueMicrotask(() => this.#listener?.({}));
      this.#advance(revision);
    }
    if (!isSignal(object) || type === 'DELETED') return;
    const hint = hintOf(value);
    this.#listener?.(isNews && key === CHANGES && hint.keys ? { ...hint, before, after: this.changes } : hint);
  }

  #advance(revision: number): void {
    this.#revision = revision;
    this.sightings.keep(this.#sessions);
    this.sightings.lookedAtMs = performance.now();
  }

  /** Has the listener poll as soon as the next session expires, and not up to a poll later. */
  #hintAtExpiry(): void {
    clearTimeout(this.#expiryTimer);
    const waitsMs = this.sessions.map(({ sinceMs, ttlMs }) => sinceMs + ttlMs - performance.now());
    const soonestMs = Math.min(...waitsMs.filter((waitMs) => waitMs > 0));
    if (this.#listener && soonestMs < 500) this.#expiryTimer = setTimeout(() => this.#listener?.({}), soonestMs + 2);
  }
}

const kindOf = ({ metadata }: KubeObject) => metadata.labels?.['soloist/kind'];
const isSignal = (object: KubeObject) => kindOf(object) === SIGNAL;

/** A deleted object lingers while someone's finalizer is on it, but its session is over. */
export const isSession = (object: KubeObject) => kindOf(object) === SESSION && !object.metadata.deletionTimestamp;

function hintOf(value: string): Hint {
  try {
    const keys = JSON.parse(value);
    return Array.isArray(keys) ? { keys } : {};
  } catch {
    return {};
  }
}
