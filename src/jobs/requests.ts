// Changes to a job's record that come from outside its schedule. Pure.
import { configError, quote } from '../base/errors.js';
import { Draft } from './draft.js';
import type { JobRecord, Pending } from './record.js';
import { between } from './ticks.js';

const LONGEST_QUEUE = 200;
const LONGEST_BACKFILL = 10_000;
/** Nodes that start within this of each other start together. */
const TOGETHER_MS = 10_000;

/** Queues work for each of `sessions`, where undefined is whichever claims it. A trigger goes before any backfill. */
export function enqueue(
  job: string,
  record: JobRecord,
  work: Pending,
  sessions: readonly (string | undefined)[],
): JobRecord {
  const queue = record.queue ?? [];
  if (queue.length + sessions.length > LONGEST_QUEUE) {
    throw configError(`The job ${quote(job)} has ${queue.length} runs waiting.`, 'Let some of them finish first.');
  }
  const backfill = queue.findIndex(({ reason, attempt }) => reason === 'backfill' && !attempt);
  const place = work.reason === 'backfill' || backfill < 0 ? queue.length : backfill;
  return { ...record, queue: queue.toSpliced(place, 0, ...sessions.map((lane) => ({ ...work, lane }))) };
}

/** The ticks from `from` to `to`, both included. */
export function backfillOf(
  job: string,
  record: JobRecord,
  from: number,
  to: number,
  request: string,
): [Pending, number] {
  const ticks = between(record, from - 1, to);
  if (!ticks)
    throw configError(
      `The job ${quote(job)} has no tick in that range.`,
      'Give a from and a to with a past tick between them.',
    );
  if (ticks.count > LONGEST_BACKFILL) {
    throw configError(
      `That range holds ${ticks.count} ticks of ${quote(job)}.`,
      `Backfill at most ${LONGEST_BACKFILL} at a time.`,
    );
  }
  return [{ at: ticks.first, until: ticks.last, reason: 'backfill', request }, ticks.count];
}

/** Ticks that came due during the pause are skipped here, as no node may have been up to do it. */
export function resume(record: JobRecord, now: number): JobRecord {
  const draft = new Draft(record);
  const passed = between(record, record.cursor, now);
  if (passed) {
    draft.logPassed(passed, 'skipped', 'the job was paused');
    for (const lane of [undefined, ...Object.keys(record.lanes ?? {})])
      draft.setProgress(lane, { cursor: passed.last });
  }
  draft.set({ paused: undefined, countedFrom: now });
  return draft.record;
}

/** Only a run's own node can end it. `replaced` is what makes the first release abort it too, and not try it again. */
export function cancelRuns(record: JobRecord, isChosen: (work: Pending) => boolean, now: number): JobRecord {
  const draft = new Draft(record);
  for (const work of draft.queue.filter(isChosen)) draft.cancelQueued(work, now);
  if (draft.running.some((entry) => isChosen(entry) && !entry.cancelled)) {
    draft.running = draft.running.map((run) => (isChosen(run) ? { ...run, replaced: true, cancelled: true } : run));
  }
  return draft.edits > 0 ? draft.record : record;
}

interface Startup {
  readonly now: number;
  readonly session: string;
  readonly declaredAt: number;
  readonly everywhere: boolean;
  readonly holdTimeMs: number;
  /** Whether the node that asked for the last start-up run is still up. */
  readonly lastIsAlive: boolean;
}

/** The same record if this node's start is covered already. */
export function requestStartup(record: JobRecord, startup: Startup): JobRecord {
  const { now, session, declaredAt, everywhere, holdTimeMs, lastIsAlive } = startup;
  const queue = record.queue ?? [];
  const lane = everywhere ? session : undefined;
  const waiting = queue.some((work) => work.reason === 'startup' && work.lane === lane);
  const togetherMs = Math.max(holdTimeMs, lastIsAlive ? TOGETHER_MS : 0);
  const covered = !everywhere && record.startup !== undefined && declaredAt <= record.startup.at + togetherMs;
  if (record.paused || waiting || covered) return record;
  const work: Pending = { at: now, reason: 'startup', request: `startup-${session.slice(-6)}`, lane };
  return { ...record, startup: { at: now, session }, queue: [...queue, work] };
}
