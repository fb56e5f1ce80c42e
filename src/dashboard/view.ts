// One screenful of a cluster. Its size does not grow with the number of jobs, roles or locks.
import { oneOf } from '../base/input.js';
import type { JobStatus, NodeStatus } from '../index.js';
import { Refusal } from './guard.js';
import type { Readings } from './readings.js';

const PAGE_ROWS = 25;
const TIMELINE_ENTRIES = 20;
const OPEN_ENTRIES = 100;
const NAMED_AT_MOST = 6;

function isFailing({ last, lastError, lastSuccessAt }: JobStatus): boolean {
  if (last && ['failed', 'timed-out', 'abandoned'].includes(last.outcome)) return true;
  // Skipped ticks come after a failure without mending it.
  return last?.outcome !== 'succeeded' && lastError !== null && lastError.at > (lastSuccessAt ?? '');
}

const PROBLEMS: [string, (job: JobStatus) => boolean][] = [
  ['failing', isFailing],
  ['stuck', (job) => job.running.some(({ stuck }) => stuck)],
  ['overdue', (job) => job.overdue],
  ['missed', (job) => job.last?.outcome === 'missed'],
  ['no node', (job) => job.orphaned],
  ['no leader', (job) => job.role !== null && job.leader === null],
  ['disputed', (job) => job.mismatch.length > 0],
];

const FILTERS = {
  all: () => true,
  attention: (job: JobStatus) => PROBLEMS.some(([, test]) => test(job)),
  running: (job: JobStatus) => job.running.length > 0,
  paused: (job: JobStatus) => job.paused,
};

const problemsOf = (job: JobStatus) => PROBLEMS.filter(([, test]) => test(job)).map(([problem]) => problem);

const few = <T>(all: T[]) => ({ count: all.length, first: all.slice(0, NAMED_AT_MOST) });

/** Rows stay in order of name, so that a button does not move under the pointer. An exact match comes first. */
function pageOf<T extends { name: string }>(
  all: T[],
  query: URLSearchParams,
  list: string,
  nodesOf: (row: T) => (string | null)[],
) {
  const asked = query.get(list) ?? '1';
  if (!/^[1-9]\d*$/.test(asked)) throw new Refusal(400, `${list}: is not a page number. Use 1 or more.`);
  const text = query.get('q') ?? '';
  const part = text.trim().toLowerCase();
  const node = query.get('node');
  const found = all
    .filter((row) => row.name.toLowerCase().includes(part) && (!node || nodesOf(row).includes(node)))
    .sort((a, b) => Number(b.name === text) - Number(a.name === text));
  const pages = Math.max(1, Math.ceil(found.length / PAGE_ROWS));
  const page = Math.min(Number(asked), pages);
  return { found: found.length, page, pages, rows: found.slice((page - 1) * PAGE_ROWS, page * PAGE_ROWS) };
}

function nodeRow(node: NodeStatus) {
  const away = new Set(node.misplaced);
  const leads = [...node.misplaced, ...node.leads.filter((role) => !away.has(role))];
  return { ...node, leads: few(leads), misplaced: away.size, stuck: few(node.stuck.map(({ name }) => name)) };
}

export async function readView(readings: Readings, query: URLSearchParams) {
  const show = oneOf(query.get('show') ?? undefined, 'show', ['all', 'attention', 'running', 'paused']);
  const status = await readings.status();
  const groups = Object.entries(FILTERS).map(([name, test]) => [name, status.jobs.filter(test)]);
  const grouped = Object.fromEntries(groups) as Record<keyof typeof FILTERS, JobStatus[]>;
  const jobs = pageOf(grouped[show], query, 'jobs', (job) => [job.leader, ...job.running.map(({ node }) => node)]);
  const locks = pageOf(status.locks, query, 'locks', (lock) => [lock.holder, ...lock.waiters]);

  const jobRow = async (job: JobStatus) => {
    const open = job.name === query.get('open');
    const entries = await readings.history(job, open ? OPEN_ENTRIES : TIMELINE_ENTRIES);
    const timeline = entries
      ?.slice(0, TIMELINE_ENTRIES)
      .map(({ outcome, scheduledAt, node, count }) => ({ outcome, scheduledAt, node, count }));
    return { ...job, problems: problemsOf(job), timeline, open, history: open ? entries : null };
  };
  const { cluster, store, now, imbalance } = status;
  return {
    cluster,
    store,
    now,
    imbalance,
    counts: Object.fromEntries(Object.entries(grouped).map(([name, { length }]) => [name, length])),
    attention: grouped.attention.slice(0, NAMED_AT_MOST).map((job) => ({ name: job.name, problems: problemsOf(job) })),
    corrupt: few(status.corrupt),
    nodes: status.nodes.map(nodeRow),
    jobs: { ...jobs, rows: await Promise.all(jobs.rows.map(jobRow)) },
    roles: pageOf(status.roles, query, 'roles', (role) => [role.leader]),
    locks: { ...locks, rows: locks.rows.map((lock) => ({ ...lock, waiters: few(lock.waiters) })) },
  };
}
