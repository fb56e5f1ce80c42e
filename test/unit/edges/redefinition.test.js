import { expect, test } from 'vitest';
import { aborted } from '../../support/world.js';
import { jobWorld } from '../jobs/support.js';

test('a job that goes from everywhere to leader and back replays no tick', async () => {
  const world = jobWorld();
  const node = await world.join('a');
  for (const strategy of ['everywhere', 'leader', 'everywhere']) {
    const job = world.schedule(node, { every: '1s', catchUp: 'all', strategy });
    await world.advance('3100ms');
    await world.wait(job.stop());
  }
  expect(world.ticks()).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9]);
});

test('a callback that leads once does not end a campaign that began after it was stopped', async () => {
  const world = jobWorld();
  const node = await world.join('a');
  let terms = 0;
  const role = node.lead('r', { requeue: false }, (term) => ++terms && aborted(term).then(() => world.sleep(1000)));
  await world.wait(role.ready);
  void role.stop();
  void role.start();
  await world.advance('3s');
  expect([terms, role.isLeader]).toEqual([2, true]);
});

test('a job that is declared during an outage accounts for its ticks from then', async () => {
  const world = jobWorld();
  const node = await world.join('a');
  node.cut();
  world.schedule(node, { every: '10s' });
  await world.advance('35s');
  node.heal();
  await world.advance('4s');
  expect(await world.history(node)).toEqual(['10 missed ×2', '30 succeeded']);
});
