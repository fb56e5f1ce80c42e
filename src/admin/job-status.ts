// One job's row of the status.
import type { HistoryEntry, RunReason } from '../base/events.js';
import { compareText } from '../base/hash.js';
import { describeEntry, HISTORY, historyKeys, iso } from '../jobs/history.js';
import { type Entry, endOf } from '../jobs/log.js';
import { expectedSince } from '../jobs/policy.js';
import { isSpec, type JobRecord, runId, SLOTS } from '../jobs/record.js';
import { isTombstone } from '../jobs/recovery.js';
import { dueAt, nextTick, ticksOf } from '../jobs/ticks.js';
import { isOverdue, progressOf, usualMs, waitingRuns } from '../jobs/view.js';
import type { Link } from '../records/link.js';
import type { Definition, RoleRecord } from '../roles/records.js';
import { type Roster, roleOf } from '../roles/roster.js';
import { describeSpec } from '../schedule/spec.js';
import { leaderOf } from './survey.js';

/** Past a failover at the default ttl, a tick that no one has claimed is a fault. */
const OVERDUE_MS = 15_000;
const MESSAGE_LENGTH = 200;

export interface JobStatus {
  name: string;
  /** The role that it follows: null under `race`, `everywhere` and registered strategies. */
  role: string | null;
  leader: string | null;
  preferred: string | null;
  pin: { node: string; strict: boolean } | null;
  paused: boolean;
  /** The schedule in force. */
  schedule: string;
  /** The zone of a cron schedule. */
  timezone: string | null;
  strategy: string | null;
  /** The first tick that is not accounted for. */
  nextTick: string | null;
  /** That tick should have been claimed a while ago, or `noSuccessSince` is set. */
  overdue: boolean;
  /** Set once the job has gone longer than its `expectSuccessWithin` with no success. */
  noSuccessSince: string | null;
  /** No live node declares it. */
  orphaned: boolean;
  /** Live nodes declare it, but each is drained or not ready. */
  noReadyNode: boolean;
  /** Empty unless live nodes define it in more than one way. */
  mismatch: {
    schedule: string;
    strategy: string;
    /** A short hash of the command. Null for a function, and on nodes of the first release. */
    command: string | null;
    nodes: string[];
  }[];
  running: {
    id: string;
    node: string;
    attempt: number;
    reason: RunReason;
    startedAt: string;
    stuck: boolean;
    /** Its node is gone, and no other has yet recorded it as abandoned. */
    lost: boolean;
    ageMs: number;
    /** It has taken far longer than `usualMs`. */
    slow: boolean;
    /** The end of what it has reported so far. */
    output: string | null;
    /** An operator has asked it to stop. */
    cancelled: boolean;
  }[];
  /** How many runs wait their turn. */
  queued: number;
  /** Those of them that would have started but for a lock, or with no `lock`, for their node's `maxRuns`. */
  waiting: { id: string; node: string; attempt: number; since: string; lock: string | null }[];
  /** How long its longer successful runs take. */
  usualMs: number | null;
  last: HistoryEntry | null;
  lastSuccessAt: string | null;
  lastError: { at: string; message: string } | null;
  /** Under `everywhere`, the live nodes whose own latest run did not succeed, whatever others have done since. */
  failingOn: { node: string; at: string; message: string }[];
}

/** Those that a live node declares, or that have a record and were not pruned. */
export function jobNames(roster: Roster, records: Map<string, JobRecord>): string[] {
  const names = new Set(roster.jobNames());
  for (const [name, record] of records) if (!isTombstone(record)) names.add(name);
  return [...names].sort(compareText);
}

export function leadership(roster: Roster, role: string | undefined, records: Map<string, RoleRecord>) {
  if (role === undefined) return { leader: null, preferred: null, pin: null };
  return {
    leader: leaderOf(roster, records.get(role))?.name ?? null,
    preferred: roster.preferred(role)?.name ?? null,
    pin: roster.pin(role) ?? null,
  };
}

export function mismatch(name: string, roster: Roster): JobStatus['mismatch'] {
  const declarers = roster.declarers(name);
  if (declarers.every(({ declaration }) => declaration === declarers[0]?.declaration)) return [];
  const ways = new Map<string, JobStatus['mismatch'][number]>();
  for (const { member, declaration } of declarers) {
    const definition = declaration.job as Definition;
    const { command = null } = declaration;
    const key = JSON.stringify([definition, command]);
    const way = ways.get(key) ?? {
      schedule: describeSpec(definition.spec),
      strategy: definition.strategy,
      command,
      nodes: [],
    };
    ways.set(key, way);
    way.nodes.push(member.name);
  }
  // A node that does not say which command it runs may well run the same.
  const commands = new Set(declarers.flatMap(({ declaration }) => declaration.command ?? []));
  const definitions = new Set(declarers.map(({ declaration }) => JSON.stringify(declaration.job)));
  return commands.size > 1 || definitions.size > 1 ? [...ways.values()] : [];
}

/** A job's next tick, and the two ways in which it can be overdue. */
export function lateness(name: string, record: JobRecord | undefined, definition: Definition | undefined, now: number) {
  const timing = record ?? (definition as Definition);
  const waitsForFinish = 'delayMs' in timing.spec && !!(record?.running?.length || record?.queue?.length);
  const lane = record?.lanes && Object.values(record.lanes).sort((a, b) => b.cursor - a.cursor)[0];
  const progress = { cursor: record?.cursor ?? now, finishedAt: (lane ?? record)?.finishedAt };
  // A stored schedule was checked as it was read.
  const tick = !waitsForFinish && (record || isSpec(timing.spec)) ? nextTick(timing, progress) : undefined;
  const unclaimed = !record?.paused && tick !== undefined && dueAt(name, timing, tick) < now - OVERDUE_MS;
  const expected = record && isOverdue(record, definition?.successWithinMs, now);
  return { tick, unclaimed, noSuccessSince: expected ? expectedSince(record, now) : undefined };
}

/** History tells nodes apart by name, for every release. A session's own mark outlasts it, and tells namesakes apart. */
async function failingOn(link: Link, name: string, record: JobRecord, roster: Roster) {
  const members = roster.declarers(name).map(({ member }) => member);
  const latest = new Map<string, Entry>();
  const seen: Entry[] = [];
  const note = (entries: readonly Entry[]) => {
    for (const entry of entries.toReversed()) {
      seen.push(entry);
      if (!latest.has(entry[2])) latest.set(entry[2], entry);
    }
  };
  note(record.log.entries());
  const keys = historyKeys(name);
  for (let page = record.page - 1; page >= 0 && page > record.page - SLOTS; page--) {
    if (members.every((member) => latest.has(member.name))) break;
    const stored = await link.get(keys[page % SLOTS] as string);
    const found = stored && HISTORY.read(stored);
    if (found?.page === page) note(found.entries);
  }

  const failing = new Map<string, JobStatus['failingOn'][number]>();
  for (const { name: node, session } of members) {
    const marked = record.lanes?.[session]?.failedAt;
    const failures = seen.filter((entry) => entry[2] === node && entry[1] !== 'succeeded');
    const entry = marked === undefined ? latest.get(node) : failures.find((each) => endOf(each) === marked);
    const at = marked ?? (entry && entry[1] !== 'succeeded' ? endOf(entry) : undefined);
    const message = (entry?.[6]?.error ?? entry?.[1] ?? 'its error has left the history').slice(0, MESSAGE_LENGTH);
    if (at !== undefined) failing.set(node, { node, at: iso(at), message });
  }
  return [...failing.values()].sort((a, b) => compareText(a.node, b.node));
}

/** By name, for the `everywhere` jobs that have ever failed. No other job's history is read. */
export async function readFailing(link: Link, roster: Roster, records: Map<string, JobRecord>) {
  const failing = new Map<string, JobStatus['failingOn']>();
  const reads: Promise<unknown>[] = [];
  for (const [name, record] of records) {
    if (!record.lastError || roster.definition(name)?.strategy !== 'everywhere') continue;
    reads.push(failingOn(link, name, record, roster).then((nodes) => failing.set(name, nodes)));
  }
  await Promise.all(reads);
  return failing;
}

export interface Surroundings {
  readonly roster: Roster;
  readonly roles: Map<string, RoleRecord>;
  readonly failing: Map<string, JobStatus['failingOn']>;
  readonly now: number;
}

export function jobStatus(name: string, record: JobRecord | undefined, around: Surroundings): JobStatus {
  const { roster, now } = around;
  const definition = roster.definition(name);
  const role = definition && roleOf(name, { job: definition });
  const timing = record ?? (definition as Definition);
  const { running = [], queue = [], log, paused = false, succeededAt, lastError } = record ?? {};
  const { tick, unclaimed, noSuccessSince } = lateness(name, record, definition, now);
  const { leader, preferred, pin } = leadership(roster, role, around.roles);
  const last = log?.last();
  return {
    name,
    role: role ?? null,
    leader,
    preferred,
    pin,
    paused,
    schedule: describeSpec(timing.spec),
    timezone: 'cron' in timing.spec ? timing.spec.timezone : null,
    strategy: definition?.strategy ?? null,
    nextTick: tick === undefined ? null : iso(tick),
    overdue: unclaimed || noSuccessSince !== undefined,
    noSuccessSince: noSuccessSince === undefined ? null : iso(noSuccessSince),
    orphaned: !definition,
    noReadyNode: !!definition && !roster.declarers(name).some(({ member }) => roster.isFit(member)),
    mismatch: mismatch(name, roster),
    running: running.map((run) => {
      const { at, request, node, session, attempt = 1, reason = 'tick', startedAt } = run;
      const id = runId(name, at, request);
      const stuck = roster.member(session)?.stuck.some((work) => work.name === id) ?? false;
      const [lost, progress] = [!roster.member(session), progressOf(record, run, now)];
      return {
        id,
        node,
        attempt,
        reason,
        startedAt: iso(startedAt),
        stuck,
        lost,
        ...progress,
        slow: progress.slow && !lost,
      };
    }),
    queued: queue.reduce((sum, work) => sum + ticksOf(work, timing).count, 0),
    waiting: waitingRuns(name, record, (session) => roster.member(session) !== undefined),
    usualMs: usualMs(record),
    last: last ? describeEntry(name, last) : null,
    lastSuccessAt: succeededAt === undefined ? null : iso(succeededAt),
    lastError: lastError ? { at: iso(lastError.at), message: lastError.message } : null,
    failingOn: around.failing.get(name) ?? [],
  };
}
