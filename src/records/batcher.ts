import { type Deferred, deferred } from '../base/deferred.js';
import type { Runtime } from '../base/runtime.js';

const MAX_IN_FLIGHT = 4;

interface Batch<Item, Result> {
  readonly items: Item[];
  readonly keys: Set<string>;
  readonly results: Deferred<Result[]>;
}

/** Sends the calls made in one turn of the event loop together, in order, with no key twice in a batch. */
export class Batcher<Item, Result> {
  readonly #runtime: Runtime;
  readonly #maxBatch: number;
  readonly #keyOf: (item: Item) => string;
  readonly #send: (items: Item[]) => Promise<Result[]>;
  readonly #waiting: Batch<Item, Result>[] = [];
  #inFlight = 0;
  #scheduled = false;

  constructor(
    runtime: Runtime,
    maxBatch: number,
    keyOf: (item: Item) => string,
    send: (items: Item[]) => Promise<Result[]>,
  ) {
    this.#runtime = runtime;
    this.#maxBatch = maxBatch;
    this.#keyOf = keyOf;
    this.#send = send;
  }

  add(item: Item): Promise<Result> {
    return this.#join([item], (results, from) => results[from] as Result);
  }

  /** The items must fit in one batch, with no key twice. */
  addAll(items: readonly Item[]): Promise<Result[]> {
    return this.#join(items, (results, from) => results.slice(from, from + items.length));
  }

  #join<T>(items: readonly Item[], pick: (results: Result[], from: number) => T): Promise<T> {
    let batch = this.#waiting.at(-1);
    if (!batch || !this.#fits(items, batch)) {
      batch = { items: [], keys: new Set(), results: deferred() };
      this.#waiting.push(batch);
    }
    const from = batch.items.length;
    for (const item of items) {
      batch.items.push(item);
      batch.keys.add(this.#keyOf(item));
    }
    // A full batch leaves at once, so that the store works on it while the next is being filled.
    if (batch.items.length === this.#maxBatch) this.#sendWaiting();
    this.#schedule();
    return batch.results.promise.then((results) => pick(results, from));
  }

  #fits(items: readonly Item[], batch: Batch<Item, Result>): boolean {
    if (batch.items.length + items.length > this.#maxBatch) return false;
    for (const item of items) if (batch.keys.has(this.#keyOf(item))) return false;
    return true;
  }

  #schedule(): void {
    if (this.#scheduled || this.#waiting.length === 0) return;
    this.#scheduled = true;
    this.#runtime.defer(() => {
      this.#scheduled = false;
      this.#sendWaiting();
    });
  }

  #sendWaiting(): void {
    while (this.#waiting.length > 0 && this.#inFlight < MAX_IN_FLIGHT) {
      const { items, results } = this.#waiting.shift() as Batch<Item, Result>;
      this.#inFlight++;
      void this.#send(items)
        .then(results.resolve, results.reject)
        .then(() => {
          this.#inFlight--;
          this.#schedule();
        });
    }
  }
}
