// A store that loses all its data.
import { describe, expect, test } from 'vitest';
import { deferred } from '../../../src/base/deferred.js';
import { down, START } from '../../support/world.js';
import { jobWorld } from '../jobs/support.js';
import { at, old, plant, startAll, stored, writesTo } from './support.js';

const FLEETS = ['leader', 'race', 'everywhere'].flatMap((strategy) => [
  [strategy, 'a', false],
  [strategy, 'abc', true],
  [strategy, 'abc', false],
]);

const saysLost = async (world, node) =>
  (await world.wait(node.admin.history('j'))).some(({ error }) => error?.includes('the store lost'));

describe.each(FLEETS)('under %s, on nodes %s (hints: %s)', (strategy, names, hints) => {
  async function fleet(job) {
    const world = jobWorld();
    const nodes = await startAll(world, names, { ...job, strategy }, { hints });
    await world.advance('65s');
    return { world, nodes };
  }

  test('each node says so, and the pause is put back, twice over', async () => {
    const { world, nodes } = await fleet({ every: '1m' });
    const told = [];
    for (const node of nodes) node.on('warning', ({ lostData }) => lostData && told.push(node.node));
    await world.wait(nodes[0].admin.pause('j'));
    await world.advance('2s');
    for (let wipes = 0; wipes < 2; wipes++) {
      world.server.wipe();
      await world.advance('2m');
      expect(told.splice(0).sort()).toEqual([...names]);
      expect(await saysLost(world, nodes[0])).toBe(true);
    }
    expect(new Set(world.ticks())).toEqual(new Set([60]));
    await world.wait(nodes[0].admin.resume('j'));
    await world.advance('1m');
    expect(new Set(world.ticks())).toEqual(new Set([60, 360]));
  });

  test.each([{ delay: '24h' }, at(30)])('%j does not run again', async (job) => {
    const { world, nodes } = await fleet(job);
    const ran = world.runs.length;
    world.server.wipe();
    await world.advance('2m');
    expect([ran > 0, world.runs.length, await saysLost(world, nodes[0])]).toEqual([true, ran, true]);
  });

  test.each([1, 8])('a tick that comes %i s after the wipe is run once or recorded', async (seconds) => {
    const { world, nodes } = await fleet({ every: '1m', catchUp: 'all' });
    await world.advance((120 - seconds) * 1000 - world.now());
    world.server.wipe();
    await world.advance('80s');
    const ran = world.runs.map(({ node, tick }) => (strategy === 'everywhere' ? `${tick} ${node}` : tick));
    expect(new Set(ran).size).toBe(ran.length);
    const ticks = (await world.wait(nodes[0].admin.history('j'))).filter(({ count }) => count > 0);
    expect(new Set(ticks.map(({ scheduledAt }) => scheduledAt.slice(14, 19)))).toEqual(
      new Set(['01:00', '02:00', '03:00']),
    );
  });
});

test.each([{ delay: '24h' }, at(30)])(
  'a follower whose leader died with the store does not run %j again',
  async (job) => {
    const world = jobWorld();
    const [a, b] = await startAll(world, 'ab', { ...job, prefer: ['a'] });
    await world.advance('65s');
    a.freeze();
    world.server.wipe();
    await world.advance('2m');
    expect([world.runs.length, await saysLost(world, b)]).toEqual([1, true]);
  },
);

test('a pause is put back though the replies to that are lost', async () => {
  const world = jobWorld();
  const [a] = await startAll(world, 'a', { every: '1m' });
  await world.wait(a.admin.pause('j'));
  await world.advance('2s');
  let lost = 0;
  a.link.intercept = async (operation, args, send) => {
    const result = await send();
    if (writesTo('jobs/', operation, args) && lost++ < 3) throw down();
    return result;
  };
  world.server.wipe();
  await world.advance('3m');
  expect([world.runs, await saysLost(world, a)]).toEqual([[], true]);
});

test.each([
  ['a newcomer', () => ({})],
  ['a node of the first release', old],
])('a pause is put back into a record that %s has made', async (_, build) => {
  const world = jobWorld();
  const [a] = await startAll(world, 'a', { every: '1m' });
  await world.wait(a.admin.pause('j'));
  await world.advance('2s');
  world.server.wipe();
  await startAll(world, 'b', { every: '1m' }, build());
  await world.advance('3m');
  expect([world.runs, await saysLost(world, a)]).toEqual([[], true]);
});

test("a pause is put back into the first release's new record, though the node reads that before it rejoins", async () => {
  const world = jobWorld();
  const [first] = await startAll(world, 'o', { every: '1m' }, old());
  await world.advance('65s');
  const [a] = await startAll(world, 'a', { every: '1m' });
  await world.wait(first.close());
  await world.wait(a.admin.pause('j'));
  await world.advance('2s');
  const { spec, cursor } = JSON.parse((await stored(world, 'jobs/j')).value);
  world.server.wipe();
  await plant(world, 'jobs/j', { spec, cursor, page: 0, log: [[cursor + 1, 'succeeded', 'o', 0, 0, 1]] });
  await (await world.store()).announce(['jobs/j']);
  await world.advance('3m');
  expect([world.ticks(), (await world.status(a)).paused]).toEqual([[60], true]);
});

test('a node that has known only the new record does not keep a pause from being put back', async () => {
  const world = jobWorld();
  const [a] = await startAll(world, 'a', { every: '1h', strategy: 'race' });
  await world.wait(a.admin.pause('j'));
  await world.advance('2s');
  const b = await world.join('b');
  a.freeze();
  world.server.wipe();
  await plant(world, 'jobs/j', {
    spec: { everyMs: 3_600_000 },
    cursor: START,
    page: 0,
    log: [],
    createdAt: START + 3000,
  });
  world.schedule(b, { every: '1h', strategy: 'race' });
  await world.advance('30s');
  expect(await saysLost(world, b)).toBe(true);
  a.thaw();
  await world.advance('30s');
  expect((await world.status(b)).paused).toBe(true);
});

test('a node that wakes late does not put back a pause that has been lifted since', async () => {
  const world = jobWorld();
  const [a, b] = await startAll(world, 'ab', { every: '1m', strategy: 'race' });
  await world.wait(a.admin.pause('j'));
  await world.advance('2s');
  b.freeze();
  world.server.wipe();
  await world.advance('30s');
  expect((await world.status(a)).paused).toBe(true);
  await world.wait(a.admin.resume('j'));
  b.thaw();
  await world.advance('40s');
  expect(world.ticks()).toEqual([60]);
});

test.each([true, false])('pins and drains are put back (hints: %s)', async (hints) => {
  const world = jobWorld();
  const [a] = await startAll(world, 'abc', { every: '1m', prefer: ['a'] }, { hints });
  await world.wait(a.admin.pin('j', 'c', { strict: true }));
  await world.wait(a.admin.drain('b'));
  await world.advance('2s');
  world.server.wipe();
  await world.advance('65s');
  const { nodes, jobs } = await world.wait(a.admin.status());
  expect(nodes.map(({ drained }) => drained)).toEqual([false, true, false]);
  expect(jobs).toMatchObject([{ leader: 'c', pin: { node: 'c', strict: true } }]);
  expect(world.runs).toMatchObject([{ node: 'c' }]);
});

test.each(['leader', 'race', 'everywhere'])(
  'under %s, a pause outlasts a return to an old snapshot',
  async (strategy) => {
    const world = jobWorld();
    const [a] = await startAll(world, 'a', { every: '1m', catchUp: 'all', strategy });
    const snapshot = await stored(world, 'jobs/j');
    await world.advance('65s');
    await world.wait(a.admin.pause('j'));
    await world.advance('2s');
    await plant(world, 'jobs/j', snapshot.value);
    await world.advance('2m');
    expect([world.ticks(), (await world.status(a)).paused, await saysLost(world, a)]).toEqual([[60], true, true]);
  },
);

test('under everywhere, a node repeats no tick when another puts back an older record', async () => {
  const world = jobWorld();
  const [a, b] = await startAll(world, 'ab', { every: '1m', strategy: 'everywhere' }, { hints: false });
  await world.advance(59_900 - world.now());
  b.freeze();
  await world.advance(300);
  const withoutB = await stored(world, 'jobs/j');
  b.thaw();
  await world.advance('1s');
  await plant(world, 'jobs/j', withoutB.value);
  await world.wait(a.admin.resume('j'));
  await world.advance('5s');
  expect(world.runs.map(({ node }) => node)).toEqual(['a', 'b']);
});

describe('under everywhere, a delay still counts from a run in progress', () => {
  const job = { delay: '24h', strategy: 'everywhere' };
  const slow = () => new Promise(() => {});

  test('when another node puts back a record that shows the run', async () => {
    const world = jobWorld();
    const b = await world.start('b', job, slow);
    await world.advance('5s');
    const a = await world.start('a', job);
    await world.advance('5s');
    // Both act on the job's record before they know that their sessions are gone.
    for (const { link } of [a, b])
      link.intercept = (call, _args, send) => (/^(get|write)$/.test(call) ? send() : slow());
    b.freeze();
    world.server.wipe();
    await (await world.store()).announce(['jobs/j']);
    await world.advance('1s');
    expect(await stored(world, 'jobs/j')).toBeDefined();
    b.thaw();
    await (await world.store()).announce(['jobs/j']);
    await world.advance('1s');
    expect(world.runs.map(({ node }) => node)).toEqual(['b', 'a']);
  });

  test('when the record that comes back is from before the run', async () => {
    const world = jobWorld();
    const a = await world.start('a', job, slow);
    await world.advance('1s');
    const { running, lanes, ...record } = JSON.parse((await stored(world, 'jobs/j')).value);
    await plant(world, 'jobs/j', { ...record, lanes: { [running[0].lane]: { cursor: running[0].at - 1 } } });
    await (await world.store()).announce(['jobs/j']);
    await world.advance('5s');
    expect([world.runs.length, await saysLost(world, a)]).toEqual([1, true]);
  });
});

test.each([
  ['is put back by this node', undefined],
  ["is a newcomer's", { createdAt: START + 2000 }],
  ['is put back by a node that knew less', { restored: 1_000_000, paused: true }],
])('a paused delay counts from a run that a wipe cut short, when its record %s', async (_, other) => {
  const world = jobWorld();
  const untilAborted = ({ signal }) => new Promise((resolve) => signal.addEventListener('abort', resolve));
  const a = await world.start('a', { delay: '10m', strategy: 'race' }, untilAborted);
  await world.advance('1s');
  await world.wait(a.admin.pause('j'));
  await world.advance('1s');
  const { running, paused, ...record } = JSON.parse((await stored(world, 'jobs/j')).value);
  world.server.wipe();
  if (other) await plant(world, 'jobs/j', { ...record, ...other });
  await world.advance('1m');
  await world.wait(a.admin.resume('j'));
  await world.advance('1m');
  expect(world.runs).toHaveLength(1);
  await world.advance('10m');
  expect(world.runs).toHaveLength(2);
});

/** A snapshot brings back the record's revision too. */
async function returnTo(world, node, snapshot) {
  await plant(world, 'jobs/j', snapshot.value);
  const rewind = (found) => (found?.value === snapshot.value ? { ...found, revision: snapshot.revision } : found);
  node.link.intercept = async (operation, _args, send) => (operation === 'get' ? (await send()).map(rewind) : send());
  await (await world.store()).announce(['jobs/j']);
}

describe('after a return to a snapshot', () => {
  const job = { every: '1m', retry: { attempts: 3, backoff: '10s' } };
  const attempts = (world) => world.runs.filter(({ tick }) => tick === 60).map(({ attempt }) => attempt);
  const failsOnce = ({ attempt }) => attempt > 1 || Promise.reject(new Error('not yet'));

  test.each(['20s', '90s'])('a retry that it has queued does not run again, %s on', async (later) => {
    const world = jobWorld();
    const a = await world.start('a', job, failsOnce);
    await world.advance(61_000 - world.now());
    const snapshot = await stored(world, 'jobs/j');
    await world.advance(later);
    await returnTo(world, a, snapshot);
    await world.advance('20s');
    expect([attempts(world), await saysLost(world, a)]).toEqual([[1, 2], true]);
  });

  test.each([
    ['in progress', 61_000, '4s'],
    ['queued', 65_000, '10s'],
  ])('the retries go on from an attempt that it has %s', async (_, takenAt, later) => {
    const world = jobWorld();
    const { promise, resolve } = deferred();
    const a = await world.start('a', job, () => promise.then(() => Promise.reject(new Error('never'))));
    const failed = [];
    a.on('runFailed', ({ attempt }) => failed.push(attempt));
    await world.advance(61_000 - world.now());
    if (takenAt > 61_000) resolve();
    await world.advance(takenAt - world.now());
    const snapshot = await stored(world, 'jobs/j');
    resolve();
    await world.advance(later);
    await returnTo(world, a, snapshot);
    await world.advance(115_000 - world.now());
    expect([attempts(world), failed]).toEqual([[1, 2, 3], [3]]);
  });

  test('a run that it shows in progress does not start again', async () => {
    const world = jobWorld();
    const { promise, resolve } = deferred();
    const a = await world.start('a', job, () => promise);
    await world.advance(61_000 - world.now());
    const snapshot = await stored(world, 'jobs/j');
    resolve();
    await world.advance('5s');
    await returnTo(world, a, snapshot);
    await world.advance('1m');
    expect([world.ticks(), await saysLost(world, a)]).toEqual([[60, 120], true]);
  });

  test('of the ticks that it has queued, those still owed run in turn, and no others', async () => {
    const world = jobWorld();
    const ends = [];
    const a = await world.start('a', { every: '1m', overlap: 'queue' }, () => new Promise((end) => ends.push(end)));
    const finish = async (count) => {
      for (let run = 0; run < count; run++) {
        ends.shift()?.();
        await world.advance('2s');
      }
    };
    await world.advance(301_000 - world.now());
    const snapshot = await stored(world, 'jobs/j');
    await finish(2);
    await returnTo(world, a, snapshot);
    await world.advance('2s');
    expect(world.ticks()).toEqual([60, 120, 180]);
    await finish(6);
    expect(world.ticks()).toEqual([60, 120, 180, 240, 300]);
  });

  test('a retry that is still owed is run', async () => {
    const world = jobWorld();
    const a = await world.start('a', job, failsOnce);
    await world.advance(61_000 - world.now());
    const snapshot = await stored(world, 'jobs/j');
    await world.wait(a.admin.pause('j'));
    await world.advance('1s');
    await returnTo(world, a, snapshot);
    await world.advance('1s');
    await world.wait(a.admin.resume('j'));
    await world.advance('20s');
    expect([attempts(world), await saysLost(world, a)]).toEqual([[1, 2], true]);
  });
});

test('a pause outlasts a return to a snapshot, though no tick has come since that was taken', async () => {
  const world = jobWorld();
  const [a] = await startAll(world, 'a', { every: '1m' });
  const snapshot = await stored(world, 'jobs/j');
  await world.wait(a.admin.pause('j'));
  await world.advance('2s');
  await returnTo(world, a, snapshot);
  await world.advance('2m');
  expect([world.ticks(), await saysLost(world, a)]).toEqual([[], true]);
});

test.each([{ delay: '24h' }, at(30)])('a command that finds no record does not make %j run again', async (job) => {
  const world = jobWorld();
  const [a, b] = await startAll(world, 'ab', { ...job, prefer: ['a'] });
  await world.advance('65s');
  a.freeze();
  world.server.wipe();
  await world.advance('18s');
  expect(await stored(world, 'jobs/j')).toBeUndefined();
  await world.wait(b.admin.pause('j'));
  await world.advance('30s');
  expect((await world.status(b)).paused).toBe(true);
  await world.wait(b.admin.resume('j'));
  await world.advance('1m');
  expect([world.runs.length, await saysLost(world, b)]).toEqual([1, true]);
});

test('a pause is put back by a node that reads an older copy of the record before it has rejoined', async () => {
  const world = jobWorld();
  const [a, b] = await startAll(world, 'ab', { every: '1h', strategy: 'race' });
  b.cut();
  await world.wait(a.admin.pause('j'));
  await world.advance('1s');
  a.cut();
  world.server.wipe();
  b.heal();
  await world.advance('30s');
  expect((await world.status(b)).paused).toBe(false);
  a.link.intercept = (operation, _args, send) => (operation === 'openSession' ? Promise.reject(down()) : send());
  await world.advance('5s');
  a.heal();
  await world.advance('10s');
  expect((await world.status(b)).paused).toBe(true);
});

describe.each([{ delay: '24h' }, at(30)])('when a newcomer to the empty store repeats %j', (job) => {
  test.each([
    ['is still at it', '40s'],
    ['has queued its retry', '1s'],
  ])('and %s as a node that knew comes back, no attempt follows', async (_, takes) => {
    const world = jobWorld();
    const options = { ...job, strategy: 'race', retry: { attempts: 2, backoff: '50s' } };
    const attempts = [];
    const a = await world.start('a', options, ({ attempt }) => void attempts.push(`a ${attempt}`));
    await world.advance('65s');
    a.cut();
    world.server.wipe();
    await world.start('b', options, async ({ attempt }) => {
      attempts.push(`b ${attempt}`);
      await world.sleep(Number.parseInt(takes, 10) * 1000);
      throw new Error('no');
    });
    await world.advance('2s');
    a.heal();
    await world.advance('5m');
    expect(attempts).toEqual(['a 1', 'b 1']);
  });

  test.each([true, false])('and fails, it says that it will not retry (hints: %s)', async (hints) => {
    const world = jobWorld();
    const options = { ...job, strategy: 'race', retry: { attempts: 2 } };
    const a = await world.start('a', options);
    await world.advance('65s');
    a.cut();
    world.server.wipe();
    const fail = () => world.sleep(40_000).then(() => Promise.reject(new Error('no')));
    const b = await world.start('b', options, fail, { hints });
    const told = [];
    b.on('runEnded', ({ outcome, willRetry }) => told.push([outcome, willRetry]));
    b.on('runFailed', ({ attempt }) => told.push(attempt));
    a.heal();
    await world.advance('5m');
    expect(told).toEqual([['failed', false], 1]);
  });

  test('with a claim that never started, that is not run', async () => {
    const world = jobWorld();
    const options = { ...job, strategy: 'race' };
    const a = await world.start('a', options);
    await world.advance('65s');
    a.cut();
    world.server.wipe();
    const b = await world.join('b', { ttl: '2m' });
    b.link.intercept = async (operation, [writes], send) => {
      if (operation !== 'write' || !writes.some(({ value }) => value?.includes('"running"'))) return send();
      await send();
      b.cut();
      throw down();
    };
    let runs = 0;
    b.schedule('j', options, () => runs++);
    await world.advance('2s');
    a.heal();
    await world.advance('30s');
    b.heal();
    await world.advance('5m');
    expect([world.runs.length, runs]).toEqual([1, 0]);
  });
});

describe.each([{ delay: '1h' }, at(3600)])('when a node that missed the last run of %j is the first back', (job) => {
  test.each([
    ['is still at it', 100_000],
    ['has queued its retry', 1000],
  ])('and a newcomer that repeats it %s, the node that knew lets no attempt follow', async (_, takesMs) => {
    const world = jobWorld();
    const options = { ...job, strategy: 'race', retry: { attempts: 2, backoff: '100s' } };
    const [a, c] = await startAll(world, 'ac', options);
    await world.advance('59m');
    c.cut();
    await world.advance('2m');
    a.cut();
    world.server.wipe();
    world.runs.length = 0;
    await world.start('b', options, () => world.sleep(takesMs).then(() => Promise.reject(new Error('no'))));
    c.heal();
    await world.advance('30s');
    expect(await saysLost(world, c)).toBe(true);
    a.heal();
    await world.advance('5m');
    expect(world.runs).toMatchObject([{ node: 'b', attempt: 1 }]);
  });
});
