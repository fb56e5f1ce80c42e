// Prunes that meet nodes which are away, starting, or of the first release.
import { describe, expect, test } from 'vitest';
import { down } from '../../support/world.js';
import { jobWorld } from '../jobs/support.js';
import { at, old, startAll, writesTo } from './support.js';

const STRATEGIES = ['leader', 'race', 'everywhere'];

async function retired(world, job = { every: '10s' }, lasting = '605s') {
  const [first] = await startAll(world, 'a', job);
  await world.advance(lasting);
  await world.wait(first.close());
  return world.join('operator');
}

describe.each(STRATEGIES)('under %s', (strategy) => {
  test.each([at(90), { cron: '30 1 * * * *' }, { every: '90s' }])(
    'pruning another job takes no tick of %j, declared during an outage',
    async (schedule) => {
      const world = jobWorld();
      const [a, operator] = [await world.join('a'), await world.join('operator')];
      const other = operator.schedule('other', { every: '10s' }, () => {});
      a.cut();
      world.schedule(a, { ...schedule, strategy });
      await world.advance('105s');
      await world.wait(other.stop());
      await world.advance('1s');
      expect((await world.wait(operator.admin.prune())).jobs).toEqual(['other']);
      a.heal();
      await world.advance('40s');
      expect(world.ticks()).toEqual([90]);
    },
  );

  describe.each([
    ['this release', 'a', () => ({})],
    ['this release', 'abc', () => ({})],
    ['the first release', 'a', old],
    ['the first release', 'abc', old],
  ])('a prune by %s while nodes %s are frozen', (_, names, build) => {
    async function pruneUnder(job, before) {
      const world = jobWorld();
      const nodes = await startAll(world, names, { ...job, strategy }, { hints: names === 'a' });
      const operator = await world.join('operator', build());
      await world.advance('65s');
      await world.wait(before?.(operator.admin) ?? Promise.resolve());
      await world.advance('2s');
      const ran = world.runs.length;
      for (const node of nodes) node.freeze();
      await world.advance('20s');
      expect((await world.wait(operator.admin.prune())).jobs).toEqual(['j']);
      for (const node of nodes.toReversed()) node.thaw();
      await world.advance('3m');
      return { world, nodes, ran };
    }

    test('lifts no pause', async () => {
      const { world, nodes, ran } = await pruneUnder({ every: '1m' }, (admin) => admin.pause('j'));
      expect(world.runs).toHaveLength(ran);
      expect((await world.status(nodes[0])).paused).toBe(true);
    });

    test.each([{ delay: '24h' }, at(30)])('does not run %j again', async (schedule) => {
      const { world, ran } = await pruneUnder(schedule);
      expect(ran).toBeGreaterThan(0);
      expect(world.runs).toHaveLength(ran);
    });
  });
});

describe.each([
  ['this release', () => ({})],
  ['the first release', old],
])('a node of %s', (release, build) => {
  // The first release does not clear the mark that precedes the second write, so only a claim of its own saves it.
  test.each(release === 'this release' ? [1, 2] : [1])(
    'that declares a job just before write %i of its prune keeps all its history',
    async (nth) => {
      const world = jobWorld();
      const operator = await retired(world);
      const b = await world.join('b', build());
      let writes = 0;
      operator.link.intercept = async (operation, args, send) => {
        if (writesTo('jobs/', operation, args) && ++writes === nth) await world.schedule(b, { every: '10s' }).ready;
        return send();
      };
      expect((await world.wait(operator.admin.prune())).jobs).toEqual([]);
      expect(await world.history(operator)).toHaveLength(60);
      await world.advance('10s');
      expect(world.ticks().slice(59)).toEqual([600, 610]);
    },
  );

  test('takes up a pruned job with no fault and no repeat, and a later prune spares it', async () => {
    const world = jobWorld();
    const operator = await retired(world);
    await world.wait(operator.admin.prune());
    const b = await world.start('b', { every: '10s', catchUp: 'all' }, undefined, build());
    await world.advance('200s');
    expect((await world.wait(operator.admin.prune())).jobs).toEqual([]);
    expect(world.ticks()).toEqual(Array.from({ length: 80 }, (_, index) => 10 * (index + 1)));
    const since = world.ticks().slice(60);
    expect((await world.history(operator)).slice(-20)).toEqual(since.map((tick) => `${tick} succeeded`));
    expect(b.errors).toEqual([]);
  });
});

test('a create that lands after the prune makes no tick repeat', async () => {
  const world = jobWorld();
  const job = { every: '10s', catchUp: 'all' };
  const [a, operator] = [await world.join('a'), await world.join('operator')];
  let create;
  a.link.intercept = (operation, args, send) => {
    if (create || !writesTo('jobs/', operation, args)) return send();
    create = send;
    return Promise.reject(down());
  };
  world.schedule(a, job);
  await world.advance('35s');
  await world.wait(a.close());
  await world.wait(operator.admin.prune());
  await create();
  await world.start('b', job);
  await world.advance('10s');
  expect(world.ticks()).toEqual([10, 20, 30, 40]);
});

test('a job that is declared again after its prune starts afresh', async () => {
  const world = jobWorld();
  const operator = await retired(world);
  await world.wait(operator.admin.pause('j'));
  await world.wait(operator.admin.prune());
  await world.advance('1m');
  await world.start('b', { every: '10s', catchUp: 'all' });
  await world.advance('10s');
  expect(await world.history(operator)).toEqual(['670 succeeded']);
});

test.each([
  ['is in progress', 60_000],
  ['has failed', 1000],
])('a delay that starts afresh keeps its retry, if it %s as a node from before comes back', async (_, takesMs) => {
  const world = jobWorld();
  const job = { delay: '24h', retry: { attempts: 2, backoff: '50s' } };
  const [a] = await startAll(world, 'a', job);
  await world.advance('5s');
  a.cut();
  const operator = await world.join('operator');
  await world.advance('30s');
  expect((await world.wait(operator.admin.prune())).jobs).toEqual(['j']);
  await world.advance('2s');
  await world.start('b', job, () => world.sleep(takesMs).then(() => Promise.reject(new Error('no'))));
  await world.advance('2s');
  a.heal();
  await world.advance('5m');
  expect(world.runs.map(({ attempt }) => attempt)).toEqual([1, 1, 2]);
});
