// Every-second jobs on a fleet: how many ticks start, and how late.
import { setTimeout as sleep } from 'node:timers/promises';
import { findProgram } from '../../test/servers/process.js';
import { percentile, range, sum } from '../figures.js';
import { callAll, newCluster } from '../rig.js';
import { spread } from './leaders.js';

/** A tick that has not started this long after the window's last was due is not delivered. */
const GRACE_MS = 3000;
/** More ticks to let pass: pg-boss's first looks go back a minute for each schedule, and leave a backlog. */
const PG_BOSS_WARM_UP = 8;

export const node24 = () => findProgram('node', { conda: { folder: 'node24', packages: ['nodejs=24'] }, path: false });

async function redisCpuMs(server) {
  const info = (await server.command?.('INFO', 'cpu')) ?? '';
  return 1000 * sum([...info.matchAll(/^used_cpu_(?:sys|user):(\S+)/gm)].map(([, seconds]) => Number(seconds)));
}

/** The lateness of each tick that started, and the number of second starts. `guessed` ticks may be too recent. */
function tally(flat, { from, to }, guessed) {
  const runs = range(flat.length / 3).map((at) => flat.slice(3 * at, 3 * at + 3));
  const lateness = new Map();
  let twice = 0;
  for (let [job, tick, startedAt] of runs.sort((a, b) => b[1] - a[1])) {
    while (guessed && lateness.has(`${job}@${tick}`)) tick -= 1000;
    if (lateness.has(`${job}@${tick}`)) twice++;
    else lateness.set(`${job}@${tick}`, { tick, startedAt });
  }
  const counted = [...lateness.values()].filter(
    ({ tick, startedAt }) => tick >= from && tick < to && startedAt <= to - 1000 + GRACE_MS,
  );
  return { latenessMs: counted.map(({ tick, startedAt }) => startedAt - tick), twice };
}

export function ticks(store, subject, jobs, { processes = 3, nodesEach = 1 } = {}) {
  async function run(rig, { seconds, warmUp }) {
    const [server] = await rig.servers(store);
    const workers = range(processes).map(() => rig.worker('ticks.js', subject === 'pg-boss' ? node24() : undefined));
    const fleet = { subject, url: server.url, cluster: newCluster(), jobs, processes, nodesEach };
    await Promise.all(workers.map(({ call }, index) => call('connect', { ...fleet, index })));
    await callAll(workers, 'start');
    if (subject === 'soloist') await spread(workers, jobs);
    const joinCpuMs = sum(await callAll(workers, 'cpuMs')) + (await redisCpuMs(server));

    const from = (Math.ceil(Date.now() / 1000) + warmUp + (subject === 'pg-boss' ? PG_BOSS_WARM_UP : 0)) * 1000;
    const window = { from, to: from + seconds * 1000 };
    const [used, serverBefore] = await Promise.all([
      callAll(workers, 'measure', window),
      sleep(from - 500 - Date.now()).then(() => redisCpuMs(server)),
    ]);
    const serverCpuMs = (await redisCpuMs(server)) - serverBefore;
    const due = jobs * seconds;
    while (Date.now() < window.to - 1000 + GRACE_MS && sum(await callAll(workers, 'count')) < due) await sleep(100);

    const { latenessMs, twice } = tally((await callAll(workers, 'runs')).flat(), window, subject === 'pg-boss');
    return {
      delivered: latenessMs.length / due,
      twice,
      p50Ms: percentile(latenessMs, 0.5),
      p99Ms: percentile(latenessMs, 0.99),
      rssMb: Math.max(...used.map(({ rssBytes }) => rssBytes)) / 1e6,
      cpuMsPerSecond: (sum(used.map(({ cpuMs }) => cpuMs)) + serverCpuMs) / seconds,
      redisCpuMsPerSecond: serverCpuMs / seconds,
      joinCpuMs,
    };
  }
  return { id: `${jobs} jobs, ${processes * nodesEach} nodes, ${store}, ${subject}`, run };
}
