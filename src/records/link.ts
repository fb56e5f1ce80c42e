// One process's use of an open store: batching, announcements, and pauses between retries.
import { internalError, SoloistError } from '../base/errors.js';
import type { Events } from '../base/events.js';
import { type Backoff, backoffMs, type Runtime } from '../base/runtime.js';
import type { Hint, Outcome, Store, StoredRecord, Write } from '../stores/contract.js';
import { unreachable } from '../stores/driver.js';
import { writeInParts } from '../stores/parts.js';
import { isTimerKey } from '../stores/timers/keys.js';
import { Batcher } from './batcher.js';
import type { Kind } from './kind.js';

export function closedError(): SoloistError {
  return new SoloistError('SOLOIST_CLOSED', 'The cluster is closed.', 'Connect again to use it.');
}

export type OnUnreadable = (record: StoredRecord, refusal: SoloistError) => void;

const RETRY: Backoff = { initialMs: 50, maxMs: 1000 };

interface Batchers {
  readonly reads: Batcher<string, StoredRecord | undefined>;
  readonly writes: Batcher<Write, Outcome>;
}

const keyOf = ({ key }: Write) => key;

export class Link {
  readonly store: Store;
  readonly runtime: Runtime;
  readonly events: Events;
  closed = false;
  readonly #batchers: Batchers;
  /** Timers go apart, so that neither their backlog nor a right that they lack holds up other calls. */
  readonly #timerBatchers: Batchers;
  readonly #pauses = new Set<() => void>();
  readonly #toAnnounce = new Set<string>();
  readonly #toHint = new Set<string>();
  readonly #listeners = new Set<(hint: Hint) => unknown>();
  #watching: Promise<void> | undefined;
  #announcing: Promise<void> | undefined;
  #reported: SoloistError | undefined;
  #reportedAt = Number.NEGATIVE_INFINITY;

  constructor(store: Store, runtime: Runtime, events: Events) {
    this.store = store;
    this.runtime = runtime;
    this.events = events;
    const batchers = (): Batchers => ({
      reads: new Batcher(runtime, store.maxBatch, String, (keys) => this.getBatch(keys)),
      writes: new Batcher(runtime, store.maxBatch, keyOf, (writes) => this.writeBatch(writes)),
    });
    this.#batchers = batchers();
    this.#timerBatchers = batchers();
  }

  /** Every store call passes through here. */
  async call<T>(operation: string, send: () => Promise<T>, isGood?: (result: T) => boolean): Promise<T> {
    if (this.closed) throw closedError();
    const startedAt = this.events.has('storeCall') ? this.runtime.monotonic() : undefined;
    let ok = false;
    try {
      const result = await send();
      ok = startedAt === undefined || !isGood || isGood(result);
      return result;
    } catch (error) {
      throw unreachable(this.store.description, error);
    } finally {
      if (startedAt !== undefined) {
        this.events.emit('storeCall', { operation, durationMs: this.runtime.monotonic() - startedAt, ok });
      }
    }
  }

  getBatch(keys: readonly string[]): Promise<(StoredRecord | undefined)[]> {
    return this.call('get', () => this.store.get(keys));
  }

  /** Never rejects. */
  writeBatch(writes: readonly Write[]): Promise<Outcome[]> {
    return this.call('write', () => this.store.write(writes), allKnown).catch((error: SoloistError) =>
      writes.map((): Outcome => ({ status: 'unknown', error })),
    );
  }

  get(key: string): Promise<StoredRecord | undefined> {
    return this.#batchersOf(key).reads.add(key);
  }

  /** As `get` for each of up to `maxBatch` distinct keys of one kind, without the cost of a promise for each. */
  getAll(keys: readonly string[]): Promise<(StoredRecord | undefined)[]> {
    return this.#batchersOf(keys[0]).reads.addAll(keys);
  }

  write(write: Write): Promise<Outcome> {
    return this.#batchersOf(write.key).writes.add(write);
  }

  /** As `write` for each of up to `maxBatch` distinct keys of one kind. */
  writeAll(writes: readonly Write[]): Promise<Outcome[]> {
    return writeInParts(writes, (part) => this.#batchersOf(part[0]?.key).writes.addAll(part));
  }

  list(kind: Kind<unknown>): Promise<StoredRecord[]> {
    return this.call('list', () => this.store.list(kind.name));
  }

  /** The values of one kind, by name. Those that cannot be read go to `onUnreadable` instead. */
  async readAll<T>(kind: Kind<T>, onUnreadable?: OnUnreadable): Promise<Map<string, T>> {
    const values = new Map<string, T>();
    for (const record of await this.list(kind)) {
      const value = kind.read(record);
      if (value === undefined) onUnreadable?.(record, kind.refusal(record));
      else values.set(kind.nameOf(record), value);
    }
    return values;
  }

  async read<T>(kind: Kind<T>, name: string): Promise<T | undefined> {
    return trusted(kind, await this.get(kind.key(name)));
  }

  /**
   * Changes one record, again after each conflict. `change` returns the new value, undefined to delete, or what it
   * was given to leave it alone. An unknown outcome is thrown, since `change` may not be safe to apply twice.
   */
  async update<T>(kind: Kind<T>, name: string, change: (value: T | undefined) => T | undefined): Promise<void> {
    const key = kind.key(name);
    let current = await this.get(key);
    for (;;) {
      const before = trusted(kind, current);
      const after = change(before);
      if (after === before) return;
      const outcome = await this.write({ key, version: current?.version, value: kind.encode(after) });
      if (outcome.status === 'applied') return;
      if (outcome.status === 'unknown') throw outcome.error;
      current = outcome.current;
    }
  }

  /** Tells every node to read a key again, and keeps trying until the store has taken the news. */
  announce(key: string): void {
    this.#toAnnounce.add(key);
    this.#announcing ??= this.#sendAnnouncements();
  }

  /** Resolves once nothing is left to announce. */
  announced(): Promise<void> {
    return this.#announcing ?? Promise.resolve();
  }

  /** Like `announce`, but it may be lost: for keys whose readers also poll them. */
  hint(key: string): void {
    const send = this.store.hint?.bind(this.store);
    if (!send || this.#toHint.has(key) || this.#toHint.add(key).size > 1) return;
    this.runtime.defer(() => {
      const keys = [...this.#toHint];
      this.#toHint.clear();
      this.call('hint', () => send(keys)).catch((error) => this.report(error));
    });
  }

  /** Listens for hints, and resolves to the function that stops it. */
  async listen(listener: (hint: Hint) => unknown): Promise<() => void> {
    this.#listeners.add(listener);
    this.#watching ??= this.store.watch?.((hint) => {
      for (const each of this.#listeners) each(hint);
    });
    await this.#watching;
    return () => void this.#listeners.delete(listener);
  }

  /** Emits a fault of background work. One outage fails many calls, so a repeat within a second is dropped. */
  report(error: unknown): void {
    // `call` has already put the store's faults in those terms, so any other is Soloist's own.
    const fault = error instanceof SoloistError ? error : internalError('working in the background', error);
    const now = this.runtime.monotonic();
    if (this.closed || (fault.message === this.#reported?.message && now - this.#reportedAt < 1000)) return;
    this.#reported = fault;
    this.#reportedAt = now;
    this.events.emit('error', fault);
  }

  /** Waits, but not past `close`. */
  pause(delayMs: number): Promise<void> {
    return new Promise((resolve) => {
      if (this.closed) return resolve();
      const end = () => {
        timer.cancel();
        this.#pauses.delete(end);
        resolve();
      };
      const timer = this.runtime.setTimer(delayMs, end);
      this.#pauses.add(end);
    });
  }

  /** Reports a failed call, and waits before the next try. */
  recover(error: unknown, failures: number, backoff = RETRY): Promise<void> {
    this.report(error);
    return this.pause(backoffMs(this.runtime, backoff, failures));
  }

  /** Calls again after each failure, until the call succeeds or the link closes. */
  async untilDone(call: () => Promise<unknown>): Promise<void> {
    for (let failures = 1; !this.closed; failures++) {
      try {
        await call();
        return;
      } catch (error) {
        await this.recover(error, failures);
      }
    }
  }

  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    for (const end of this.#pauses) end();
    await this.store.close();
  }

  #batchersOf(key = ''): Batchers {
    return isTimerKey(key) ? this.#timerBatchers : this.#batchers;
  }

  async #sendAnnouncements(): Promise<void> {
    await new Promise<void>((resolve) => this.runtime.defer(resolve));
    for (let failures = 0; this.#toAnnounce.size > 0 && !this.closed; ) {
      const keys = [...this.#toAnnounce];
      this.#toAnnounce.clear();
      try {
        await this.call('announce', () => this.store.announce(keys));
        failures = 0;
      } catch (error) {
        for (const key of keys) this.#toAnnounce.add(key);
        await this.recover(error, ++failures);
      }
    }
    this.#announcing = undefined;
  }
}

function allKnown(outcomes: Outcome[]): boolean {
  return outcomes.every(({ status }) => status !== 'unknown');
}

function trusted<T>(kind: Kind<T>, record: StoredRecord | undefined): T | undefined {
  const value = record && kind.read(record);
  if (record && value === undefined) throw kind.refusal(record);
  return value;
}
