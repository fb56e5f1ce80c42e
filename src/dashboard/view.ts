// One screenful of a cluster. Its size does not grow with the number of jobs, timers, roles or locks.

import { unreadable } from '../admin/advice.js';
import { describeSchedule, problemsOfSet } from '../admin/timer-words.js';
import { absentNodes, groupNodes, printed, uncoloured } from '../admin/words.js';
import { quote } from '../base/errors.js';
import { oneOf, suggest } from '../base/input.js';
import type { HistoryEntry, JobStatus, LockStatus, ShardSetStatus, Status, TimerSetStatus } from '../index.js';
import { Refusal } from './guard.js';
import type { Readings } from './readings.js';

const PAGE_ROWS = 25;
const TIMELINE_ENTRIES = 20;
const OPEN_ENTRIES = 100;
const NAMED_AT_MOST = 6;

function isFailing({ last, lastError, lastSuccessAt, failingOn }: JobStatus): boolean {
  if (failingOn.length > 0) return true;
  if (last && ['failed', 'timed-out', 'abandoned'].includes(last.outcome)) return true;
  // Skipped ticks come after a failure without mending it.
  return last?.outcome !== 'succeeded' && lastError !== null && lastError.at > (lastSuccessAt ?? '');
}

const PROBLEMS: [string, (job: JobStatus) => boolean][] = [
  ['failing', isFailing],
  ['stuck', (job) => job.running.some(({ stuck }) => stuck)],
  ['slow', (job) => job.running.some(({ slow }) => slow)],
  ['overdue', (job) => job.overdue],
  ['missed', (job) => job.last?.outcome === 'missed' && job.last.count > 0],
  ['data lost', (job) => job.last?.count === 0],
  ['no node', (job) => job.orphaned || (job.role === null && job.noReadyNode)],
  ['no leader', (job) => job.role !== null && job.leader === null],
  ['disputed', (job) => job.mismatch.length > 0],
];

const FILTERS = {
  all: () => true,
  attention: (job: JobStatus) => PROBLEMS.some(([, test]) => test(job)),
  running: (job: JobStatus) => job.running.some(({ lost }) => !lost),
  paused: (job: JobStatus) => job.paused,
};

const problemsOf = (job: JobStatus) => PROBLEMS.filter(([, test]) => test(job)).map(([problem]) => problem);

const few = <T>(all: T[]) => ({ count: all.length, first: all.slice(0, NAMED_AT_MOST) });

/** The rows that the search and the chosen node leave. */
function matching<T extends { name: string }>(
  all: T[],
  query: URLSearchParams,
  nodesOf: (row: T) => (string | null)[],
) {
  const part = (query.get('q') ?? '').trim().toLowerCase();
  const node = query.get('node');
  return all.filter((row) => row.name.toLowerCase().includes(part) && (!node || nodesOf(row).includes(node)));
}

/**
 * Rows stay in order of name, so that a button does not move under the pointer. An exact match comes first. The page
 * is the one that has `open`; if the filters leave that row out, it goes on top.
 */
function pageOf<T extends { name: string }>(matches: T[], query: URLSearchParams, list: string, open?: T) {
  const asked = query.get(list) ?? '1';
  if (!/^[1-9]\d*$/.test(asked)) throw new Refusal(400, `${list}: is not a page number. Use 1 or more.`);
  const text = query.get('q') ?? '';
  const found = matches.toSorted((a, b) => Number(b.name === text) - Number(a.name === text));
  const pages = Math.max(1, Math.ceil(found.length / PAGE_ROWS));
  const place = open ? found.indexOf(open) : -1;
  const page = place < 0 ? Math.min(Number(asked), pages) : 1 + Math.floor(place / PAGE_ROWS);
  const rows = found.slice((page - 1) * PAGE_ROWS, page * PAGE_ROWS);
  return { found: found.length, page, pages, rows: open && place < 0 ? [open, ...rows] : rows };
}

function nodeRows({ nodes, deaths }: Status) {
  return groupNodes(nodes).map((node) => {
    const away = new Set(node.misplaced);
    const leads = [...node.misplaced, ...node.leads.filter((role) => !away.has(role))];
    const death = deaths.find(({ node: name, back }) => back && name === node.name) ?? null;
    return { ...node, death, leads: few(leads), misplaced: away.size, stuck: few(node.stuck.map(({ name }) => name)) };
  });
}

const readable = (entry: HistoryEntry) => ({
  ...entry,
  error: entry.error && uncoloured(entry.error),
  output: entry.output && printed(entry.output),
});

async function jobRow(readings: Readings, job: JobStatus, open: boolean) {
  const entries = await readings.history(job, open ? OPEN_ENTRIES : TIMELINE_ENTRIES);
  const { last, lastError, failingOn, running } = job;
  return {
    ...job,
    last: last && readable(last),
    lastError: lastError && { ...lastError, message: uncoloured(lastError.message) },
    failingOn: failingOn.map((failure) => ({ ...failure, message: uncoloured(failure.message) })),
    running: running.map((run) => ({ ...run, output: run.output && printed(run.output) })),
    problems: problemsOf(job),
    timeline: entries
      ?.slice(0, TIMELINE_ENTRIES)
      .map(({ outcome, scheduledAt, node, count, cancelled }) => ({ outcome, scheduledAt, node, count, cancelled })),
    open,
    history: open ? (entries?.map(readable) ?? null) : null,
  };
}

function lockRow(lock: LockStatus, open: boolean) {
  const some = <T>(all: T[]) => (open ? { count: all.length, first: all } : few(all));
  return { ...lock, open, waiters: few(lock.waiters), holders: some(lock.holders), waiting: some(lock.waiting) };
}

const shardsRow = ({ owners, unowned, ...set }: ShardSetStatus) => ({
  ...set,
  owners: owners.map(({ node, shards }) => ({ node, count: shards.length })),
  unowned: unowned.length,
});

const setRow = (set: TimerSetStatus, now: string) => ({
  ...set,
  handlers: few(set.handlers),
  problems: problemsOfSet(set, now),
});

/** A page of one set's timers. Keys are searched by their beginning, which the store's index can answer. */
async function timersPage(readings: Readings, { timers, now }: Status, name: string, query: URLSearchParams) {
  const state = query.has('state') ? oneOf(query.get('state'), 'state', ['failed']) : undefined;
  const options = { prefix: query.get('q') ?? '', state, after: query.get('after') ?? undefined };
  const { rows, more } = await readings.timers(name, options, PAGE_ROWS);
  const opened = query.get('open');
  const elsewhere = opened && !rows.some(({ key }) => key === opened) ? await readings.timer(name, opened) : undefined;
  const set = timers.find((each) => each.name === name);
  // A set whose last timer has gone is in no status.
  const gone = { name, stored: 0, due: 0, oldestDueAt: null, running: 0, failed: 0, handlers: few([]), problems: [] };
  return {
    set: set ? setRow(set, now) : gone,
    more,
    missing:
      opened && !elsewhere && !rows.some(({ key }) => key === opened) ? `There is no timer ${quote(opened)}.` : null,
    rows: (elsewhere ? [elsewhere, ...rows] : rows).map(({ schedule, data, ...timer }) => {
      const open = timer.key === opened;
      return {
        ...timer,
        schedule: describeSchedule(schedule),
        timezone: schedule.timezone ?? null,
        last: timer.last && readable(timer.last),
        open,
        data: open ? JSON.stringify(data, null, 2) : null,
      };
    }),
  };
}

function groupsOf(jobs: JobStatus[]) {
  const groups = Object.entries(FILTERS).map(([name, test]) => [name, jobs.filter(test)] as const);
  const counts = Object.fromEntries(groups.map(([name, { length }]) => [name, length]));
  return { counts, ...(Object.fromEntries(groups) as Record<keyof typeof FILTERS, JobStatus[]>) };
}

const nodesOfJob = ({ leader, running, waiting, failingOn }: JobStatus) => [
  leader,
  ...[...running, ...waiting, ...failingOn].map(({ node }) => node),
];

const nodesOfLock = (lock: LockStatus) => [...lock.holders, ...lock.waiting].map(({ node }) => node);

export async function readView(readings: Readings, query: URLSearchParams) {
  const show = oneOf(query.get('show') ?? undefined, 'show', ['all', 'attention', 'running', 'paused']);
  const status = await readings.status();
  const { cluster, store, now, imbalance, leaderless } = status;
  const { counts, attention } = groupsOf(status.jobs);
  const set = query.get('set');
  if (set) return { cluster, store, now, counts, timers: await timersPage(readings, status, set, query) };

  const [openJob, openLock] = [query.get('open'), query.get('lock')];
  const job = status.jobs.find(({ name }) => name === openJob);
  const lock = status.locks.find(({ name }) => name === openLock);
  const tabs = groupsOf(matching(status.jobs, query, nodesOfJob));
  const jobs = pageOf(tabs[show], query, 'jobs', job);
  const sets = pageOf(
    matching(status.timers, query, ({ handlers }) => handlers),
    query,
    'sets',
  );
  const locks = pageOf(matching(status.locks, query, nodesOfLock), query, 'locks', lock);
  const shards = pageOf(
    matching(status.shards, query, ({ owners }) => owners.map(({ node }) => node)),
    query,
    'shards',
  );
  const guess = (name: string) =>
    suggest(
      name,
      status.jobs.map((each) => each.name),
    );
  return {
    cluster,
    store,
    now,
    imbalance,
    leaderless,
    ownedShards: status.shards.reduce((sum, { count, unowned }) => sum + count - unowned.length, 0),
    counts,
    tabs: tabs.counts,
    missing: openJob && !job ? `There is no job ${quote(openJob)}. ${guess(openJob)}` : null,
    attention: attention.slice(0, NAMED_AT_MOST).map((each) => ({ name: each.name, problems: problemsOf(each) })),
    unledRoles: few(status.roles.filter(({ leader }) => leader === null).map(({ name }) => name)),
    corrupt: few(status.corrupt),
    unreadable: Object.values(unreadable(status)).map(({ keys, advice }) => ({ ...few(keys), advice })),
    nodes: nodeRows(status),
    absent: absentNodes(status),
    jobs: { ...jobs, rows: await Promise.all(jobs.rows.map((each) => jobRow(readings, each, each === job))) },
    shards: { ...shards, rows: shards.rows.map(shardsRow) },
    unownedSets: few(status.shards.filter(({ unowned }) => unowned.length > 0).map(({ name }) => name)),
    timerSets: { ...sets, rows: sets.rows.map((each) => setRow(each, now)) },
    timersError: status.timersError,
    troubledSets: few(status.timers.map((each) => setRow(each, now)).filter(({ problems }) => problems.length > 0)),
    roles: pageOf(
      matching(status.roles, query, (role) => [role.leader]),
      query,
      'roles',
    ),
    locks: { ...locks, rows: locks.rows.map((each) => lockRow(each, each === lock)) },
  };
}
