import { expect, test } from 'vitest';
import { jobWorld } from '../jobs/support.js';

test('a trigger of an everywhere job leaves out nodes that take no work', async () => {
  const world = jobWorld();
  const start = (name) => world.start(name, { every: '1h', strategy: 'everywhere' });
  const [a, , c] = [await start('a'), await start('b'), await start('c')];
  await world.wait(a.admin.drain('b'));
  c.setReady(false);
  await world.advance('1s');
  const { count, runs } = await world.wait(a.admin.trigger('j', { wait: true }), 5000);
  expect({ count, nodes: runs.map(({ node }) => node) }).toEqual({ count: 1, nodes: ['a'] });
});

test('an empty list names nothing to prune or to rebalance', async () => {
  const world = jobWorld();
  const a = await world.start('a', { every: '1s' });
  await world.wait(a.role('r').ready);
  await world.advance('3s');
  await world.wait(a.job.stop());
  await world.advance('1s');
  expect(await world.wait(a.admin.prune({ jobs: [] }))).toEqual({ jobs: [], roles: [], corrupt: [] });
  expect(await world.wait(a.admin.rebalance({ roles: [] }))).toEqual([]);
  expect((await world.wait(a.admin.prune())).jobs).toEqual(['j']);
});
