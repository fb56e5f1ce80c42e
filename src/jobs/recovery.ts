// What to write when a job's record is missing, pruned, or older than this node knows it to be. Pure.
import { digest } from '../base/hash.js';
import { Draft } from './draft.js';
import { entryOf, firstCursor, type JobRecord, newRecord, type Pending, SLOTS, type Timing } from './record.js';
import { between, dueTicks, type Stretch, ticksOf } from './ticks.js';

export const LOST = "the store lost this job's data, so what came before is not known";
const PRUNED = 'jobs were pruned while its node was away, so it may have run';

/** What a node last knew of a job's record. */
export interface Memory {
  record: JobRecord;
  revision: number;
  /** The session that saw it, and how many wipes of the store that had seen. */
  session: string | undefined;
  wipes: number;
  /** Whether this node led the job then, and has not handed it over since. */
  leading: boolean;
}

export interface Circumstances {
  readonly job: string;
  readonly timing: Timing;
  readonly declaredAt: number;
  readonly now: number;
  readonly session: string;
  readonly wipes: number;
  /** Of the stored record. */
  readonly revision: number;
  /** How many wipes this node had seen when it declared the job. */
  readonly wipesAtDeclaration: number;
  readonly droppedEarly: string | undefined;
  readonly prunedTo: number | undefined;
}

const stateOf = ({ cursor, paused, queue, running, log }: JobRecord) =>
  digest(JSON.stringify([cursor, paused, queue?.length, running?.length, log.json]));

/**
 * What `prune` leaves. It is a valid record, so a node that was only away finds its pause and last run, and a create
 * that lands late finds the key taken. Pages of history from before `page` no longer count.
 */
export function tombstone(record: JobRecord, now: number, page: number): JobRecord {
  const kept = { ...record, log: record.log.slice(-1), page, lastError: undefined, pruning: undefined };
  return { ...kept, pruned: { at: now, state: stateOf(kept) } };
}

/** A node of the first release keeps the mark when it takes the job up again, so the state must match it too. */
export function isTombstone(record: JobRecord): boolean {
  return record.pruned !== undefined && record.pruned.state === stateOf(record);
}

/** Made by an operator's command or the first release, which cannot tell a wiped store from a new job, and not yet used. */
export const isBlank = ({ createdAt, restored, log, running }: JobRecord) =>
  createdAt === undefined && restored === undefined && log.length === 0 && !running;

/** Whether the store has lost something that this node knew. */
export function isBehind(stored: JobRecord, memory: Memory, wipes: number, revision: number): boolean {
  if (revision < memory.revision && (lacksPause(stored, memory) || spentWork(stored, memory).length > 0)) return true;
  if (stored.cursor < memory.record.cursor || (stored.lanes && sessionsAhead(stored, memory).length > 0)) return true;
  const { createdAt, restored } = memory.record;
  const isMarked = stored.createdAt !== createdAt || stored.restored !== restored;
  const isAnother = isMarked || wipes !== memory.wipes || (createdAt === undefined && beganAgain(stored, memory));
  if (!isAnother) return false;
  if (stored.restored === undefined || lacksPause(stored, memory) || lacksRun(stored, memory)) return true;
  // The node that has put the record back may not have known of the last run.
  return repeatsIn(stored, memory).length > 0;
}

/** The first release does not mark the records that it makes, so only their history tells two apart. */
function beganAgain({ page, log }: JobRecord, { record }: Memory): boolean {
  if (page !== record.page) return page < record.page;
  const first = record.log.slice(0, 1);
  // An entry can be amended, but keeps its tick.
  return !log.startsWith(first) && log.slice(0, 1).last()?.[0] !== first.last()?.[0];
}

const lastRunAt = ({ finishedAt = 0, running = [] }: JobRecord) =>
  Math.max(finishedAt, ...running.map(({ lane, startedAt }) => (lane ? 0 : startedAt)));

/** A `delay` with no run to count from is due at once, whatever its cursor. */
const lacksRun = (stored: JobRecord, { record }: Memory) =>
  'delayMs' in stored.spec && lastRunAt(record) > lastRunAt(stored);

/** Under `everywhere`, the node that put the record back may not have known how far the others had got. */
const sessionsAhead = ({ lanes }: JobRecord, { record }: Memory) =>
  Object.entries(record.lanes ?? {}).filter(([id, { cursor }]) => cursor > (lanes?.[id]?.cursor ?? Infinity));

/** If a node that knew as much has put the record back already, an operator has resumed the job since. */
const lacksPause = (stored: JobRecord, { record, revision }: Memory) =>
  record.paused === true && !stored.paused && (stored.restored ?? -1) < revision;

const isTick = ({ request, lane }: Pending) => request === undefined && lane === undefined;

/** A leader whose lease lasted until the loss knows of every claim. Any other node may have missed some. */
const knowsEveryClaim = ({ leading, session }: Memory, at: Circumstances) =>
  leading && (session === at.session || session === at.droppedEarly);

/**
 * The stored entries that would start an attempt again, with the ticks that this node has seen start or be passed over.
 * A run in progress is among them only if it names this session, which would take it for a claim that never started.
 */
function spentWork(stored: JobRecord, { record, session }: Memory): [Pending, Stretch][] {
  const ended = (stored.running ?? []).filter((run) => run.session === session && !entryOf(record, run));
  return [...ended, ...(stored.queue ?? [])].filter(isTick).flatMap((work): [Pending, Stretch][] => {
    const owed = [
      ...(record.queue ?? []).filter(({ attempt = 1 }) => attempt <= (work.attempt ?? 1)),
      ...(record.running ?? []).filter(({ attempt = 1 }) => attempt < (work.attempt ?? 1)),
    ].filter((other) => isTick(other) && (other.until ?? other.at) >= work.at);
    const until = Math.min(work.until ?? work.at, record.cursor, ...owed.map(({ at }) => at - 1));
    return until < work.at ? [] : [[work, ticksOf({ ...work, until: work.until && until }, stored)]];
  });
}

/** A prune skips pages, and a job that starts afresh after one is a new job, which repeats nothing. */
const isNewcomers = ({ createdAt, page }: JobRecord, { record }: Memory) =>
  createdAt !== undefined && createdAt !== record.createdAt && page < record.page + SLOTS;

/** What a process that started on the empty store has claimed again of an `at` or a `delay`, unless it is marked so. */
function repeatsIn(stored: JobRecord, memory: Memory): Pending[] {
  if (!isNewcomers(stored, memory)) return [];
  const [{ spec, running = [], queue = [] }, { record }] = [stored, memory];
  const ranAt = lastRunAt(record);
  const isOwed = (work: Pending) => record.queue?.some(({ at, attempt }) => at === work.at && !attempt);
  const isEarly = ({ at }: Pending) =>
    'delayMs' in spec ? ranAt > 0 && at < ranAt + spec.delayMs : at <= record.cursor;
  const repeats = (work: Pending) => isTick(work) && isEarly(work) && !isOwed(work);
  const queued = 'delayMs' in spec ? queue.filter(repeats) : spentWork(stored, memory).map(([work]) => work);
  return [...running.filter((run) => repeats(run) && !run.repeat && !entryOf(record, run)), ...queued];
}

/** The record that should take the stored one's place, if any. It never carries a claim, as a create can land late. */
export function recover(
  stored: JobRecord | undefined,
  memory: Memory | undefined,
  at: Circumstances,
): Draft | undefined {
  if (!stored) return memory ? restore(memory, at) : create(at);
  if (stored.pruning || stored.pruned) return new Draft(revive(stored, memory, at));
  if (!memory) return isBlank(stored) ? create(at, stored) : undefined;
  return isBehind(stored, memory, at.wipes, at.revision) ? merge(stored, memory, at) : undefined;
}

function create(
  { timing, declaredAt, now, wipes, wipesAtDeclaration, prunedTo = 0 }: Circumstances,
  blank?: JobRecord,
): Draft {
  const draft = new Draft({ ...(blank ?? newRecord(timing, declaredAt)), createdAt: now });
  if (wipes !== wipesAtDeclaration) {
    // Another node may have run any tick up to now.
    draft.set({ cursor: now, finishedAt: 'delayMs' in timing.spec ? now : undefined, restored: 0 });
    draft.logNote(now, LOST);
  } else if (prunedTo > declaredAt) passOver(draft, Math.min(prunedTo, now), PRUNED);
  return draft;
}

function revive(stored: JobRecord, memory: Memory | undefined, { timing, declaredAt, now }: Circumstances): JobRecord {
  const { pruned, pruning, ...kept } = stored;
  if (!pruned || !isTombstone(stored) || memory || declaredAt <= pruned.at) return kept;
  // The job had left the code, so it starts afresh. Only its cursor stays, so that no tick is run again.
  const cursor = Math.max(stored.cursor, firstCursor(timing.spec, declaredAt));
  return { ...newRecord(timing, declaredAt), cursor, page: stored.page, createdAt: now };
}

function restore(memory: Memory, at: Circumstances): Draft {
  const { record, revision } = memory;
  const draft = new Draft({ ...record, restored: revision, pruning: undefined });
  if (!knowsEveryClaim(memory, at)) {
    const mayHaveRun = !record.paused && dueTicks(at.job, record, record, at.now);
    if ('delayMs' in record.spec && mayHaveRun) draft.set({ finishedAt: at.now });
    for (const work of [...draft.running, ...draft.queue]) draft.finished(work, at.now);
    draft.queue = [];
    draft.set({ untold: undefined });
    draft.running = draft.running.filter((entry) => entry.session === at.session);
    // Under `everywhere` each node knows which ticks it has run itself.
    if (!record.paused && !record.lanes) passOver(draft, at.now, LOST);
  }
  if (draft.notRun.length === 0) draft.logNote(at.now, LOST);
  return draft;
}

function merge(stored: JobRecord, memory: Memory, at: Circumstances): Draft {
  const { now } = at;
  // This node may have seen the record since it was put back, and such a revision says nothing of a pause before.
  const isSame = stored.createdAt !== undefined && stored.createdAt === memory.record.createdAt;
  const draft = new Draft({ ...stored, restored: stored.restored ?? (isSame ? 0 : memory.revision) });
  const { cursor, finishedAt = 0 } = memory.record;
  if (lacksPause(stored, memory)) draft.set({ paused: true, restored: memory.revision });
  if (finishedAt > (stored.finishedAt ?? 0)) draft.set({ finishedAt });
  // The entry of a run in progress is gone, so its end will not be recorded.
  if (lacksRun(draft.record, memory)) draft.set({ finishedAt: Math.max(now, lastRunAt(memory.record)) });
  endRepeats(draft, memory, now);
  replaceSpent(draft, memory, at);
  passOver(draft, cursor, LOST);
  for (const [id, progress] of sessionsAhead(stored, memory)) {
    draft.setProgress(id, progress);
    for (const run of memory.record.running ?? []) if (run.lane === id) draft.finished(run, now);
  }
  if (draft.notRun.length === 0 && stored.restored === undefined) draft.logNote(now, LOST);
  return draft;
}

/** A run that has started may finish, but nothing that is queued starts. */
function endRepeats(draft: Draft, memory: Memory, now: number): void {
  const repeats = repeatsIn(draft.record, memory);
  draft.running = draft.running.map((run) => (repeats.includes(run) ? { ...run, repeat: true } : run));
  // `replaceSpent` sees to queued ticks, but the instants of a `delay` differ from one record to the next.
  for (const work of 'delayMs' in draft.record.spec ? draft.queue : []) {
    if (!repeats.includes(work)) continue;
    draft.take(work, work.at);
    draft.finished(work, now);
    draft.logPassed(ticksOf(work, draft.record), 'missed', LOST, work);
  }
}

/** In the place of spent entries go the runs that they have become: those in progress here, and the retries still owed. */
function replaceSpent(draft: Draft, memory: Memory, at: Circumstances): void {
  const { queue = [], running = [] } = memory.record;
  for (const [work, ticks] of spentWork(draft.record, memory)) {
    if (draft.queue.includes(work)) draft.take(work, ticks.last);
    else draft.running = draft.running.filter((run) => run !== work);
    const follows = (other: Pending) => isTick(other) && other.at >= ticks.first && other.at <= ticks.last;
    const runs = running.filter((run) => follows(run) && run.session === at.session && !entryOf(draft.record, run));
    const retries = knowsEveryClaim(memory, at) ? queue.filter((other) => follows(other) && other.attempt) : [];
    draft.running = [...draft.running, ...runs];
    draft.queue = [...retries, ...draft.queue];
    if (runs.length + retries.length < ticks.count) draft.logPassed(ticks, 'missed', LOST, work);
  }
}

/** Ticks that may have run already are not run again, and the history says so. */
function passOver(draft: Draft, until: number, why: string): void {
  const ticks = between(draft.record, draft.record.cursor, until);
  if (ticks) draft.logPassed(ticks, 'missed', why);
  draft.set({ cursor: Math.max(draft.record.cursor, until) });
}
