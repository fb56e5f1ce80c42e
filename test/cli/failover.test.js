import { describe, expect, test } from 'vitest';
import { startPostgres } from '../servers/postgres.js';
import { until } from '../servers/process.js';
import { startRedis } from '../servers/redis.js';
import { startSqlite } from '../servers/sqlite.js';
import { useServer } from '../support/server.js';
import { LIBRARY, sandbox } from './sandbox.js';

const TTL_MS = 3000;
/** A busy machine may stall any process for this long. */
const STALL_MS = 2000;

const TICK = `import { appendFileSync } from 'node:fs';
export default (run) => appendFileSync('log', [run.id, run.token, Date.now()].join(' ') + '\\n');`;

const FROZEN = `import { connect } from '${LIBRARY}';
const cluster = await connect({ cluster: process.env.SOLOIST_CLUSTER, ttl: ${TTL_MS} });
const role = cluster.role('r');
await new Promise((resolve) => role.on('granted', resolve));
console.log('before', role.isLeader);
process.kill(process.pid, 'SIGSTOP');
console.log('after', role.isLeader);
await cluster.close();`;

const CLOSES = `import { connect } from '${LIBRARY}';
const cluster = await connect({ cluster: process.env.SOLOIST_CLUSTER, ttl: '5m', shutdownTimeout: '5m' });
cluster.role('r');
await cluster.withLock('l', () => {});
await new Promise((resolve) => cluster.schedule('j', { every: '200ms' }, resolve));
await cluster.close();
console.log('closed');`;

describe.each([
  ['SQLite', startSqlite],
  ['Redis', startRedis],
  ['PostgreSQL', startPostgres],
])('on %s', (_name, start) => {
  const server = useServer(start);

  test('a killed leader is succeeded within the ttl and a second, and no tick runs twice', async () => {
    const config = { ttl: TTL_MS, rebalance: false, jobs: { tick: { every: '1s', module: './tick.mjs' } } };
    const box = sandbox({ 'soloist.yaml': JSON.stringify(config), 'tick.mjs': TICK }, server.url);
    const nodes = Object.fromEntries(await Promise.all(['a', 'b', 'c'].map(async (n) => [n, await box.join(n)])));
    const runs = () => box.lines('log').map((line) => line.split(' '));
    await box.written('log', runs().length + 1);
    const leader = await until(async () => (await box.status()).jobs[0].leader);
    await nodes[leader].stop('SIGKILL');
    const killedAt = Date.now();
    const before = runs().length;
    await box.written('log', before + 2);

    const all = runs();
    expect(Number(all[before][2]) - killedAt).toBeLessThan(TTL_MS + 1000 + STALL_MS);
    expect(new Set(all.map(([id]) => id)).size).toBe(all.length);
    const tokens = all.map(([, token]) => Number(token));
    expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
  });

  test('a leader frozen past its ttl knows it in its first statement', async () => {
    const box = sandbox({ 'frozen.mjs': FROZEN }, server.url);
    const frozen = box.node(['frozen.mjs']);
    await frozen.says(/before/);
    await until(async () => (await box.status()).nodes.length === 0);
    frozen.child.kill('SIGCONT');
    expect(await frozen.ended).toEqual({ code: 0, stdout: 'before true\nafter false\n', stderr: '' });
  });

  test('two nodes lead a role each, and either takes both without waiting for the ttl', async () => {
    const config = { ttl: '1m', rebalance: { after: '100ms' }, roles: { one: {}, two: {} } };
    const box = sandbox({ 'soloist.yaml': JSON.stringify(config) }, server.url);
    const leaders = async () => (await box.status()).roles.map(({ leader }) => leader).sort();
    const nodes = { a: await box.join('a') };
    for (const [leaves, stays] of ['ab', 'ba']) {
      nodes[stays] = await box.join(stays);
      await expect.poll(leaders).toEqual(['a', 'b']);
      expect(await nodes[leaves].stop('SIGTERM')).toMatchObject({ code: 0 });
      await expect.poll(leaders).toEqual([stays, stays]);
    }
  });

  test('a process exits by itself after close', async () => {
    const box = sandbox({ 'closes.mjs': CLOSES }, server.url);
    expect(await box.node(['closes.mjs']).ended).toEqual({ code: 0, stdout: 'closed\n', stderr: '' });
  });
});
