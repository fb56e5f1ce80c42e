// What the dashboard reads from the store, shared between all its viewers. Nothing is read while no one looks.
import type { Admin, HistoryEntry, JobStatus, Status } from '../index.js';

const FRESH_MS = 1000;
/** A slow status is kept this many times as long as it took, so that viewers cannot keep the store busy. */
const REST_FACTOR = 4;
const MOST_HISTORIES = 250;

export class Readings {
  readonly #admin: Admin;
  #status: { value: Promise<Status>; staleAt: number } | undefined;
  readonly #histories = new Map<string, { stamp: string; value: Promise<HistoryEntry[] | null> }>();

  constructor(admin: Admin) {
    this.#admin = admin;
  }

  status(): Promise<Status> {
    const startedAt = performance.now();
    if (this.#status && startedAt < this.#status.staleAt) return this.#status.value;
    const reading = { value: this.#admin.status(), staleAt: Infinity };
    const keep = (factor: number) => () => {
      const now = performance.now();
      reading.staleAt = now + Math.max(FRESH_MS, factor * (now - startedAt));
    };
    reading.value.then(keep(REST_FACTOR), keep(0));
    this.#status = reading;
    return reading.value;
  }

  /** After a change, so that whoever made it sees it. */
  forgetStatus(): void {
    this.#status = undefined;
  }

  /** Read again only once the job's newest entry has changed. Null if it cannot be read, which spoils one row only. */
  history({ name, last }: JobStatus, limit: number): Promise<HistoryEntry[] | null> {
    if (!last) return Promise.resolve([]);
    const key = `${limit}/${name}`;
    const stamp = JSON.stringify(last);
    let kept = this.#histories.get(key);
    if (kept?.stamp !== stamp) {
      const value = this.#admin.history(name, { limit }).catch(() => {
        this.#histories.delete(key);
        return null;
      });
      kept = { stamp, value };
    }
    // A Map keeps its order, so the first key is the one least recently used.
    this.#histories.delete(key);
    this.#histories.set(key, kept);
    if (this.#histories.size > MOST_HISTORIES) this.#histories.delete(this.#histories.keys().next().value as string);
    return kept.value;
  }
}
