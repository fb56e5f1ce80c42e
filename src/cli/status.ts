// Answers "did the job run, where, and why not?".
import { setTimeout as sleep } from 'node:timers/promises';
import { isRetired, unreadable } from '../admin/advice.js';
import { absentNodes, inZone, lastLine, uncoloured } from '../admin/words.js';
import { cache } from '../base/cache.js';
import { formatMs } from '../base/duration.js';
import type { JobStatus, RoleStatus, Status } from '../index.js';
import { type Shared, withAdmin } from './connection.js';
import { withPatientAdmin } from './patient-admin.js';
import { askedToStop } from './signals.js';
import { locksTable, nodesTable, runsTable, shardsTable } from './status-tables.js';
import { type Cell, outcomeOf, table, verdict } from './table.js';
import { paint, plain, print, printError, relative, remark } from './terminal.js';
import { setsTable, setTroubles } from './timers-status.js';

const WATCH_MS = 1000;
const SILENT_MS = 3000;
const CLEAR_SCREEN = '\x1b[H\x1b[2J';

export function status(flags: Shared & { watch?: boolean }): Promise<void> {
  const show = (found: Status) => print(flags, found, () => describe(found));
  if (!flags.watch) return withAdmin(flags, async (admin) => show(await admin.status()));
  return withPatientAdmin(flags, async (admin) => {
    let watching = true;
    const stop = () => {
      watching = false;
    };
    void askedToStop().then(stop);
    process.stdout.on('error', stop);
    while (watching) {
      const silent = setTimeout(
        () => remark(flags, 'The store has not answered, so the above is out of date.'),
        SILENT_MS,
      );
      // An outage is when it is watched most.
      const found = await admin.status().catch((error) => printError(error, flags));
      clearTimeout(silent);
      if (found && !flags.json) process.stdout.write(process.stdout.isTTY ? CLEAR_SCREEN : '\n');
      if (found) show(found);
      await sleep(WATCH_MS);
    }
  });
}

function describe(found: Status): string[] {
  const { cluster, store, now, nodes, roles, jobs, imbalance, leaderless } = found;
  // Thousands of jobs share a few ticks.
  const nexts = cache<string, Cell[]>(1000);
  const next = (tick: string, zone: string | null) =>
    nexts(tick + zone, () => [relative(tick, now), inZone(tick, zone)]);
  const unled = leaderless > 0 ? ` Roles with no leader: ${leaderless}.` : '';
  return [
    plain(`Cluster ${cluster} on ${store}. Live nodes: ${nodes.length}. Imbalance: ${imbalance}.${unled}`),
    nodesTable(found),
    table(
      ['ROLE', 'LEADER', 'PREFERRED', 'CANDIDATES'],
      roles.map((role) => [role.name, role.leader ?? ['none', 'red'], preferred(role), role.candidates.join(', ')]),
    ),
    table(
      ['JOB', 'SCHEDULE', 'LEADER', 'PREFERRED', 'STATE', 'LAST', 'NEXT', 'AT'],
      jobs.map((job) => [
        job.name,
        job.schedule,
        job.leader ?? (job.role === null ? job.strategy && `(${job.strategy})` : ['none', 'red']),
        preferred(job),
        state(job),
        last(job, now),
        ...(job.nextTick && !job.paused ? next(job.nextTick, job.timezone) : [null, null]),
      ]),
    ),
    runsTable(jobs, now),
    shardsTable(found),
    setsTable(found.timers, now),
    locksTable(found),
    troubles(found)
      .map(([name, text]) => `${paint(name, 'yellow')}: ${plain(text)}`)
      .join('\n'),
  ];
}

function preferred({ leader, preferred, pin }: RoleStatus | JobStatus): Cell {
  const pinned = pin && ` (${pin.strict ? 'strict pin' : 'pin'}${pin.node === preferred ? '' : `: ${pin.node}`})`;
  return [`${preferred ?? '-'}${pinned ?? ''}`, leader === preferred ? undefined : 'yellow'];
}

function state({ orphaned, paused, overdue, running: runs, queued }: JobStatus): Cell {
  const running = runs.filter(({ lost }) => !lost);
  const words = [
    orphaned && 'orphaned',
    paused && 'paused',
    overdue && 'overdue',
    running.length > 0 && `running on ${[...new Set(running.map(({ node }) => node))].join(', ')}`,
    running.length < runs.length && 'a run was lost with its node',
    queued > 0 && `${queued} queued`,
  ].filter(Boolean);
  return [words.join(', ') || 'idle', orphaned || overdue ? 'red' : paused ? 'yellow' : undefined];
}

function last({ last, failingOn }: JobStatus, now: string): Cell {
  if (failingOn.length > 0) return [`failing on ${failingOn.map(({ node }) => node).join(', ')}`, 'red'];
  if (!last) return 'never';
  const when = relative(last.startedAt ?? last.until ?? last.scheduledAt, now);
  return verdict(last.outcome, `${outcomeOf(last)} ${when}${last.node ? ` on ${last.node}` : ''}`);
}

function troubles(status: Status): [name: string, text: string][] {
  const { now, nodes, roles, jobs, timers } = status;
  const found: [string, string][] = [];
  for (const job of jobs) jobTroubles(job, now, nodes.length > 0, (text) => found.push([job.name, text]));
  for (const set of timers) for (const text of setTroubles(set, now)) found.push([set.name, text]);
  if (status.timersError) found.push(['timers', status.timersError]);
  for (const role of roles) if (!role.leader) found.push([role.name, whyLeaderless(role)]);
  for (const { name, count, unowned } of status.shards) {
    if (unowned.length > 0) found.push([name, `${unowned.length} of its ${count} shards have no owner.`]);
  }
  for (const node of nodes) {
    for (const { kind, name } of node.stuck) found.push([node.name, `the ${kind} ${name} is stuck past its signal.`]);
  }
  for (const { name, died, at, recent, drained } of absentNodes(status)) {
    if (died && recent)
      found.push([name, `this node died or lost its session${at ? ` ${relative(at, now)}` : ''}, and is not back.`]);
    if (drained)
      found.push([name, 'drained: a node that starts under this name takes no work until `soloist undrain`.']);
  }
  for (const { keys, advice } of Object.values(unreadable(status))) {
    for (const key of keys) found.push([key, `this record is ${advice}.`]);
  }
  return found;
}

function jobTroubles(job: JobStatus, now: string, anyAlive: boolean, say: (text: string) => void): void {
  const { last, lastError, lastSuccessAt } = job;
  if (job.orphaned) say(`no live node declares it. ${orphanAdvice(job, now, anyAlive)}`);
  else if (job.role !== null && !job.leader) say(whyLeaderless(job));
  else if (job.noReadyNode) say('nothing runs it: each of its nodes is drained or not ready.');
  if (job.paused) say('paused: its ticks are skipped until `soloist resume`.');
  for (const { id, node, slow, ageMs } of job.running) {
    const times = `has taken ${formatMs(ageMs - (ageMs % 1000))}, and usually takes ${formatMs(job.usualMs ?? 0)}`;
    if (slow) say(`slow: ${id} on ${node} ${times}. \`soloist cancel\` ends it.`);
  }
  for (const { node, at, message } of job.failingOn)
    say(`error on ${node} ${relative(at, now)}: ${uncoloured(message)}`);
  if (job.noSuccessSince)
    say(`no success since ${relative(job.noSuccessSince, now)}, which is past its expectSuccessWithin.`);
  else if (job.overdue && job.nextTick) say(`no node has claimed the tick of ${relative(job.nextTick, now)}.`);
  if (lastError && job.failingOn.length === 0 && !(lastSuccessAt && lastSuccessAt > lastError.at)) {
    const success = lastSuccessAt ? `last success ${relative(lastSuccessAt, now)}` : 'no success yet';
    say(`error ${relative(lastError.at, now)} (${success}): ${uncoloured(lastError.message)}`);
  }
  if (last && last.outcome !== 'succeeded') {
    if (last.error && last.error !== lastError?.message && !job.paused)
      say(`${outcomeOf(last)}: ${uncoloured(last.error)}`);
    if (lastLine(last.output)) say(`last printed: ${lastLine(last.output)}`);
  }
  for (const { nodes, schedule, strategy, command } of job.mismatch) {
    say(
      `definitions differ: ${schedule}, strategy ${strategy}${command ? `, command ${command}` : ''}, on ${nodes.join(', ')}.`,
    );
  }
}

/** The advice names the job, since a bare `prune` would also forget those whose nodes have only just gone. */
function orphanAdvice(job: JobStatus, now: string, anyAlive: boolean): string {
  if (!anyAlive || !isRetired(job, now)) return 'It goes on when one that does is back.';
  const name = /^\w[\w.-]*$/.test(job.name) ? job.name : `-- '${job.name.replaceAll("'", "'\\''")}'`;
  return `None has for over a day. If it is no longer wanted, forget it with \`soloist prune ${name}\`.`;
}

function whyLeaderless({ preferred, pin }: RoleStatus | JobStatus): string {
  if (preferred) return `no leader yet; ${preferred} should take it.`;
  if (pin?.strict) return `no leader: it is pinned strictly to ${pin.node}, which is down, drained or not ready.`;
  return 'no leader: every candidate is drained or not ready.';
}
