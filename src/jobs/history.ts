// History: the newest entries are in the job's record, and older ones in a ring of pages beside it.
import type { HistoryEntry } from '../base/events.js';
import { hash } from '../base/hash.js';
import { iso } from '../base/iso.js';
import { fields, Kind, number } from '../records/kind.js';
import type { Link } from '../records/link.js';
import type { Version } from '../stores/contract.js';
import { type Entry, entries, type Log } from './log.js';
import { JOBS, type JobRecord, runId, SLOTS } from './record.js';
import { isTombstone } from './recovery.js';

const PAGE_ENTRIES = 10;
/** History moves out between ticks, when the store is idle. */
const WRITE_AFTER_MS = 400;
export const LONGEST_LOG = 3 * PAGE_ENTRIES;

interface HistoryPage {
  readonly page: number;
  readonly entries: readonly Entry[];
}

/** By `SLOT/JOB`. */
export const HISTORY = new Kind<HistoryPage>('history', fields({ page: number, entries }));

const slotKey = (job: string, page: number) => HISTORY.key(`${page % SLOTS}/${job}`);

/** Moves the head of one job's log to the ring. The newest entry stays, as a stretch may still join it. */
export class HistoryWriter {
  readonly #link: Link;
  readonly #job: string;
  readonly #owner: { wake(): void };
  /** When the page that is due is to be written, or that it is being written. */
  #writeAt: number | 'now' | undefined;
  /** The page that is safely in the ring. A record that starts again has other entries under the same number. */
  #done: { readonly page: number; readonly head: Log } | undefined;
  #versions: (Version | undefined)[] | undefined;

  /** `owner` is woken after each try. */
  constructor(link: Link, job: string, owner: { wake(): void }) {
    this.#owner = owner;
    this.#link = link;
    this.#job = job;
  }

  isDue(record: JobRecord): boolean {
    return record.log.length > this.#size(record.page) && !this.#isStored(record);
  }

  /** The record without the entries that the ring now has. */
  trim(record: JobRecord): JobRecord {
    if (!this.#isStored(record)) return record;
    return { ...record, log: record.log.slice(this.#size(record.page)), page: record.page + 1 };
  }

  /** Writes a page that is due, after a short wait. Returns when to call again. */
  tend(record: JobRecord, now: number): number {
    if (this.#done?.page !== record.page) this.#done = undefined;
    if (this.#writeAt === 'now' || !this.isDue(record)) return Infinity;
    this.#writeAt ??= now + WRITE_AFTER_MS;
    if (now < this.#writeAt && record.log.length < LONGEST_LOG / 2) return this.#writeAt;
    this.#writeAt = 'now';
    void this.#write(record)
      .catch((error) => this.#link.recover(error, 3))
      .then(() => {
        this.#writeAt = undefined;
        this.#owner.wake();
      });
    return Infinity;
  }

  /** Safe to repeat, from any node: a page's entries never change, and a later page is never overwritten. */
  async #write({ log, page }: JobRecord): Promise<void> {
    const key = slotKey(this.#job, page);
    const head = log.slice(0, this.#size(page));
    const value = `{"page":${page},"entries":${head.json}}`;
    this.#versions ??= new Array(SLOTS);
    for (;;) {
      const outcome = await this.#link.write({ key, version: this.#versions[page % SLOTS], value });
      if (outcome.status === 'unknown') throw outcome.error;
      const current = outcome.status === 'applied' ? undefined : outcome.current;
      const later = current && (HISTORY.read(current)?.page ?? 0) > page;
      this.#versions[page % SLOTS] = outcome.status === 'applied' ? outcome.version : current?.version;
      if (outcome.status === 'applied' || later) break;
    }
    this.#done = { page, head };
  }

  #isStored({ log, page }: JobRecord): boolean {
    return this.#done?.page === page && log.length > this.#done.head.length && log.startsWith(this.#done.head);
  }

  /** First pages differ in length, so that jobs which tick together do not all write a page together. */
  #size(page: number): number {
    return page === 0 ? 1 + (hash(this.#job) % PAGE_ENTRIES) : PAGE_ENTRIES;
  }
}

export function historyKeys(job: string): string[] {
  return Array.from({ length: SLOTS }, (_, slot) => slotKey(job, slot));
}

/** Oldest first, in the order in which they ended. `least` bounds how far back the ring is read. */
export async function readEntries(link: Link, job: string, least = Infinity): Promise<[JobRecord, Entry[]] | []> {
  const record = await link.read(JOBS, job);
  if (!record || isTombstone(record)) return [];
  const wanted = Math.min(record.page, SLOTS - 1, Math.ceil((least - record.log.length) / PAGE_ENTRIES));
  const numbers = Array.from({ length: Math.max(0, wanted) }, (_, index) => record.page - wanted + index);
  const pages = await Promise.all(
    numbers.map(async (page) => {
      const stored = await link.get(slotKey(job, page));
      const found = stored && HISTORY.read(stored);
      return found?.page === page ? found.entries : [];
    }),
  );
  return [record, [...pages.flat(), ...record.log.entries()]];
}

export { iso };

export function describeEntry(job: string, entry: Entry): HistoryEntry {
  const [at, outcome, node, lateMs, durationMs, token, detail = {}] = entry;
  const { reason = 'tick', request, attempt = 1, count = 1, until, error, exitCode, output, cancelled } = detail;
  return {
    job,
    id: runId(job, at, request),
    scheduledAt: iso(at),
    outcome,
    reason,
    count,
    ...(until !== undefined && { until: iso(until) }),
    ...(node !== '' && { attempt, node, startedAt: iso(at + lateMs) }),
    ...(token !== 0 && { token, durationMs }),
    ...(error !== undefined && { error }),
    ...(exitCode !== undefined && { exitCode }),
    ...(output !== undefined && { output }),
    ...(cancelled && { cancelled }),
  };
}
