// Timers on real servers and processes, under real faults.
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import pg from 'pg';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/index.js';
import { startMongodb } from '../servers/mongodb.js';
import { startPostgres } from '../servers/postgres.js';
import { launch, tempFolder, until } from '../servers/process.js';
import { startRedis } from '../servers/redis.js';
import { startRelay } from '../servers/relay.js';
import { openStore } from '../support/open-store.js';
import { useServer } from '../support/server.js';
import { all } from '../unit/timers/support.js';

const NODE = fileURLToPath(new URL('node.js', import.meta.url));
const many = (count, options) => Array.from({ length: count }, (_, index) => ({ key: `k${index}`, in: 0, ...options }));

async function createFleet(server) {
  const name = randomUUID();
  const file = join(tempFolder({ runs: '' }), 'runs');
  const client = await connect({ store: server.url, cluster: name, ttl: '30s' });
  onTestFinished(() => client.close());
  const timers = client.timers('t');
  const status = async () => (await client.admin.status()).timers[0];
  const lines = (wanted) =>
    readFileSync(file, 'utf8')
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line))
      .filter(({ event }) => !wanted || event === wanted);
  function start(node, url = server.url) {
    const child = launch(process.execPath, [NODE, url, name, node, file]);
    onTestFinished(() => child.stop());
    return child;
  }
  return {
    timers,
    lines,
    start,
    async startAll(names, url) {
      const children = names.map((node) => start(node, url));
      await until(async () => (await status()).handlers.length === names.length);
      return children;
    },
    /** Waits until nothing is stored. Each key has then ended well, and no attempt has started twice. */
    async expectDone(keys) {
      await until(async () => (await all(timers.list())).length === 0, 'every timer to have run', 50_000);
      expect(new Set(lines('end').map(({ key }) => key))).toEqual(new Set(keys));
      const starts = lines('start').map(({ id, attempt }) => `${id} ${attempt}`);
      expect(new Set(starts).size).toBe(starts.length);
    },
  };
}

test('doctor warns that a Redis without persistence would lose timers, once there are some', async () => {
  const server = await startRedis({ settings: ['appendonly no'] });
  onTestFinished(() => server.stop());
  const node = await connect({ store: server.url });
  onTestFinished(() => node.close());
  const warnings = async () => (await node.admin.doctor()).filter(({ check }) => check === 'timer-persistence');
  expect(await warnings()).toEqual([]);
  await node.timers('t').set('k', { in: '1d' });
  expect(await warnings()).toMatchObject([{ level: 'warning', message: expect.stringContaining('never run') }]);
});

describe.each([
  ['PostgreSQL', () => startPostgres({ durable: true })],
  ['MongoDB', startMongodb],
  ['Redis', startRedis],
])('%s', (kind, startServer) => {
  const server = useServer(startServer);

  test('the one-offs of a node that is killed run again on another, under the same ids', async () => {
    const { timers, lines, start, startAll, expectDone } = await createFleet(server);
    const [victim] = await startAll(['a']);
    const hanging = many(10, { data: { hangs: true } });
    await timers.setMany(hanging);
    await until(() => lines('start').length >= 10);
    start('b');
    await victim.stop('SIGKILL');
    await expectDone(hanging.map(({ key }) => key));
    for (const first of lines('start').slice(0, 10)) {
      const again = lines('end').find(({ id }) => id === first.id);
      expect([again.attempt > 1, again.token > first.token]).toEqual([true, true]);
    }
  });

  test('lost replies and a crash of the store lose no timer, and no link of a chain', async () => {
    const relay = await startRelay(server.port);
    onTestFinished(() => relay.stop());
    const { timers, lines, startAll, expectDone } = await createFleet(server);
    await startAll(['a', 'b'], server.urlVia(relay.port));
    const work = [...many(600, { data: { ms: 100 } }), { key: 'chain', at: new Date(0), data: { links: 20 } }];
    await timers.setMany(work);
    const progress = (count) => until(() => lines('end').length >= count);
    for (const count of [40, 120]) {
      await progress(count);
      relay.dropReplies();
      // The length of the fault, which lets results land unanswered.
      await sleep(200);
      relay.heal();
      relay.reset();
    }
    await progress(240);
    await server.kill();
    await server.restart();
    await expectDone(work.map(({ key }) => key));
    expect(new Set(lines('start').flatMap(({ data }) => data.links ?? [])).size).toBe(21);
  });

  test('a set or a delete that races a claim is never undone, and runs of one key never overlap', async () => {
    const { timers, lines, startAll } = await createFleet(server);
    await startAll(['a', 'b']);
    const keys = many(20).map(({ key }) => key);
    const race = async (key, index) => {
      for (let round = 0; round < 15 || (round < 2000 && lines('start').length < 40); round++) {
        await timers.set(key, { ...(round % 2 ? { in: 0 } : { every: 5 }), data: { ms: 10, round } });
        await sleep((round * index) % 25);
        if (round % 3 === 0) await timers.delete(key);
      }
      await (index % 2 ? timers.delete(key) : timers.set(key, { in: '1d', data: 'last' }));
    };
    await Promise.all(keys.map(race));
    await until(async () => (await all(timers.list({ state: 'waiting' }))).length === 10);
    expect(lines('start').length).toBeGreaterThanOrEqual(40);
    await until(async () =>
      (await all(timers.list())).every(({ state, data }) => state === 'waiting' && data === 'last'),
    );
    for (const key of keys) {
      const own = lines().filter((line) => line.key === key);
      // A run notes its end only while it is valid, so an end directly follows its own start.
      const ends = own.flatMap((line, index) => (line.event === 'end' ? [[own[index - 1].token, line.token]] : []));
      expect(ends.filter(([started, ended]) => started !== ended)).toEqual([]);
      const rounds = own.map(({ data }) => data.round);
      expect(rounds).toEqual(rounds.toSorted((a, b) => a - b));
    }
    expect(await all(timers.list())).toHaveLength(10);
  });

  if (kind === 'PostgreSQL')
    test('a create that waits for a deletion gets a revision above it', async () => {
      const store = await openStore(server.url, { cluster: 'waits' });
      const create = (key) => ({ key, version: undefined, value: 'v', to: { lane: '0', at: 1 } });
      await store.write([create('timers/t/a')]);
      const other = new pg.Client(server.url);
      await other.connect();
      onTestFinished(() => other.end());
      const floor = 2 ** 52;
      await other.query(`BEGIN; DELETE FROM soloist_timers WHERE cluster = 'waits' AND name = 'timers/t/a';
      INSERT INTO soloist_counters VALUES ('waits', 'floor0', ${floor})`);
      const writing = store.write([create('timers/t/a'), create('timers/t/b')]);
      await until(async () => (await other.query('SELECT FROM pg_locks WHERE NOT granted')).rowCount > 0);
      await other.query('COMMIT');
      const revisions = (stamps) => stamps.map(({ revision }) => revision);
      expect(revisions(await writing)).toEqual([floor + 1, floor + 1]);
      expect(revisions(await store.get(['timers/t/a', 'timers/t/b']))).toEqual([floor + 1, floor + 1]);
    });

  // Six deaths take six ttls, and the store plays no part in counting them.
  if (kind !== 'Redis') return;
  test('a handler that kills its process is given up, and the timers beside it run', { timeout: 120_000 }, async () => {
    const { timers, lines, start } = await createFleet(server);
    await timers.setMany([...many(5, { at: new Date(0), in: undefined, data: { ms: 50 } }), { key: 'poison', in: 0 }]);
    let node;
    const settled = async () => {
      if (!node || node.child.signalCode || node.child.exitCode) node = start('a');
      const left = await all(timers.list());
      return left.every(({ state }) => state === 'failed') && left;
    };
    const left = await until(settled, 'the poison to be given up', 110_000);
    expect(left).toMatchObject([{ key: 'poison', last: { outcome: 'abandoned', attempt: 6 } }]);
    expect(new Set(lines('end').map(({ key }) => key)).size).toBe(5);
  });
});
