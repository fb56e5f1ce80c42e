// Examines a store and the cluster on it.
import { deferred } from '../base/deferred.js';
import { type Duration, formatMs, toMs } from '../base/duration.js';
import { messageOf, quote } from '../base/errors.js';
import { checkOptions } from '../base/input.js';
import { settlesWithin } from '../base/runtime.js';
import type { Link } from '../records/link.js';
import type { Finding } from '../stores/contract.js';
import { examineTimers, hasHandlers } from '../timers/status.js';
import { unreadable } from './advice.js';
import type { Status } from './status.js';

const SAMPLES = 7;
const HINT_WAIT_MS = 2000;
const OFFSET_WARNING_MS = 1000;
const NAMED_AT_MOST = 5;
const PROBE = 'meta/probe';

type Verdict = Omit<Finding, 'check'>;

export async function doctor(
  link: Link,
  status: () => Promise<Status>,
  options: { ttl?: Duration },
): Promise<Finding[]> {
  checkOptions(options, ['ttl'], 'doctor');
  const ttlMs = toMs(options.ttl ?? 10_000, 'ttl', 1);
  const findings: Finding[] = [];
  const check = async (name: string, examine: () => Promise<Verdict | Finding[]>) => {
    try {
      const found = await examine();
      findings.push(...(Array.isArray(found) ? found : [{ check: name, ...found }]));
    } catch (error) {
      findings.push({ check: name, level: 'problem', message: messageOf(error) });
    }
  };
  await check('reachable', async () => {
    await link.call('poll', () => link.store.poll());
    return { level: 'ok', message: `${link.store.description} answers.` };
  });
  if (findings[0]?.level === 'problem') return findings;
  await check('writes', () => writes(link));
  await check('latency', () => latency(link, ttlMs));
  await check('clock', () => clock(link));
  await check('hints', () => hints(link));
  await check('store', async () => (await link.store.examine?.()) ?? []);
  await check('cluster', async () => {
    const found = await status();
    const { timers, timersError, now } = found;
    if (timersError) {
      const level = (await hasHandlers(link)) ? 'problem' : 'warning';
      return [...health(found), { check: 'timer-rights', level, message: timersError }];
    }
    const rights = timers.length > 0 ? await link.store.examineTimers?.() : undefined;
    return [...health(found), ...(rights ? [rights] : []), ...examineTimers(link, timers, now, findings)];
  });
  return findings;
}

/** Creates, replaces and deletes a record of its own. */
async function writes(link: Link): Promise<Verdict> {
  let version = (await link.get(PROBE))?.version;
  for (const value of ['1', '2', undefined]) {
    const outcome = await link.write({ key: PROBE, version, value });
    if (outcome.status === 'unknown') throw outcome.error;
    // Another doctor is at work, and the store has taken its write.
    if (outcome.status === 'conflict') break;
    version = outcome.version;
  }
  return { level: 'ok', message: 'Records can be created, replaced and deleted.' };
}

async function latency(link: Link, ttlMs: number): Promise<Verdict> {
  let worstMs = 0;
  for (let sample = 0; sample < SAMPLES; sample++) {
    const sentAt = link.runtime.monotonic();
    await link.get(PROBE);
    worstMs = Math.max(worstMs, link.runtime.monotonic() - sentAt);
  }
  const level = worstMs > ttlMs / 3 ? 'problem' : worstMs > ttlMs / 20 ? 'warning' : 'ok';
  const measured = `The slowest of ${SAMPLES} reads took ${worstMs.toFixed(1)} ms, against a ttl of ${formatMs(ttlMs)}.`;
  return { level, message: level === 'ok' ? measured : `${measured} Sessions may be lost: use a longer ttl.` };
}

async function clock(link: Link): Promise<Verdict> {
  const before = Date.now();
  const reading = await link.call('now', () => link.store.now());
  const aheadMs = before - reading - link.store.clockResolutionMs;
  const offsetMs = Math.max(aheadMs, reading - Date.now());
  if (offsetMs < OFFSET_WARNING_MS) return { level: 'ok', message: "This host's clock agrees with the store's." };
  const side = aheadMs > 0 ? 'ahead of' : 'behind';
  const message = `This host's clock is ${formatMs(offsetMs)} ${side} the store's. Ticks follow the store's clock.`;
  return { level: 'warning', message };
}

async function hints(link: Link): Promise<Verdict> {
  const { store, runtime } = link;
  if (!store.watch) return { level: 'ok', message: 'This store has no hints, so nodes poll.' };
  const key = `${PROBE}-${runtime.uniqueId()}`;
  const heard = deferred();
  const unlisten = await link.listen(({ keys }) => keys?.includes(key) && heard.resolve());
  link.hint(key);
  const arrived = await settlesWithin(runtime, HINT_WAIT_MS, heard.promise);
  unlisten();
  if (arrived) return { level: 'ok', message: 'Hints arrive.' };
  return { level: 'warning', message: 'Hints do not arrive, so nodes poll. That is safe, but hand-overs are slower.' };
}

function health(status: Status): Finding[] {
  const { nodes, roles, jobs } = status;
  const { damaged, later } = unreadable(status);
  const finding = (check: string, level: Finding['level'], names: string[], good: string, bad: string): Finding => {
    if (names.length === 0) return { check, level: 'ok', message: good };
    const more = names.length > NAMED_AT_MOST ? ` and ${names.length - NAMED_AT_MOST} more` : '';
    return { check, level, message: `${bad}: ${names.slice(0, NAMED_AT_MOST).map(quote).join(', ')}${more}.` };
  };
  const names = <T extends { name: string }>(rows: T[], test: (row: T) => unknown) =>
    rows.filter(test).map((r) => r.name);
  const overdue = names(jobs, (job) => job.overdue);
  const why = jobs.some((job) => job.noSuccessSince)
    ? 'A due tick is unclaimed, or an expected success is late, for'
    : 'No node has claimed a due tick of';
  const disputed = names(jobs, (job) => job.mismatch.length);
  const orphaned = names(jobs, (job) => job.orphaned);
  const leaderless = [
    ...names(roles, (role) => !role.leader),
    ...names(status.shards, (set) => set.unowned.length),
    ...names(jobs, (job) => job.noReadyNode),
  ];
  const stuck = nodes.flatMap((node) => node.stuck.map(({ name }) => name));
  return [
    { check: 'nodes', level: nodes.length > 0 ? 'ok' : 'warning', message: `Live nodes: ${nodes.length}.` },
    finding('overdue', 'problem', overdue, 'No job is overdue.', why),
    finding('definitions', 'warning', disputed, 'Nodes agree on every job.', 'Nodes disagree on the definition of'),
    finding('orphans', 'warning', orphaned, 'Every job has a node.', 'No live node declares'),
    finding('leaders', 'warning', leaderless, 'Every role is led.', 'No node leads'),
    finding('stuck', 'warning', stuck, 'No work is stuck.', 'This work ignores its signal'),
    finding('records', 'problem', damaged.keys, 'No record is corrupt.', `These are ${damaged.advice}`),
    finding('release', 'problem', later.keys, 'No record is of a later release.', `These are ${later.advice}`),
  ];
}
