import type { Runtime } from '../base/runtime.js';

const MAX_IN_FLIGHT = 4;

interface Waiting<Item, Result> {
  key: string;
  item: Item;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/** Sends the calls made in one turn of the event loop together, in order, with no key twice in a batch. */
export class Batcher<Item, Result> {
  readonly #runtime: Runtime;
  readonly #maxBatch: number;
  readonly #send: (items: Item[]) => Promise<Result[]>;
  readonly #waiting: Waiting<Item, Result>[] = [];
  #inFlight = 0;
  #scheduled = false;

  constructor(runtime: Runtime, maxBatch: number, send: (items: Item[]) => Promise<Result[]>) {
    this.#runtime = runtime;
    this.#maxBatch = maxBatch;
    this.#send = send;
  }

  add(key: string, item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ key, item, resolve, reject });
      // A full batch leaves at once, so that the store works on it while the next is being filled.
      if (this.#waiting.length >= this.#maxBatch && this.#inFlight < MAX_IN_FLIGHT) this.#sendOne();
      this.#schedule();
    });
  }

  #schedule(): void {
    if (this.#scheduled || this.#waiting.length === 0) return;
    this.#scheduled = true;
    this.#runtime.defer(() => {
      this.#scheduled = false;
      while (this.#waiting.length > 0 && this.#inFlight < MAX_IN_FLIGHT) this.#sendOne();
    });
  }

  #sendOne(): void {
    const keys = new Set<string>();
    for (const { key } of this.#waiting) {
      if (keys.size === this.#maxBatch || keys.has(key)) break;
      keys.add(key);
    }
    const batch = this.#waiting.splice(0, keys.size);
    const finish = (settle: (waiting: Waiting<Item, Result>, index: number) => void) => {
      this.#inFlight--;
      batch.forEach(settle);
      this.#schedule();
    };
    this.#inFlight++;
    this.#send(batch.map(({ item }) => item)).then(
      (results) => finish(({ resolve }, index) => resolve(results[index] as Result)),
      (error) => finish(({ reject }) => reject(error)),
    );
  }
}
