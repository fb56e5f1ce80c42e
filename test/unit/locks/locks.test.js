import { describe, expect, test } from 'vitest';
import { aborted, createWorld, down } from '../../support/world.js';

async function pair(names = 'ab', options = {}) {
  const world = createWorld(options);
  const [a, b] = [await world.join(names[0]), await world.join(names[1])];
  const records = async () => (await world.store()).list('locks');
  return { world, a, b, records };
}
const code = (name) => ({ code: `SOLOIST_${name}` });

test('a late release touches nothing and says so, under the same node name too', async () => {
  const { world, a, b } = await pair('aa');
  const stale = await a.lock('n');
  a.freeze();
  const lock = await world.wait(b.lock('n'));
  a.thaw();
  await expect(world.wait(stale.release())).rejects.toMatchObject(code('LOST'));
  await world.advance('20s');
  expect([lock.valid, lock.token > stale.token, await a.tryLock('n')]).toEqual([true, true, undefined]);
});

test.each(['loses its reply', 'lands late'])('an acquire that %s leaves no ghost holder', async (fault) => {
  const { world, a, b, records } = await pair();
  let land;
  a.link.intercept = async (operation, _args, send) => {
    if (operation !== 'write') return send();
    a.heal();
    if (fault === 'lands late') land = send;
    else await send();
    throw down();
  };
  await expect(world.wait(a.tryLock('n'))).rejects.toMatchObject(code('UNREACHABLE'));
  await world.advance('30s');
  await land?.();
  await world.advance('4s');
  expect([await records(), a.connected]).toEqual([[], true]);
  expect(await b.tryLock('n')).toBeDefined();
});

test('a release that is lost, or refused for a new waiter, is sent again', async () => {
  const { world, a, b } = await pair();
  const lock = await a.lock('n');
  a.cut();
  await world.wait(lock.release());
  const waiting = b.lock('n');
  await world.advance('1s');
  a.heal();
  expect((await world.wait(waiting, 2000)).valid).toBe(true);
});

test("busy, lost and unreachable are three codes, and the work's own error comes through", async () => {
  const { world, a, b } = await pair();
  const own = new Error('mine');
  await expect(a.withLock('n', () => Promise.reject(own))).rejects.toBe(own);
  const held = a.withLock('n', aborted);
  held.catch(() => {});
  await expect(world.wait(b.lock('n', { wait: '1s' }))).rejects.toMatchObject(code('BUSY'));
  a.cut();
  await expect(world.wait(a.lock('m', { wait: '1s' }))).rejects.toMatchObject(code('UNREACHABLE'));
  await expect(world.wait(held)).rejects.toMatchObject(code('LOST'));
});

test('a waiter whose session expires is not told that it holds the lock, and queues again', async () => {
  const { world, a, b } = await pair();
  const first = await a.lock('n');
  let granted;
  void b.lock('n').then((lock) => (granted = lock));
  await world.advance('1s');
  b.freeze();
  await first.release();
  const second = await world.wait(a.lock('n'));
  b.thaw();
  await world.advance('5s');
  expect(granted).toBeUndefined();
  await second.release();
  await world.advance('1s');
  expect(granted.token).toBeGreaterThan(second.token);
});

test('a cancelled waiter leaves nothing, even when it was granted the lock as it left', async () => {
  const { world, a, b, records } = await pair();
  const lock = await a.lock('n');
  const cancel = new AbortController();
  const waiting = b.lock('n', { signal: cancel.signal, minHold: '1h' });
  await world.advance('1s');
  b.freeze();
  await lock.release();
  cancel.abort(new Error('enough'));
  b.thaw();
  await expect(world.wait(waiting)).rejects.toThrow('enough');
  expect(await records()).toEqual([]);
});

test('a waiter notices the end of a session that began and ended between two polls', async () => {
  const { world, a } = await pair();
  await world.advance('5s');
  const store = await world.store();
  await store.openSession({ id: 'brief', node: 'c' }, 10_000);
  await store.write([{ key: 'locks/n', value: JSON.stringify({ holder: { session: 'brief', id: 1, node: 'c' } }) }]);
  const waiting = a.lock('n');
  await world.advance(0);
  await store.closeSession('brief');
  expect((await world.wait(waiting, 2000)).valid).toBe(true);
});

test('maxHold aborts the signal and frees the lock', async () => {
  const { world, a, b } = await pair();
  const lock = await a.lock('n', { maxHold: '30s' });
  await world.wait(b.lock('n'));
  expect([Math.round(world.now() / 1000), lock.signal.reason.message]).toEqual([
    30,
    expect.stringContaining('maxHold'),
  ]);
  await expect(lock.release()).rejects.toMatchObject(code('LOST'));
});

test.each(['exits', 'dies'])('minHold stands after its holder %s', async (end) => {
  const { world, a, b } = await pair();
  const lock = await a.lock('n', { minHold: '30s' });
  if (end === 'dies') a.freeze();
  else await world.wait(lock.release().then(() => a.close()));
  await world.advance('15s');
  expect(await b.tryLock('n')).toBeUndefined();
  await world.wait(b.lock('n'));
  expect(Math.round(world.now() / 1000)).toBe(30);
});

describe('nesting', () => {
  test('fails with a message instead of waiting for ever', async () => {
    const { a } = await pair();
    await expect(a.withLock('n', () => a.withLock('n', () => {}))).rejects.toMatchObject(code('DEADLOCK'));
  });

  test('is let through by reentrant, under one term that lasts until the inner call ends', async () => {
    const { world, a, b } = await pair();
    let inner;
    const outer = a.withLock('n', { reentrant: true }, (lock) => {
      void a.withLock('n', (same) => world.sleep(1000).then(() => (inner = same.valid && same.token)));
      return lock.token;
    });
    await world.advance('500ms');
    expect([await b.tryLock('n'), await a.tryLock('n')]).toEqual([undefined, undefined]);
    expect(await world.wait(outer)).toBe(inner);
  });

  test.each([
    ['releases', undefined, '5s', 5000],
    ['releases', '5s', '1s', 5000],
    ['dies in the work', undefined, '30s', 30_000],
  ])('keeps the longer minHold if it %s: outer %s, inner %s', async (end, outer, inner, keptMs) => {
    const { world, a, b } = await pair();
    const work = () => end === 'releases' || new Promise(() => a.freeze());
    void a.withLock('n', { reentrant: true, minHold: outer }, () => a.withLock('n', { minHold: inner }, work));
    await world.advance(keptMs - 500);
    expect(await b.tryLock('n')).toBeUndefined();
    await world.advance(1000);
    expect(await world.wait(b.tryLock('n'))).toBeDefined();
  });

  test.each([{ wait: -5 }, { maxHold: 0 }, { minHold: '10s', maxHold: '5s' }])(
    'does not refuse inner limits that have no effect: %o',
    async (options) => {
      const { world, a } = await pair();
      expect(await world.wait(a.withLock('n', { reentrant: true }, () => a.withLock('n', options, () => 1)))).toBe(1);
    },
  );

  test('gives up an inner minHold that cannot be stored, also once the lock has been asked to end', async () => {
    const { world, a } = await pair();
    const inner = () => a.withLock('n', { minHold: '1s' }, () => expect.unreachable());
    const call = a.withLock('n', { reentrant: true }, () => world.sleep(1000).then(inner));
    await world.advance(500);
    a.cut();
    await world.advance(600);
    const closed = a.close();
    await expect(world.wait(call)).rejects.toMatchObject({ code: 'SOLOIST_LOST' });
    await world.wait(closed);
  });

  test('starts no inner work if the lock is released while its minHold is being stored', async () => {
    const { world, a } = await pair();
    const call = a.withLock('n', { reentrant: true }, async (lock) => {
      a.link.intercept = (operation, _args, send) => (operation === 'write' ? world.sleep(50).then(send) : send());
      await Promise.all([a.withLock('n', { minHold: 10 }, () => {}), world.sleep(20).then(() => lock.release())]);
    });
    await expect(world.wait(call)).rejects.toMatchObject({ code: 'SOLOIST_LOST' });
  });

  test('does not reach a job that happened to be scheduled inside the lock', async () => {
    const { world, a } = await pair();
    const order = [];
    const held = a.withLock('n', { reentrant: true }, async () => {
      a.schedule('j', { at: new Date(Date.UTC(2030, 0)) }, () => a.withLock('n', () => order.push('job')));
      await world.sleep(2000);
      order.push('holder');
    });
    await world.wait(held);
    await world.advance('1s');
    expect(order).toEqual(['holder', 'job']);
  });
});

test('more waiters than a record holds are all served in order', async () => {
  const { world, a } = await pair();
  const order = [];
  await world.wait(Promise.all(Array.from({ length: 250 }, (_, index) => a.withLock('n', () => order.push(index)))));
  expect(order).toEqual(Array.from({ length: 250 }, (_, index) => index));
});

test("names do not pile up, a dead holder's included, and no token goes back", async () => {
  const { world, a, b, records } = await pair();
  const cycle = async (name) => {
    const lock = await b.lock(name);
    await lock.release();
    return lock.token;
  };
  const tokens = await Promise.all(Array.from({ length: 5000 }, (_, index) => cycle(`order:${index}`)));
  await a.lock('forgotten', { minHold: '1m' });
  a.freeze();
  await world.advance('2m');
  expect(await records()).toEqual([]);
  expect(await cycle('order:7')).toBeGreaterThan(tokens[7]);
});

test('close refuses waiters, and waits for holders to end', async () => {
  const { world, a, b } = await pair();
  const held = a.withLock('n', (lock) => aborted(lock).then(() => world.sleep(15_000)));
  const waiting = expect(a.lock('n')).rejects.toMatchObject(code('CLOSED'));
  await world.advance('1s');
  const closed = a.close();
  await world.wait(b.lock('n'));
  expect(Math.round(world.now() / 1000)).toBe(16);
  await Promise.all([held, waiting, closed]);
});

test('a controller in place of its signal is refused', async () => {
  const { a } = await pair();
  await expect(a.lock('n', { signal: new AbortController() })).rejects.toMatchObject(code('CONFIG'));
});

test('withLock heeds its options, before or after the work', async () => {
  const world = createWorld();
  const [a, b] = [await world.join('a'), await world.join('b')];
  await world.wait(a.lock('n'));
  const work = () => 'ran';
  const calls = [b.withLock('n', { wait: 100 }, work), b.withLock('n', work, { wait: 100 })];
  const outcomes = await world.wait(Promise.allSettled(calls));
  expect(outcomes.map(({ reason }) => reason?.code)).toEqual(['SOLOIST_BUSY', 'SOLOIST_BUSY']);
});
