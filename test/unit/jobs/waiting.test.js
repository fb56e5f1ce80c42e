import { expect, test } from 'vitest';
import { START } from '../../support/world.js';
import { jobWorld } from './support.js';

test('a trigger reports the last attempt on each node, where two nodes have one name too', async () => {
  const world = jobWorld();
  const options = { cron: '@yearly', strategy: 'everywhere', retry: 1 };
  const failOnce = ({ attempt }) => attempt > 1 || Promise.reject(new Error('not yet'));
  const node = await world.start('twin', options, failOnce);
  await world.start('twin', options, failOnce);
  const { count, runs } = await world.wait(node.admin.trigger('j', { wait: true }));
  expect(count).toBe(2);
  expect(runs.map(({ attempt, outcome }) => `${attempt} ${outcome}`)).toEqual(['2 succeeded', '2 succeeded']);
});

test('a backfill of quick runs reports more of them than the history keeps', async () => {
  const world = jobWorld();
  const node = await world.start('a', { every: '1d' }, () => world.sleep(1));
  const range = { from: new Date(START - 600 * 86_400_000), to: new Date(START - 1) };
  const { count, runs } = await world.wait(node.admin.backfill('j', { ...range, wait: true }));
  expect([count, runs.length]).toEqual([600, 600]);
});
