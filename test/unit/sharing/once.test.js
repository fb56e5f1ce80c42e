import { expect, test } from 'vitest';
import { connect, SoloistError } from '../../../src/index.js';
import { aborted, createWorld, down, never } from '../../support/world.js';
import { plant } from '../recovery/support.js';

const code = (name) => ({ code: `SOLOIST_${name}` });
const unreachable = () => expect.unreachable();
const keys = async (world, kind = 'once') => (await (await world.store()).list(kind)).map(({ key }) => key);
const isResult = (operation, [writes]) =>
  operation === 'write' && writes.some(({ value }) => value?.includes('doneAt'));
const quiet = (promise) => {
  promise.catch(() => {});
  return promise;
};

async function pair(options) {
  const world = createWorld(options);
  return [world, await world.join('a'), await world.join('b')];
}

test.each([undefined, 0])('one caller runs, and those who wait get its result (keepFor: %s)', async (keepFor) => {
  const [world, a, b] = await pair();
  let runs = 0;
  const work = () => world.sleep(1000).then(() => ({ run: ++runs }));
  const results = await world.wait(Promise.all([a, b, a, b].map((node) => node.once('k', work, { keepFor }))));
  expect(results).toEqual(Array(4).fill({ run: 1 }));
  expect(await world.wait(b.once('k', { keepFor }, work))).toEqual({ run: keepFor === 0 ? 2 : 1 });
  expect(await keys(world, 'locks')).toEqual([]);
});

test('a later caller pays one read', async () => {
  const [world, a, b] = await pair();
  await world.wait(a.once('k', () => 1));
  b.link.calls.length = 0;
  expect([await world.wait(b.once('k', unreachable)), b.link.calls]).toEqual([1, ['get']]);
});

test.each([
  [undefined, undefined],
  [null, null],
  [false, false],
  ['\0\ud800', '\0\ud800'],
  [{ at: new Date(0), gone: undefined }, { at: '1970-01-01T00:00:00.000Z' }],
  ['x'.repeat(65_534), 'x'.repeat(65_534)],
])('every caller gets the same JSON, the one that ran too (%#)', async (returned, expected) => {
  const [world, a, b] = await pair();
  expect(await world.wait(a.once('k', () => returned))).toStrictEqual(expected);
  expect(await world.wait(b.once('k', unreachable))).toStrictEqual(expected);
});

test.each([
  [1n, /has run, but nothing is stored: its result is not JSON/],
  [{ rows: new Map() }, /"rows" is a Map/],
  [Number.NaN, /it is NaN/],
  ['发'.repeat(22_000), /66002 bytes of JSON, and at most 65536/],
])('a result that cannot be stored is an error (%#)', async (returned, message) => {
  const [world, a] = await pair();
  await expect(world.wait(a.once('k', () => returned))).rejects.toThrow(message);
  expect(await keys(world)).toEqual([]);
});

test('after a throw or a death, the next caller runs', async () => {
  const [world, a, b] = await pair();
  const thrown = new Error('no');
  await expect(world.wait(a.once('k', () => Promise.reject(thrown)))).rejects.toBe(thrown);
  expect(await keys(world)).toEqual([]);
  void a.once('k', never);
  await world.advance(10);
  a.freeze();
  expect(await world.wait(b.once('k', () => 'b'))).toBe('b');
});

test('a holder that lost its term stores nothing, with no other caller too', async () => {
  const [world, a] = await pair();
  const call = quiet(a.once('k', (term) => aborted(term).then(() => a.heal() ?? 'half')));
  await world.advance(10);
  a.cut();
  await expect(world.wait(call)).rejects.toMatchObject(code('LOST'));
  expect(await world.wait(a.admin.listOnce())).toEqual([]);
});

test.each(['during', 'after'])('a result that arrives %s the work of the next holder is not stored', async (when) => {
  const [world, a, b] = await pair();
  let deliver;
  a.link.intercept = (operation, args, send) => {
    if (deliver) return Promise.reject(down());
    return isResult(operation, args) ? new Promise((resolve) => (deliver = () => resolve(send()))) : send();
  };
  const late = quiet(a.once('k', () => 'a'));
  await world.advance(10);
  const work = async () => {
    if (when === 'during') deliver();
    await world.sleep(100);
    return 'b';
  };
  expect(await world.wait(b.once('k', work))).toBe('b');
  if (when === 'after') deliver();
  await expect(world.wait(late)).rejects.toMatchObject(code('LOST'));
  expect(await world.wait(b.once('k', unreachable))).toBe('b');
});

test('work that outlives the data of the store stores nothing, and a waiter runs', async () => {
  const [world, a, b] = await pair();
  const first = quiet(a.once('k', () => world.sleep(100).then(() => 'a')));
  await world.advance(10);
  const second = b.once('k', () => 'b');
  await world.advance(10);
  world.server.wipe();
  await expect(world.wait(first)).rejects.toMatchObject(code('LOST'));
  expect([await world.wait(second), await world.wait(a.once('k', unreachable))]).toEqual(['b', 'b']);
});

test('a claim that lands late is not taken for its result', async () => {
  const [world, a, b] = await pair();
  let [sendClaim, sendResult] = [];
  a.link.intercept = (operation, args, send) => {
    if (sendResult) return Promise.reject(down());
    if (isResult(operation, args)) return new Promise((resolve) => (sendResult = () => resolve(send())));
    if (sendClaim || operation !== 'write' || args[0][0].key !== 'once/k') return send();
    sendClaim = send;
    return Promise.reject(down());
  };
  const late = quiet(a.once('k', () => 'a'));
  await world.advance(500);
  await expect(world.wait(b.once('k', () => Promise.reject(new Error('no'))))).rejects.toThrow('no');
  expect(await world.wait(sendClaim())).toMatchObject([{ status: 'applied' }]);
  sendResult();
  await expect(world.wait(late)).rejects.toMatchObject(code('LOST'));
});

test("a result that the store refuses gives the store's reason", async () => {
  const [world, a] = await pair();
  const error = new SoloistError('SOLOIST_FORBIDDEN', 'The quota is used up.', '');
  a.link.intercept = (operation, args, send) => (isResult(operation, args) ? [{ status: 'unknown', error }] : send());
  await expect(world.wait(a.once('k', () => 'a'))).rejects.toBe(error);
  expect(await keys(world)).toEqual([]);
});

test("a stalled holder does not take its successor's claim", async () => {
  const [world, a, b] = await pair();
  let [reads, resume] = [0];
  a.link.intercept = (operation, [first], send) => {
    if (operation === 'renewSession') return Promise.reject(down());
    if (operation !== 'get' || !first.includes('once/k') || ++reads !== 2) return send();
    return new Promise((resolve) => (resume = () => resolve(send())));
  };
  const stalled = quiet(a.once('k', unreachable));
  await world.advance(10);
  expect(await world.wait(b.once('k', () => world.sleep(resume() ?? 100).then(() => 'b')))).toBe('b');
  await expect(stalled).rejects.toMatchObject(code('LOST'));
});

test.each(['request', 'reply'].flatMap((lost) => [1, 2].map((write) => [lost, write])))(
  'a lost %s of write %i costs no second run',
  async (lost, number) => {
    const [world, a, b] = await pair();
    let [writes, runs] = [0, 0];
    a.link.intercept = async (operation, [first], send) => {
      if (operation !== 'write' || first[0].key !== 'once/k' || ++writes !== number) return send();
      if (lost === 'reply') await send();
      throw down();
    };
    expect(await world.wait(Promise.all([a, b].map((node) => node.once('k', () => ++runs))))).toEqual([1, 1]);
    expect(writes).toBe(3);
  },
);

test('a caller that cannot learn whether its result landed is told so', async () => {
  const [world, a, b] = await pair();
  a.link.intercept = async (operation, args, send) => {
    const reply = await send();
    if (!isResult(operation, args)) return reply;
    a.cut();
    throw down();
  };
  await expect(world.wait(a.once('k', () => 'a'))).rejects.toThrow(/has not said whether it took the result/);
  expect(await world.wait(b.once('k', unreachable))).toBe('a');
});

test('`wait` and `signal` end a wait, and no work', async () => {
  const [world, a, b] = await pair();
  const controller = new AbortController();
  const { signal } = controller;
  const running = a.once('k', { signal, wait: 50 }, () => world.sleep(5000).then(() => 1));
  await world.advance(10);
  for (const wait of [0, 100]) {
    await expect(world.wait(b.once('k', unreachable, { wait }))).rejects.toMatchObject(code('BUSY'));
  }
  const waiting = quiet(b.once('k', unreachable, { signal }));
  await world.advance(10);
  controller.abort('enough');
  await expect(world.wait(waiting)).rejects.toBe('enough');
  expect(await world.wait(running)).toBe(1);
  b.cut();
  await expect(world.wait(b.once('k', unreachable, { wait: 100 }))).rejects.toMatchObject(code('UNREACHABLE'));
});

test('closing lets work finish, and work that it has to stop stores nothing', async () => {
  const [world, a, b] = await pair();
  const quick = a.once('quick', () => world.sleep(1000).then(() => 1));
  const slow = quiet(a.once('slow', (term) => aborted(term).then(() => 'half')));
  await world.advance(10);
  await world.wait(a.close());
  expect(await quick).toBe(1);
  await expect(slow).rejects.toMatchObject(code('STOPPED'));
  expect(await world.wait(b.admin.listOnce())).toMatchObject([{ key: 'quick' }]);
  await expect(a.once('quick', unreachable)).rejects.toMatchObject(code('CLOSED'));
});

test('work that gets its turn while the node is closing has time to finish too', async () => {
  const [world, a, b] = await pair();
  b.schedule('job', { delay: '1h' }, () => world.sleep(1000));
  quiet(a.once('k', () => world.sleep(500).then(() => Promise.reject(new Error('no')))));
  await world.advance(10);
  const second = quiet(b.once('k', () => world.sleep(2000).then(() => 'stored')));
  await world.advance(10);
  await world.wait(b.close());
  expect([await second, await world.wait(a.once('k', unreachable))]).toEqual(['stored', 'stored']);
});

test('calls that keep coming do not hold up a close', async () => {
  const [world, a] = await pair();
  let closedAt;
  for (let call = 0; call < 100 && !closedAt; call++) {
    quiet(a.once(`k${call}`, () => world.sleep(120)));
    await world.advance(50);
    if (call === 4) void a.close().then(() => (closedAt = world.now()));
  }
  expect(closedAt).toBeLessThan(1000);
});

test('`wait` also limits the tries of a claim that gets no reply', async () => {
  const [world, a] = await pair();
  a.link.intercept = (operation, [writes], send) =>
    operation === 'write' && writes[0].key.startsWith('once/') ? Promise.reject(down()) : send();
  await expect(world.wait(a.once('k', unreachable, { wait: 500 }))).rejects.toMatchObject(code('UNREACHABLE'));
  expect(world.now()).toBeLessThan(2000);
});

test('keys are apart from lock names and from each other, and may not nest', async () => {
  const [world, a] = await pair();
  const long = (end) => `${'发'.repeat(66)}${end}`;
  expect(await world.wait(a.withLock('k', () => a.once('k', () => 1)))).toBe(1);
  expect(await world.wait(a.once(long('a'), () => a.once(long('b'), () => 2)))).toBe(2);
  await expect(world.wait(a.once('n', () => a.once('n', unreachable)))).rejects.toMatchObject(code('DEADLOCK'));
});

test('bad input and a corrupt record are refused before any work', async () => {
  const [world, a] = await pair();
  const calls = [[''], ['x'.repeat(201)], ['k', { keepFor: 'ever' }], ['k', { wait: -1 }], ['k', { ttl: 1 }]];
  for (const [key, options] of calls)
    await expect(a.once(key, unreachable, options)).rejects.toMatchObject(code('CONFIG'));
  await expect(a.once('k')).rejects.toThrow(/not a function/);
  await plant(world, 'once/k', 'garbage');
  await expect(world.wait(a.once('k', unreachable))).rejects.toMatchObject(code('CORRUPT'));
  expect((await world.wait(a.admin.prune())).corrupt).toEqual(['once/k']);
});

test('operators list results and forget them, but not work in progress', async () => {
  const [world, a, { admin }] = await pair();
  await world.wait(a.once('m:2', () => {}, { keepFor: '1h' }));
  await world.wait(a.once('m:1', () => [1]));
  await world.wait(a.once('other', () => 0));
  const running = a.once('m:3', () => world.sleep(1000).then(() => 3));
  await world.advance(10);
  const doneAt = '2030-01-01T00:00:00.002Z';
  expect(await world.wait(admin.listOnce({ prefix: 'm:' }))).toStrictEqual([
    { key: 'm:1', node: 'a', doneAt, expiresAt: null, result: [1] },
    { key: 'm:2', node: 'a', doneAt, expiresAt: '2030-01-01T01:00:00.002Z' },
  ]);
  const forgotten = await world.wait(Promise.all(['m:1', 'm:3', 'none'].map((key) => admin.forgetOnce(key))));
  expect(forgotten).toEqual([true, false, false]);
  expect(await world.wait(Promise.all([running, a.once('m:1', () => 'again')]))).toEqual([3, 'again']);
});

test.each(['lives', 'dies'])('expired results and dead claims are swept when their node %s', async (fate) => {
  const [world, a, b] = await pair({ ttl: '1m' });
  await world.advance('4m');
  for (const keepFor of ['10m', '1s', undefined]) await world.wait(a.once(`${keepFor}`, () => 1, { keepFor }));
  if (fate === 'dies') {
    void a.once('claimed', never);
    await world.advance(10);
    a.freeze();
  }
  await world.advance('5m');
  expect((await keys(world)).sort()).toEqual(['once/10m', 'once/undefined']);
  await world.advance('7m');
  expect(await keys(world)).toEqual(['once/undefined']);
  b.link.calls.length = 0;
  await world.advance('5m');
  expect(b.link.calls).not.toContain('list');
});

test('expired results do not pile up where every process is short-lived', async () => {
  const world = createWorld();
  for (const day of [1, 2, 3]) {
    const node = await world.join('cron');
    await world.wait(node.once(`day-${day}`, () => {}, { keepFor: '1h' }));
    await world.wait(node.close());
    await world.advance('1d');
  }
  expect(await keys(world)).toEqual(['once/day-3']);
});

test('nodes that come and go do not bring sweeps closer together', async () => {
  const [world, a] = await pair({ ttl: '2s' });
  let sweeps = 0;
  a.link.intercept = (operation, [kind], send) => {
    if (operation === 'list' && kind === 'once') sweeps++;
    return send();
  };
  while (world.now() < 100_000) {
    const visitor = await world.join('visitor');
    await world.advance('5s');
    await world.wait(visitor.close());
  }
  expect(sweeps).toBe(2);
});

/** A slow reply leaves a node's reading of the store's clock that much behind. */
function joinBehind(world, name) {
  const behind = (store) => ({ ...store, now: async () => (await store.now()) - 50 });
  const open = (store) => async (options) => behind(await store.open(options));
  const build = { connect: ({ store, ...rest }) => connect({ ...rest, store: { ...store, open: open(store) } }) };
  return world.join(name, { build });
}

test('with keepFor: 0, a later caller runs its own work, though its clock is behind', async () => {
  const world = createWorld();
  const a = await world.join('a');
  const b = await joinBehind(world, 'b');
  await a.once('k', { keepFor: 0 }, () => 'old');
  expect(await b.once('k', { keepFor: 0 }, () => 'new')).toBe('new');
});

/** Fails that many of the node's reads of the key `k`. */
function failReads(node, times) {
  let failed = 0;
  node.link.intercept = (operation, [keys], send) =>
    operation === 'get' && keys.includes('once/k') && failed++ < times ? Promise.reject(down()) : send();
}

test('with keepFor: 0, a waiter whose first read failed still gets the result', async () => {
  const [world, a, b] = await pair();
  const first = a.once('k', { keepFor: 0 }, () => world.sleep(5000).then(() => 'a'));
  await world.advance(100);
  failReads(b, 1);
  expect(await world.wait(Promise.all([first, b.once('k', { keepFor: 0 }, () => 'b')]))).toEqual(['a', 'a']);
});

test.each([1, 3])('with keepFor: 0, a later caller whose clock is behind runs after %i failed reads', async (times) => {
  const world = createWorld();
  const [a, b] = [await world.join('a'), await joinBehind(world, 'b')];
  await a.once('k', { keepFor: 0 }, () => 'old');
  failReads(b, times);
  expect(await world.wait(b.once('k', { keepFor: 0 }, () => 'new'))).toBe('new');
});

test('failed first reads count towards `wait`', async () => {
  const [world, a, b] = await pair();
  void a.once('k', never);
  await world.advance(10);
  failReads(b, 5);
  await expect(world.wait(b.once('k', unreachable, { wait: 2000 }))).rejects.toMatchObject(code('BUSY'));
  expect(world.now()).toBeLessThan(2200);
});

test('`signal` and `close` end a call that cannot read its key', async () => {
  const [world, a] = await pair();
  const controller = new AbortController();
  failReads(a, Infinity);
  const [signalled, closed] = [{ signal: controller.signal }, {}].map((each) => quiet(a.once('k', each, unreachable)));
  await world.advance(500);
  controller.abort('enough');
  await expect(world.wait(signalled)).rejects.toBe('enough');
  await world.wait(a.close());
  await expect(world.wait(closed)).rejects.toMatchObject(code('CLOSED'));
});
