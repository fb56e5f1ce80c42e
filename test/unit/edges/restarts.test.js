import { expect, test } from 'vitest';
import { jobWorld } from '../jobs/support.js';

test('an everywhere job forgets sessions that ended before this node began, and accounts for their ticks', async () => {
  const world = jobWorld();
  const options = { every: '1s', strategy: 'everywhere', overlap: 'queue' };
  for (let restarts = 0; restarts < 3; restarts++) {
    const node = await world.start('a', options, () => world.sleep(2500));
    await world.advance('2200ms');
    await world.wait(node.close());
  }
  const node = await world.start('a', options);
  await world.advance('1s');
  const [{ value }] = await world.wait((await world.store()).get(['jobs/j']));
  const { lanes, queue } = JSON.parse(value);
  expect({ lanes: Object.keys(lanes).length, queue }).toEqual({ lanes: 1, queue: undefined });
  expect(await world.history(node)).toContain('2 missed');
});
