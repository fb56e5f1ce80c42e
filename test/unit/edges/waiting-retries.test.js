import { expect, test } from 'vitest';
import { jobWorld } from '../jobs/support.js';

const fail = () => Promise.reject(new Error('down'));

test('retries of overlapping runs do not pile up in the record, and their ticks wait', async () => {
  const world = jobWorld();
  let down = true;
  const options = { every: '100ms', overlap: 'allow', retry: { attempts: 2, backoff: '40s' } };
  await world.start('a', options, () => down && fail());
  await world.advance('30s');
  const [{ value }] = await world.wait((await world.store()).get(['jobs/j']));
  expect(JSON.parse(value).queue.length).toBeLessThan(110);

  down = false;
  await world.advance('25s');
  const ticks = new Set(world.ticks().filter((tick) => tick <= 50));
  expect(ticks.size).toBe(500);
});

test.each(['stops the job', 'is not ready'])('a racing node retries for one that %s meanwhile', async (how) => {
  const world = jobWorld();
  const options = { every: '1m', strategy: 'race', retry: { attempts: 2, backoff: '10s' } };
  const handler = (run) => run.attempt === 1 && world.sleep(2000).then(fail);
  const nodes = [await world.start('a', options, handler), await world.start('b', options, handler)];
  await world.advance('65s');
  const first = nodes.find(({ node }) => node === world.runs[0].node);
  if (how === 'stops the job') await world.wait(first.job.stop());
  else first.setReady(false);
  await world.advance('20s');
  expect(world.runs.map(({ attempt, at }) => [attempt, at])).toEqual([
    [1, 60],
    [2, 72],
  ]);
});
