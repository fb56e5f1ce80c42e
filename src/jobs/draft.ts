// Edits to a job's record. The stored value is never touched, since a write may be refused.
import type { Outcome } from '../base/events.js';
import { NONE, without } from '../base/lists.js';
import { timetableOf } from '../schedule/timetable.js';
import type { Detail, Entry } from './log.js';
import { CANCELLED, nextUsualMs, type PassedOver, passedEntry, runEntry } from './policy.js';
import type { JobRecord, Pending, Progress, Running } from './record.js';
import { type Stretch, ticksOf } from './ticks.js';

const LAST_ERROR_LENGTH = 200;

export const lastErrorOf = (at: number, error: string) => ({ at, message: error.slice(0, LAST_ERROR_LENGTH) });

export class Draft {
  readonly record: JobRecord;
  edits = 0;
  /** Entries for work that this node did not do. */
  notRun: readonly Entry[] = NONE;

  constructor(stored: JobRecord) {
    // With the usual fields there from the start, a copy is one allocation, and all copies share one hidden class.
    const blank = {
      spec: undefined,
      jitterMs: undefined,
      cursor: undefined,
      log: undefined,
      page: undefined,
      createdAt: undefined,
      queue: undefined,
      running: undefined,
      succeededAt: undefined,
      usualMs: undefined,
    } satisfies Partial<Record<keyof JobRecord, undefined>>;
    this.record = Object.assign(blank as object, stored);
  }

  get queue(): readonly Pending[] {
    return this.record.queue ?? NONE;
  }

  set queue(queue: readonly Pending[]) {
    this.record.queue = queue.length > 0 ? queue : undefined;
    this.edits++;
  }

  get running(): readonly Running[] {
    return this.record.running ?? NONE;
  }

  set running(running: readonly Running[]) {
    this.record.running = running.length > 0 ? running : undefined;
    this.edits++;
  }

  set(change: Partial<JobRecord>): void {
    Object.assign(this.record, change);
    this.edits++;
  }

  /** The shared cursor keeps up with every session's, so that a change of strategy replays nothing. */
  setProgress(id: string | undefined, change: Partial<Progress>): void {
    const { lanes, cursor } = this.record;
    if (id === undefined) this.set(change);
    else {
      const lane = { cursor, ...lanes?.[id], ...change };
      this.set({ lanes: { ...lanes, [id]: lane }, cursor: Math.max(cursor, lane.cursor) });
    }
  }

  logRun(run: Running, outcome: Outcome, endedAt: number, token: number, more?: Detail): Entry {
    const entry = runEntry(run, outcome, endedAt, token, more);
    this.record.log = this.record.log.plus(entry);
    this.edits++;
    if (outcome === 'succeeded') {
      this.record.succeededAt = endedAt;
      this.record.usualMs = nextUsualMs(this.record.usualMs, entry[4]);
    } else this.record.lastError = lastErrorOf(endedAt, more?.error ?? outcome);
    if (run.lane !== undefined && this.record.lanes?.[run.lane]) {
      this.setProgress(run.lane, { failedAt: outcome === 'succeeded' ? undefined : endedAt });
    }
    if (outcome === 'abandoned') this.notRun = [...this.notRun, entry];
    return entry;
  }

  /** Takes the ticks up to `last` off the front of a queued stretch, and puts `instead` in their place. */
  take(work: Pending, last: number, instead?: Pending): void {
    const next = work.until === undefined ? undefined : timetableOf(work.spec ?? this.record.spec).next(last);
    const rest = next !== undefined && next <= (work.until as number) ? { ...work, at: next } : undefined;
    if (!instead && !rest) this.queue = without(this.queue, work);
    else this.queue = this.queue.toSpliced(this.queue.indexOf(work), 1, ...[instead ?? [], rest ?? []].flat());
  }

  /** A `delay` counts from the end of a run, whatever became of it. */
  finished({ lane }: Pending, at: number): void {
    const hasProgress = lane === undefined || this.record.lanes?.[lane];
    if ('delayMs' in this.record.spec && hasProgress) this.setProgress(lane, { finishedAt: at });
  }

  /** For a run that has not started. Of a stretch, only the first tick is cancelled. */
  cancelQueued(work: Pending, now: number): void {
    this.take(work, work.at);
    this.finished(work, now);
    const tick = ticksOf({ at: work.at }, this.record);
    this.logPassed(tick, 'skipped', CANCELLED, work, { cancelled: true });
  }

  /** An entry that stands for no tick, and only says that something before it is missing. */
  logNote(at: number, error: string): void {
    this.set({ log: this.record.log.plus([at, 'missed', '', 0, 0, 0, { error, count: 0 }]) });
  }

  /** A stretch that continues the newest entry joins it. */
  logPassed(ticks: Stretch, outcome: PassedOver, error: string, of?: Pending, more?: Detail): void {
    const entry = (stretch: Stretch) => passedEntry(stretch, outcome, error, of, more);
    this.notRun = [...this.notRun, entry(ticks)];
    const { log, queue = [], running = [] } = this.record;
    const [at = 0, lastOutcome, , , , , before] = log.last() ?? [];
    const end = before?.until ?? at;
    const inBetween = (other: Pending) => (other.until ?? other.at) > end && other.at < ticks.first;
    const spec = of?.spec ?? this.record.spec;
    const continues =
      lastOutcome === outcome &&
      before?.error === error &&
      before.count !== 0 &&
      // Entries are logged out of order, so a tick between the two may be further back in the log.
      ('delayMs' in spec ? end < ticks.first : timetableOf(spec).next(end) === ticks.first) &&
      !(before.request || before.attempt || of?.request || of?.attempt) &&
      !queue.some(inBetween) &&
      !running.some(inBetween);
    const joined = { first: at, last: ticks.last, count: (before?.count ?? 1) + ticks.count };
    this.set({ log: continues ? log.slice(0, -1).plus(entry(joined)) : log.plus(entry(ticks)) });
  }
}
