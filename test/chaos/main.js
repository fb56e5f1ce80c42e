// Real faults on a real store. The seed fixes the order of the faults, not the timing of the processes.
import { mkdirSync, mkdtempSync, readdirSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { toMs } from '../../dist/base/duration.js';
import { judge } from './judge.js';
import { readEvents, runChaos } from './run.js';
import { STORES } from './stores.js';

const command = new Command('npm run chaos --')
  .addOption(new Option('--store <name>', 'the deployment to start').choices(Object.keys(STORES)).default('sqlite'))
  .option('--duration <time>', 'how long faults go on', '1m')
  .option('--seed <integer>', 'chooses the faults', '1')
  .option('--ttl <time>', "the nodes' ttl; faults come about one apart, and jobs tick in proportion", '3s')
  .option('--soak', 'add churn, and check that heap, timers, sockets and the store stay flat')
  .option('--out <folder>', 'an empty folder for the history (default: a new temporary one)')
  .option('--judge <folder>', 'run nothing, and judge the history in this folder')
  .parse();
const flags = command.opts();

async function run() {
  const { store, soak } = flags;
  const [seed, durationMs, ttlMs] = [Number(flags.seed), toMs(flags.duration, '--duration'), toMs(flags.ttl, '--ttl')];
  if (!Number.isInteger(seed)) command.error('--seed: this is not an integer.');
  const folder = flags.out ?? mkdtempSync(join(tmpdir(), `chaos-${store}-`));
  mkdirSync(folder, { recursive: true });
  if (readdirSync(folder).length > 0) command.error(`--out: ${folder} is not empty.`);
  console.error(`The history goes to ${folder}`);
  const server = await STORES[store]();
  try {
    await runChaos(server, folder, {
      store,
      seed,
      durationMs,
      ttlMs,
      soak,
      beatMs: Math.ceil(ttlMs / 5),
      gapMs: ttlMs,
    });
  } finally {
    await server.stop();
  }
  return folder;
}

// Exiting, unlike dying of a signal, stops the servers and nodes.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
const report = judge(readEvents(flags.judge ?? (await run())));
console.log(JSON.stringify(report, undefined, 2));
process.exitCode = report.violations.length > 0 ? 1 : 0;
