// What the release does to a shared lock's record when holders die or replies are lost, under the manual clock.
import { describe, expect, test } from 'vitest';
import { down } from '../support/world.js';
import { code, fleet } from '../unit/locks/support.js';
import { released } from './release.js';

const build = released().load();
const FORMS = [{ permits: 3 }, { shared: true }];

test.each(FORMS)('the release waits for each holder of %j as they die, and then needs no new node', async (form) => {
  const { world, a, b, c, ask } = await fleet();
  for (const node of [a, b, c]) await node.lock('n', form);
  const old = await world.join('old', { build });
  const waiting = await ask(old, 'n');
  for (const node of [a, c, b]) {
    expect(waiting).toEqual({});
    node.freeze();
    await world.advance('45s');
    await world.wait(old.admin.prune());
  }
  expect([waiting.lock.valid, old.errors]).toEqual([true, []]);
});

test.each([{}, ...FORMS])('the release hears at once that a holder of %j has granted it the lock', async (form) => {
  const { world, a, ask } = await fleet();
  const lock = await a.lock('n', form);
  const waiting = await ask(await world.join('old', { build }), 'n');
  void lock.release();
  await world.advance(0);
  expect(waiting.lock.valid).toBe(true);
});

test.each(FORMS)('the release does not cut the most holders of %j from the record', async (form) => {
  const { world, a, ask, release } = await fleet();
  const most = form.permits ? { permits: 100 } : form;
  const locks = [];
  for (let count = 0; count < 120; count++) void a.lock('n', most).then((lock) => locks.push(lock));
  await world.advance(10);
  const waiting = await ask(await world.join('old', { build }), 'n');
  await world.advance('2s');
  expect([locks.length, locks.every(({ valid }) => valid), waiting]).toEqual([100, true, {}]);
  await release(...locks);
  expect([locks.length, waiting]).toEqual([120, {}]);
  await release(...locks);
  expect(waiting.lock.valid).toBe(true);
});

test.each(FORMS)('the minHold of a dead holder of %j outlasts a write by the release', async (form) => {
  const { world, a, b, release } = await fleet();
  const kept = await b.lock('n', form);
  await a.lock('n', { ...form, minHold: '1m' });
  a.freeze();
  const old = await world.join('old', { build });
  await expect(world.wait(old.lock('n', { wait: '15s' }))).rejects.toMatchObject(code('BUSY'));
  await release(kept);
  expect([await old.tryLock('n'), await b.tryLock('n', form)]).toEqual([undefined, undefined]);
  await world.wait(old.lock('n'));
  expect(Math.round(world.now() / 1000)).toBe(60);
});

test('a reader that the release has made the holder is joined by the readers behind it', async () => {
  const { world, a, b, ask, release } = await fleet();
  const lock = await (await world.join('old', { build })).lock('n');
  const readers = [await ask(a, 'n', { shared: true }), await ask(b, 'n', { shared: true })];
  await release(lock);
  expect(readers.map((reader) => reader.lock.slot)).toEqual([0, 1]);
});

/** Spoils the node's next write of a lock. The function that it returns sends one that was held back. */
function spoilNextWrite(node, fault) {
  let late;
  node.link.intercept = async (operation, [writes], send) => {
    if (operation !== 'write' || !writes[0].key.startsWith('locks/')) return send();
    node.heal();
    if (fault === 'loses its reply') await send();
    else late = send;
    throw down();
  };
  return () => late?.();
}

describe.each(['loses its reply', 'lands late'])('when a write %s', (fault) => {
  test.each(FORMS)('the release still waits for every holder of %j', async (form) => {
    const { world, a, b, records, ask, release } = await fleet();
    const old = await world.join('old', { build });
    const take = (node) => world.wait(node.lock('n', form));
    const late = [];
    const spoilt = async (node, act) => {
      late.push(spoilNextWrite(node, fault));
      const result = await act();
      await world.advance(500);
      for (const send of late) await world.wait(Promise.resolve(send()));
      return result;
    };
    const first = await spoilt(a, () => take(a));
    const second = await spoilt(b, () => take(b));
    const waiting = await spoilt(old, () => ask(old, 'n'));
    await spoilt(a, () => release(first));
    await world.wait(old.admin.prune());
    expect([waiting, second.valid]).toEqual([{}, true]);
    await spoilt(b, () => release(second));
    expect(waiting.lock.token).toBeGreaterThan(second.token);
    expect(await b.tryLock('n', { shared: true })).toBeUndefined();
    await release(waiting.lock);
    expect(await records()).toEqual([]);
  });
});

test.each(FORMS)('in a rollback, the release waits out the last holder of %j and its minHold', async (form) => {
  const { world, a, b, c, records, ask, release } = await fleet();
  const first = await a.lock(['m', 'n'], form);
  const last = await b.lock(['n', 'm'], { ...form, minHold: '1m' });
  await world.wait(c.close());
  // It is soon the oldest node, and so sweeps.
  const old = await world.join('c', { build });
  const waiting = await ask(old, 'm');
  await release(first);
  await world.wait(a.close());
  await world.advance('5s');
  expect([waiting, await old.tryLock('n'), last.valid]).toEqual([{}, undefined, true]);
  await release(last);
  await world.wait(b.close());
  await world.advance('50s');
  expect([waiting, await old.tryLock('n')]).toEqual([{}, undefined]);
  await world.advance('5s');
  await release(waiting.lock, await old.tryLock('n'));
  expect([await records(), old.errors]).toEqual([[], []]);
});
