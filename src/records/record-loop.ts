// The one loop under roles, locks and jobs. Each turn takes the records that were woken, has each decide, sends their
// reads and writes as batches, and hands each its outcome.
import type { SoloistError } from '../base/errors.js';
import { LATE_CREATE_MS, type Outcome, type Write } from '../stores/contract.js';
import type { Link } from './link.js';
import type { Loop, TrackedRecord } from './tracked-record.js';

/** Between turns the first runs start, renewals go out, and the application has the event loop. */
const STEPS_A_TURN = 250;
const MOST_IN_FLIGHT = 6;

type Tracked = TrackedRecord<unknown>;

export class RecordLoop implements Loop {
  readonly link: Link;
  /** By kind and then by name, as making a key costs more than finding a record. */
  readonly #kinds = new Map<string, Map<string, Tracked>>();
  readonly #queue: Tracked[] = [];
  /** Records to read again at each renewal, and until when. */
  readonly #suspects = new Map<Tracked, number>();
  #inFlight = 0;
  #scheduled = false;

  constructor(link: Link) {
    this.link = link;
  }

  /** One class serves each kind, and `R` is that class. */
  ofKind<R extends Tracked>({ name }: { readonly name: string }): Map<string, R> {
    if (!this.#kinds.has(name)) this.#kinds.set(name, new Map());
    return this.#kinds.get(name) as Map<string, R>;
  }

  all(): Tracked[] {
    return [...this.#kinds.values()].flatMap((records) => [...records.values()]);
  }

  find(key: string): Tracked | undefined {
    const slash = key.indexOf('/');
    return this.#kinds.get(key.slice(0, slash))?.get(key.slice(slash + 1));
  }

  enqueue(record: Tracked): void {
    this.#queue.push(record);
    this.#schedule();
  }

  suspect(record: Tracked): void {
    this.#suspects.set(record, this.link.runtime.monotonic() + LATE_CREATE_MS);
  }

  isSuspect(record: Tracked): boolean {
    return this.#suspects.size > 0 && this.#suspects.has(record);
  }

  rereadSuspects(): void {
    for (const [record, until] of this.#suspects) {
      if (this.link.runtime.monotonic() > until) this.#suspects.delete(record);
      if (!record.inUse) record.refresh();
    }
  }

  rereadAll(): Promise<unknown> {
    for (const record of this.all()) record.refresh();
    return this.settled();
  }

  settled(): Promise<unknown> {
    return Promise.all(this.all().map((record) => record.settled()));
  }

  #schedule(): void {
    if (this.#scheduled || this.#queue.length === 0 || this.#inFlight >= MOST_IN_FLIGHT) return;
    this.#scheduled = true;
    this.link.runtime.defer(this.#turn);
  }

  readonly #turn = (): void => {
    const readers: Tracked[] = [];
    const writers: Tracked[] = [];
    const writes: Write[] = [];
    for (const record of this.#queue.splice(0, Math.min(STEPS_A_TURN, this.link.store.maxBatch))) {
      const call = record.step();
      if (call === 'read') readers.push(record);
      else if (call) {
        writers.push(record);
        writes.push(call);
      }
    }
    if (writers.length > 0) void this.#write(writers, writes);
    if (readers.length > 0) void this.#read(readers);
    this.#scheduled = false;
    this.#schedule();
  };

  async #read(records: Tracked[]): Promise<void> {
    this.#inFlight++;
    try {
      const found = await this.link.getBatch(records.map(({ key }) => key));
      for (const [index, record] of records.entries()) record.read(found[index]);
    } catch (error) {
      this.#retry(records, error as SoloistError);
    }
    this.#inFlight--;
    this.#schedule();
  }

  async #write(records: Tracked[], writes: Write[]): Promise<void> {
    this.#inFlight++;
    const outcomes = await this.link.writeBatch(writes);
    const unanswered: Tracked[] = [];
    let error: SoloistError | undefined;
    for (let index = 0; index < records.length; index++) {
      const [record, outcome] = [records[index] as Tracked, outcomes[index] as Outcome];
      if (outcome.status === 'unknown') {
        unanswered.push(record);
        error ??= outcome.error;
      } else record.written(outcome);
    }
    if (error) this.#retry(unanswered, error);
    this.#inFlight--;
    this.#schedule();
  }

  #retry(records: Tracked[], error: SoloistError): void {
    for (const record of records) record.unanswered(error);
    void this.link.recover(error, Math.max(...records.map(({ failures }) => failures))).then(() => {
      for (const record of records) record.resume();
    });
  }
}
