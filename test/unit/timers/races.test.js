import { describe, expect, test } from 'vitest';
import { connectAdmin } from '../../../src/index.js';
import { all, at, createFleet } from './support.js';

test.each([
  ['its last tick has run', { endAt: at(1000) }],
  ['it has run and been deleted', {}],
])('a slow set does not repeat a tick when %s meanwhile', async (_, bounds) => {
  const { timers, join, column, until, world, client } = await createFleet();
  const node = await join('a');
  const schedule = { every: 1000, ...bounds };
  await timers.set('k', schedule);
  await until(900);
  client.link.intercept = (operation, _args, send) => (operation === 'get' ? world.sleep(300).then(send) : send());
  const slow = timers.set('k', schedule);
  await until(1100);
  await node.timers('t').delete('k');
  await until(1900);
  await slow;
  expect(column('tick')).toEqual([1000]);
});

describe.each(['set', 'setMany'])('a slow %s of a timer that another process creates too', (method) => {
  const call = (timers, timer) =>
    method === 'set' ? timers.set('k', timer) : timers.setMany([{ key: 'k', ...timer }]);

  // Whichever of its writes is the slow one.
  test.each([
    [{ endAt: at(1000) }, 1],
    [{ endAt: at(1000) }, 2],
    [{}, 1],
    [{}, 2],
  ])('repeats no tick that has left no record: %o, write %i', async (bounds, slowWrite) => {
    const { timers, join, column, until, world, client } = await createFleet();
    const other = (await join('a')).timers('t');
    const schedule = { every: 1000, ...bounds };
    await until(900);
    let writes = 0;
    client.link.intercept = (operation, _args, send) =>
      operation === 'write' && ++writes === slowWrite ? world.sleep(300).then(send) : send();
    const slow = call(timers, schedule);
    await until(950);
    await other.set('k', schedule);
    await until(1100);
    await other.delete('k');
    await until(2500);
    await slow;
    expect(column('tick').filter((tick) => tick === 1000)).toEqual([1000]);
    if (bounds.endAt) expect((await client.admin.status()).timers).toMatchObject([{ stored: 0 }]);
  });

  test('leaves nothing that shows or stays, if its first write lands after it has failed', async () => {
    const { timers, join, runs, until, world, client } = await createFleet();
    await join('a');
    const late = [];
    client.link.intercept = (operation, _args, send) =>
      operation === 'write' && late.push(send) ? Promise.reject(new Error('no answer')) : send();
    await expect(world.wait(call(timers, { every: 1000 }))).rejects.toMatchObject({ code: 'SOLOIST_UNREACHABLE' });
    client.heal();
    for (const send of late) await send();
    expect([await timers.get('k'), await all(timers.list()), await all(timers.export())]).toEqual([undefined, [], []]);
    await until(30_000);
    expect([runs, (await client.admin.status()).timers]).toMatchObject([[], [{ stored: 0 }]]);
  });
});

test.each([
  ['no record', {}],
  ['a one-off in its place', { in: '1d' }],
])('a set repeats no tick that has left %s, though its reading of the clock was slow', async (_, oneOff) => {
  const { timers, join, column, until, world } = await createFleet();
  await join('a');
  const build = { connect: async ({ store }) => Object.assign(await connectAdmin({ store }), { on() {} }) };
  const admin = await world.join('admin', { build });
  const schedule = { every: 1000, endAt: at(1000) };
  await until(900);
  admin.link.intercept = (operation, _args, send) =>
    operation === 'now' ? send().then((now) => world.sleep(300).then(() => now)) : send();
  const slow = admin.timers('t').set('k', schedule);
  await until(950);
  await timers.set('k', schedule);
  await until(1100);
  if (oneOff.in) await timers.set('k', oneOff);
  await until(2500);
  await slow;
  expect(column('tick')).toEqual([1000]);
});

test('a slow set repeats no tick that its own jitter would put off for hours', async () => {
  const { timers, join, column, until, world, client } = await createFleet();
  const other = (await join('a')).timers('t');
  const schedule = { cron: '1 0 0 * * *', timezone: 'UTC', endAt: at(1000) };
  await until(900);
  client.link.intercept = (operation, _args, send) => (operation === 'write' ? world.sleep(300).then(send) : send());
  const slow = timers.set('k', { ...schedule, jitter: '6h' });
  await until(950);
  await other.set('k', schedule);
  await until(2500);
  await slow;
  expect([column('tick'), await timers.get('k')]).toEqual([[1000], undefined]);
});

test("a failed import that lands after it was repeated does not repeat a last tick's retry", async () => {
  const { timers, join, column, until, world, client } = await createFleet();
  await join('a');
  await until(2000);
  const progress = { cursor: +at(1000), retry: { at: +at(1000), attempt: 2, notBefore: +at(1500) } };
  const lines = [{ key: 'k', every: '1s', endAt: at(1000), progress }];
  const late = [];
  client.link.intercept = (operation, _args, send) =>
    operation === 'write' && late.push(send) ? Promise.reject(new Error('no answer')) : send();
  await expect(world.wait(timers.import(lines))).rejects.toMatchObject({ code: 'SOLOIST_UNREACHABLE' });
  client.heal();
  await world.wait(timers.import(lines));
  await until(4000);
  for (const send of late) await send();
  await until(6000);
  expect(column('attempt')).toEqual([2]);
});

test.each([
  [250, 2],
  [1900, 4],
])('a set whose writes take %i ms ends in %i, however often nodes look for dead runs', async (delayMs, count) => {
  const { timers, join, world, client } = await createFleet({ ttl: '2s' });
  for (let index = 0; index < 10; index++) await join(`n${index}`).then(() => world.advance(199));
  await world.advance('4s');
  let writes = 0;
  client.link.intercept = (operation, _args, send) =>
    operation === 'write' && ++writes ? world.sleep(delayMs).then(send) : send();
  await world.wait(timers.set('k', { every: '1m' }));
  expect(writes).toBe(count);
});

test('a set with a long name keeps it in status when only unfinished creates are stored', async () => {
  const { world, client } = await createFleet();
  const name = 'invoices-for-enterprise-tenants';
  let writes = 0;
  client.link.intercept = (operation, _args, send) =>
    operation === 'write' && ++writes > 1 ? Promise.reject(new Error('no answer')) : send();
  await expect(world.wait(client.timers(name).set('k', { every: '1m' }))).rejects.toThrow('no answer');
  client.heal();
  expect((await client.admin.status()).timers).toMatchObject([{ name }]);
});

test('an older export, imported over a timer that has changed since, repeats no tick', async () => {
  const { timers, join, column, until } = await createFleet();
  await join('a', { catchUp: 'all' });
  await timers.set('k', { every: 1000, data: 'old' });
  const lines = await all(timers.export());
  await timers.set('k', { every: 1000, data: 'new' });
  await until(2500);
  await timers.import(lines);
  await until(3500);
  expect(column('tick')).toEqual([1000, 2000, 3000]);
  expect(column('data')).toEqual(['new', 'new', 'old']);
});

test('a one-off that is triggered as it starts runs once, unless it has been set again', async () => {
  const { timers, join, runs, until, world } = await createFleet();
  await join('a', {}, () => world.sleep(500));
  await timers.setMany(['once', 'moved'].map((key) => ({ key, at: at(1000) })));
  await until(1100);
  await timers.set('moved', { in: '1d' });
  await Promise.all([timers.trigger('once'), timers.trigger('moved')]);
  await until(5000);
  expect(runs.map(({ key, reason }) => `${key} ${reason}`).sort()).toEqual([
    'moved tick',
    'moved trigger',
    'once tick',
  ]);
  expect(await all(timers.list())).toEqual([]);
});

test.each([2000, 5001])('calls that follow a list of %i take effect after it', async (length) => {
  const { timers, client, world } = await createFleet();
  const list = Array.from({ length }, (_, index) => ({ key: `k${index}`, at: at(9000) }));
  const [deleted, moved, paused] = list.slice(-3).map(({ key }) => key);
  const again = client.timers('t');
  await world.wait(
    Promise.all([
      timers.setMany(list),
      again.delete(deleted),
      again.setMany([{ key: moved, at: at(8000) }]),
      again.pause(paused),
      again.resume(paused),
      again.set(moved, { at: at(7000) }),
    ]),
  );
  expect(await Promise.all([deleted, moved, paused].map((key) => timers.get(key)))).toMatchObject([
    undefined,
    { nextAt: at(7000) },
    { state: 'waiting' },
  ]);
});

describe.each([0, 1000])('a list that sets a timer as it is, behind %i new ones', (count) => {
  const others = Array.from({ length: count }, (_, index) => ({ key: `other${index}`, at: at(9000) }));
  const writesK = (operation, [writes]) => operation === 'write' && writes.some(({ key }) => key.endsWith('/k'));
  async function list(timers, timer) {
    await timers.set('k', timer);
    await timers.setMany([{ key: 'new', at: at(9000) }]);
    return [...others, { key: 'k', ...timer }].values();
  }

  test.each([{ every: 1000, endAt: at(1000) }, { at: at(1000) }])('repeats no tick of %o', async (timer) => {
    const { timers, join, column, until, world, client } = await createFleet();
    await join('a');
    const again = await world.wait(list(timers, timer));
    await until(900);
    client.link.intercept = (operation, args, send) =>
      writesK(operation, args) ? world.sleep(300).then(send) : send();
    await Promise.all([timers.setMany(again), until(2500)]);
    expect(column('tick')).toEqual([1000]);
  });

  test('sends nothing that could bring it back after a delete', async () => {
    const { timers, world, client } = await createFleet();
    const again = await world.wait(list(timers, { at: at(9000) }));
    const late = [];
    client.link.intercept = (operation, args, send) => {
      if (!writesK(operation, args)) return send();
      late.push(send);
      return Promise.reject(new Error('no answer'));
    };
    await world.wait(timers.setMany(again).catch(() => {}));
    client.link.intercept = undefined;
    expect(await timers.delete('k')).toBe(true);
    for (const send of late) await send();
    expect(await timers.get('k')).toBeUndefined();
  });
});

test('a set repeats no tick on a store whose clock is coarse, and slow to read', async () => {
  const { timers, join, column, until, world } = await createFleet();
  await join('a');
  const coarse = (store) => ({
    ...store,
    clockResolutionMs: 1000,
    now: async () => Math.floor((await store.now()) / 1000) * 1000,
  });
  async function connect({ store }) {
    const open = async (options) => coarse(await store.open(options));
    return Object.assign(await connectAdmin({ store: { ...store, open } }), { on() {} });
  }
  const admin = await world.join('admin', { build: { connect } });
  const schedule = { every: 1500, endAt: at(1500) };
  await until(900);
  admin.link.intercept = (operation, _args, send) => {
    if (operation !== 'now') return send();
    admin.heal();
    return send().then((now) => world.sleep(800).then(() => now));
  };
  const slow = admin.timers('t').set('k', schedule);
  await until(950);
  await timers.set('k', schedule);
  await until(4000);
  await slow;
  expect(column('tick')).toEqual([1500]);
});
