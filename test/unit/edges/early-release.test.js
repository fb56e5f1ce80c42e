import { expect, test } from 'vitest';
import { createWorld } from '../../support/world.js';

test.each([true, false])('after an early release, a nested withLock queues anew (reentrant: %s)', async (reentrant) => {
  const world = createWorld();
  const [a, b] = [await world.join('a'), await world.join('b')];
  const work = a.withLock('l', { reentrant }, async (outer) => {
    await outer.release();
    const other = await b.lock('l');
    void world.sleep(1000).then(() => other.release());
    return a.withLock('l', (inner) => ({ inner: inner.valid, other: other.valid, later: inner.token > other.token }));
  });
  expect(await world.wait(work)).toEqual({ inner: true, other: false, later: true });
});

test('a nested withLock never runs under a lost term, however often it is tried', async () => {
  const world = createWorld();
  const a = await world.join('a');
  const codes = [];
  const work = a.withLock('l', { reentrant: true, maxHold: '1s' }, async () => {
    await world.sleep(2000);
    for (let tries = 0; tries < 2; tries++) codes.push(await a.withLock('l', () => 'ran').catch(({ code }) => code));
  });
  await expect(world.wait(work)).rejects.toMatchObject({ code: 'SOLOIST_LOST' });
  expect(codes).toEqual(['SOLOIST_LOST', 'SOLOIST_LOST']);
});
