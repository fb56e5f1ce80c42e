// A job's stored record. Every claim rewrites it, so it is kept small.
import type { RunReason } from '../base/events.js';
import { iso } from '../base/iso.js';
import { NONE } from '../base/lists.js';
import { fields, flag, instant, Kind, listOf, number, optional, text } from '../records/kind.js';
import { type Spec, shared } from '../schedule/spec.js';
import { timetableOf } from '../schedule/timetable.js';
import { type Entry, entries, isEntry, Log } from './log.js';

/** The keys for pages of history. One more than the pages that are read, as the oldest may be being overwritten. */
export const SLOTS = 11;

/** The schedule in force. */
export interface Timing {
  spec: Spec;
  jitterMs?: number | undefined;
}

/** How far a schedule has got: for the whole job, or under `everywhere` for one session. */
export interface Progress {
  /** Every tick up to this instant is accounted for: queued, running or logged. It never goes back. */
  cursor: number;
  /** The last finish, for a `delay`. */
  finishedAt?: number | undefined;
  /** For one session: the end of its latest run, if that did not succeed. */
  failedAt?: number | undefined;
}

/** A run that is owed. */
export interface Pending {
  readonly at: number;
  /** With `until`, every tick from `at` to there, by `spec` if the schedule has changed since. */
  readonly until?: number | undefined;
  readonly spec?: Spec | undefined;
  /** Absent for a tick on time. */
  readonly reason?: RunReason | undefined;
  /** Names a run that is no tick. */
  readonly request?: string | undefined;
  /** Absent for the first. */
  readonly attempt?: number | undefined;
  readonly notBefore?: number | undefined;
  /** The one session that may run it. */
  readonly lane?: string | undefined;
  readonly waiting?: Waiting | undefined;
  /** A node that goes on claiming has let go of its wait, so `catchUpWindow` does not end it. */
  readonly waited?: boolean | undefined;
  /** When a node gave the job up during its wait. If the next comes within `catchUpWindow` of that, the run has `waited`. */
  readonly waitedUntil?: number | undefined;
}

/** Marks a queued run that a node would start but for a lock, or with no `lock`, for its `maxRuns`. */
export interface Waiting {
  readonly session: string;
  readonly node: string;
  readonly since: number;
  readonly lock?: string | undefined;
}

export interface Running extends Pending {
  readonly session: string;
  readonly node: string;
  readonly startedAt: number;
  /** It is asked to end, and is not tried again: for a later tick, or with `cancelled`, by an operator. */
  readonly replaced?: boolean;
  readonly cancelled?: boolean;
  /** Its tick had run before the store lost its data. It may finish, but no attempt follows it. */
  readonly repeat?: boolean;
  /** The end of what a long run has reported so far. */
  readonly output?: string;
}

/** A run that has failed for good, or an overdue spell, which the session `by` is to tell of. */
export interface Notice {
  readonly id: string;
  readonly by: string;
  /** How many sessions have ended with it untold. */
  readonly crashes?: number;
  readonly failed?: Entry;
  readonly overdue?: { readonly since: number; readonly withinMs: number };
}

export interface JobRecord extends Timing, Progress {
  /** Under `everywhere`, each session's own progress. */
  lanes?: Record<string, Progress> | undefined;
  paused?: boolean | undefined;
  queue?: readonly Pending[] | undefined;
  running?: readonly Running[] | undefined;
  /** The newest history, oldest first. Its head moves to page number `page` of the ring. */
  log: Log;
  page: number;
  startup?: { readonly at: number; readonly session: string };
  succeededAt?: number;
  /** How long its longer successful runs take. */
  usualMs?: number | undefined;
  /** `expectSuccessWithin` counts from here at the earliest. */
  countedFrom?: number | undefined;
  /** The start of the last overdue spell that has had its notice. */
  overdueSince?: number | undefined;
  untold?: readonly Notice[] | undefined;
  lastError?: { readonly at: number; readonly message: string } | undefined;
  /** Tells this record from another of the same job. The first release, and an operator's command, leave it out. */
  createdAt?: number;
  /** The store lost the record, and this is the revision that it was put back from. */
  restored?: number;
  /** A prune is about to remove the job, unless a node that has it clears this first. */
  pruning?: boolean | undefined;
  /** See `tombstone`. */
  pruned?: { readonly at: number; readonly state: string } | undefined;
}

/** False too for a time zone that this process lacks. */
export function isSpec(value: unknown): boolean {
  const { everyMs, delayMs, at, cron } = (value ?? {}) as Record<string, unknown>;
  if (cron === undefined) return at === undefined ? Number(everyMs ?? delayMs) >= 1 : instant(at);
  try {
    return timetableOf(value as Spec) !== undefined;
  } catch {
    return false;
  }
}

const progress = { cursor: instant, finishedAt: optional(instant), failedAt: optional(instant) };
const pending = { at: instant, until: optional(instant), spec: optional(isSpec), attempt: optional(number) };
const waiting = fields({ session: text, node: text, since: instant, lock: optional(text) });
const running = { session: text, node: text, startedAt: instant, output: optional(text) };
export const isNotice = fields({
  id: text,
  by: text,
  crashes: optional(number),
  failed: optional(isEntry),
  overdue: optional(fields({ since: instant, withinMs: number })),
});
const isProgress = fields(progress);

const isRecord = fields({
  ...progress,
  spec: isSpec,
  jitterMs: optional(number),
  lanes: optional((lanes) => fields({})(lanes) && Object.values(lanes as object).every(isProgress)),
  paused: optional(flag),
  queue: optional(listOf(fields({ ...pending, waiting: optional(waiting) }))),
  running: optional(listOf(fields({ ...pending, ...running }))),
  log: entries,
  page: number,
  succeededAt: optional(instant),
  usualMs: optional(number),
  countedFrom: optional(instant),
  overdueSince: optional(instant),
  untold: optional(listOf(isNotice)),
  lastError: optional(fields({ at: instant, message: text })),
  createdAt: optional(instant),
  restored: optional(number),
  pruning: optional(flag),
  pruned: optional(fields({ at: instant, state: text })),
});

type Parsed = Omit<JobRecord, 'log'> & { log: Entry[] };
const revive = (record: Parsed, log: Entry[]) => Object.assign(record, { spec: shared(record.spec), log: Log.of(log) });

export const JOBS = new Kind<JobRecord>('jobs', isRecord, {
  revive: (parsed) => revive(parsed as Parsed, (parsed as Parsed).log),
  encode: (record) => `{"log":${record.log.json},${JSON.stringify(record).slice(1)}`,
});

/** For reading thousands of jobs. Where a status needs only the newest entry, the rest of the log is left out. */
export const JOBS_IN_BRIEF = new Kind<JobRecord>('jobs', isRecord, {
  revive(parsed) {
    const record = parsed as Parsed;
    const whole = record.pruned || record.lastError || record.usualMs === undefined;
    return revive(record, whole ? record.log : record.log.slice(-1));
  },
  encode() {
    throw new Error('A job that was read in brief would lose history if it were written.');
  },
});

/** A job's first record. Ticks from before it was declared are none of its own, but an `at` is always owed. */
export function newRecord({ spec, jitterMs }: Timing, declaredAt: number): JobRecord {
  return { spec, jitterMs: jitterMs || undefined, cursor: firstCursor(spec, declaredAt), log: Log.of([]), page: 0 };
}

export function firstCursor(spec: Spec, declaredAt: number): number {
  return 'at' in spec ? Math.min(declaredAt, spec.at - 1) : declaredAt;
}

export function sameTiming(a: Timing, b: Timing): boolean {
  return (
    (a.jitterMs ?? 0) === (b.jitterMs ?? 0) && (a.spec === b.spec || JSON.stringify(a.spec) === JSON.stringify(b.spec))
  );
}

/** Whichever attempt at it, and whether queued or running. */
export function sameRun(a: Pending, b: Pending): boolean {
  return a.at === b.at && a.request === b.request && a.lane === b.lane;
}

export function sameAttempt(a: Running, b: Running): boolean {
  return a.at === b.at && a.request === b.request && a.attempt === b.attempt && a.session === b.session;
}

/** An attempt's entry in `running`, if it is still there. */
export function entryOf({ running = NONE }: JobRecord, run: Running): Running | undefined {
  for (const entry of running) if (sameAttempt(entry, run)) return entry;
  return undefined;
}

export function runId(job: string, at: number, request: string | undefined): string {
  return `${job}@${iso(at)}${request === undefined ? '' : `#${request}`}`;
}
