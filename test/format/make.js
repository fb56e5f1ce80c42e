// Made the fixtures of format 1: `node test/format/make.js STORE`, after a build. It overwrites none, as they stand
// for data that users already have. A later format gets a folder of its own.
import { writeFileSync } from 'node:fs';
import { connect } from '../../dist/index.js';
import { until } from '../servers/process.js';
import { CLUSTER, fixture, JOB, LOCK, lasting, ROLE, SCHEDULE } from './contents.js';
import { KINDS, layoutsOf, RAW } from './raw.js';

async function make(name, server) {
  const raw = RAW[name];
  // A century, so that the sessions are live whenever the fixture is opened.
  const options = { store: raw.url?.(server) ?? server.url, cluster: CLUSTER, ttl: 100 * 365 * 86_400_000 };
  const [main, spare] = [await connect({ ...options, node: 'main' }), await connect({ ...options, node: 'spare' })];
  const { admin } = main;
  const tokens = {};

  await spare.role(ROLE).ready;
  await admin.drain('spare');
  const role = main.role(ROLE);
  await role.ready;
  await admin.pin(ROLE, 'main');
  tokens.role = (await until(() => role.term)).token;
  tokens.lock = (await main.lock(LOCK)).token;
  void spare.lock(LOCK);

  await main.schedule(JOB, SCHEDULE, async (run) => {
    tokens.run = run.token;
    if (run.reason === 'trigger') await new Promise(() => {});
    if (run.scheduledAt.getUTCHours() === 7) {
      run.report({ exitCode: 3, output: 'line "one"\nlíne two\n' });
      throw new Error("the ledger's closed");
    }
  }).ready;
  await admin.pause(JOB);
  await admin.backfill(JOB, { from: '2024-01-01T00:00:00Z', to: '2024-01-01T23:00:00Z', wait: true });
  // This run never ends, so the three after it stay in the queue.
  await admin.trigger(JOB);
  await until(async () => (await admin.status()).jobs[0].running.length === 1);
  await admin.backfill(JOB, { from: '2024-02-01T00:00:00Z', to: '2024-02-01T02:00:00Z' });
  await until(async () => (await admin.status()).locks[0].waiters.length === 1);

  const expected = { tokens, status: lasting(await admin.status()), history: await admin.history(JOB) };
  writeFileSync(fixture(raw.file), await raw.dump(server), { flag: 'wx' });
  writeFileSync(fixture(`${name}.expected.json`), `${JSON.stringify(expected)}\n`, { flag: 'wx' });
}

const names = layoutsOf(process.argv[2]);
if (names.length === 0) throw new Error(`Name a store: ${KINDS.join(', ')}.`);
const server = await RAW[names[0]].start();
for (const name of names) await make(name, server);
await server.stop();
process.exit();
