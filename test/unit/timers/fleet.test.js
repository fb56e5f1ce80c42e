import { describe, expect, test } from 'vitest';
import { aborted, createWorld, down, never } from '../../support/world.js';
import { all, at, createFleet } from './support.js';

const due = (count, ms, prefix = 'k') =>
  Array.from({ length: count }, (_, index) => ({ key: prefix + index, at: at(ms) }));
const isClaim = (operation, [writes]) => operation === 'write' && writes.some(({ to }) => to?.lane === 'R');

describe('sharing', () => {
  test('a backlog stays in the store, and is shared with few conflicts', async () => {
    const { timers, join, runs, column, until, world, client } = await createFleet();
    let claims = 0;
    for (const name of 'abc') {
      const node = await join(name, { concurrency: 5 }, () => world.sleep(10));
      node.link.intercept = (operation, args, send) => {
        if (operation === 'write') claims += args[0].filter(({ to }) => to?.lane === 'R').length;
        return send();
      };
    }
    await timers.setMany(due(300, 1000));
    await until(1005);
    const backlog = { stored: 300, running: 15, due: 285, handlers: ['a', 'b', 'c'] };
    expect((await client.admin.status()).timers).toMatchObject([backlog]);
    await until(3000);
    expect([runs.length, new Set(column('key')).size]).toEqual([300, 300]);
    for (const name of 'abc') expect(runs.filter(({ node }) => node === name).length).toBeGreaterThan(60);
    expect(claims).toBeLessThan(330);
  });

  test('a node that is full with a slow key holds up none of its partitions', async () => {
    const { timers, join, runs, until } = await createFleet();
    for (const name of 'ab') await join(name, { concurrency: 1 }, ({ key }) => key === 'slow' && never());
    await timers.setMany([{ key: 'slow', at: at(1000) }, ...due(20, 2000)]);
    await until(2300);
    expect(runs).toHaveLength(21);
  });

  test("one set's backlog delays neither another set nor a job", async () => {
    const { timers, join, until, world } = await createFleet();
    const node = await join('a', {}, () => world.sleep(100));
    const times = [];
    node.timers('other').handle(() => times.push(world.now()));
    node.schedule('job', { at: at(1600) }, () => times.push(world.now()));
    await timers.setMany(due(500, 1000));
    await node.timers('other').set('k', { at: at(1500) });
    await until(2000);
    expect(times).toEqual([1500, 1600]);
  });

  test.each([true, false])('a timer set elsewhere runs on time, or at the next poll (hints: %s)', async (hints) => {
    const { timers, join, column, until, world } = await createFleet();
    await join('a', {}, undefined, { hints });
    await until(1010);
    const store = await world.store();
    const before = await store.poll();
    await timers.set('k', { in: 100 });
    await until(1600);
    expect(column('now')).toEqual([hints ? 1110 : expect.toSatisfy((now) => now > 1110)]);
    expect(await store.poll()).toEqual(before);
  });

  test('a node starts and rests at the same cost, however many timers are stored', async () => {
    const traffic = async (count) => {
      const { timers, world, until } = await createFleet();
      await timers.setMany(due(count, 86_400_000));
      const node = await world.join('a');
      const answers = [];
      node.link.intercept = async (operation, _, send) => {
        const answer = await send();
        answers.push(`${operation} ${JSON.stringify(answer)?.replace(/\d+/g, '0').length}`);
        return answer;
      };
      node.timers('t').handle(() => {});
      await until(25_000);
      return answers;
    };
    expect(await traffic(5000)).toEqual(await traffic(100));
  });
});

describe('leaving', () => {
  test.each([
    ['is not ready', (node) => node.setReady(false), (node) => node.setReady(true)],
    ['is drained', (node) => node.admin.drain('a'), (node) => node.admin.undrain('a')],
  ])('a node that %s claims nothing, until it is back', async (_, leave, back) => {
    const { timers, join, column, until, world, client } = await createFleet();
    const node = await join('a');
    await world.wait(Promise.resolve(leave(node)));
    await timers.set('k', { at: at(1000) });
    await until(5000);
    expect((await client.admin.status()).timers).toMatchObject([{ due: 1, handlers: [] }]);
    await back(node);
    await until(5100);
    expect(column('now')).toEqual([5000]);
  });

  test.each(['stop', 'close'])('%s lets a run finish and stores its result, and others take over', async (how) => {
    const { timers, join, runs, until, world } = await createFleet();
    const node = await join('a', {}, () => world.sleep(2000));
    await timers.setMany([{ key: 'long', at: at(1000) }, ...due(20, 2000)]);
    await until(1100);
    await join('b');
    await world.wait(how === 'stop' ? node.worker.stop() : node.close());
    expect(world.now()).toBeGreaterThanOrEqual(3000);
    expect(await all(timers.list())).toEqual([]);
    expect(runs.slice(1).map(({ node, now }) => node + now)).toEqual(Array(20).fill('b2000'));
  });

  test('a handler that replaces another waits for its run of a key, and outlasts its stop', async () => {
    const { timers, join, runs, until, world } = await createFleet();
    const node = await join('a', {}, () => world.sleep(1000));
    await timers.set('k', { at: at(1000) });
    await until(1100);
    const times = [];
    node.timers('t').handle({ replace: true }, () => times.push(world.now()));
    await timers.set('k', { in: 0 });
    await world.wait(node.worker.stop());
    await timers.set('k', { at: at(3000) });
    await until(4000);
    expect([runs.length, times]).toEqual([1, [2000, 3000]]);
  });

  test('a one-off that a shutdown cuts short runs again at once elsewhere', async () => {
    const { timers, join, runs, until, world } = await createFleet();
    const node = await join('a', {}, aborted, { shutdownTimeout: 1000 });
    await timers.set('k', { at: at(1000) });
    await until(1100);
    await join('b');
    await world.wait(node.close());
    await until(2000);
    expect(runs[1]).toMatchObject({ node: 'b', attempt: 2, id: runs[0].id });
  });

  test('a run that ignores its signal is named as stuck', async () => {
    const { timers, join, until, world } = await createFleet();
    const node = await join('a', {}, never, { shutdownTimeout: 1000 });
    await timers.set('k', { at: at(1000) });
    await until(1100);
    const stuck = { code: 'SOLOIST_STUCK', message: expect.stringContaining('t/k@') };
    await expect(world.wait(node.worker.stop())).rejects.toMatchObject(stuck);
    await expect(world.wait(node.close())).rejects.toMatchObject(stuck);
    expect(() => node.timers('t').handle(never)).toThrow(/closed/);
  });
});

describe('faults', () => {
  test("a dead node's one-off runs again, and its repeating tick is abandoned", async () => {
    const { timers, join, runs, until } = await createFleet();
    const a = await join('a', {}, never);
    await timers.setMany([
      { key: 'once', at: at(20_000) },
      { key: 'every', every: '20s' },
    ]);
    await until(20_100);
    const b = await join('b');
    const notRun = [];
    b.on('notRun', ({ key, outcome }) => notRun.push(`${key} ${outcome}`));
    a.freeze();
    await until(41_000);
    expect(runs.slice(2)).toMatchObject([
      { key: 'once', tick: 20_000, attempt: 2 },
      { key: 'every', tick: 40_000, attempt: 1 },
    ]);
    expect(notRun.sort()).toEqual(['every abandoned', 'once abandoned']);
  });

  test.each([
    ['a one-off', { at: at(2000) }, () => {}, 6],
    ['a repeating timer', { every: 2000 }, () => {}, 6],
    ['one that first sets its own key', { at: at(2000) }, (timers) => timers.set('k', { in: 10 }), 7],
  ])('%s that kills each node that runs it fails in the end', async (_, schedule, first, times) => {
    const { timers, join, runs, world } = await createFleet({ ttl: 1000 });
    await timers.set('k', schedule);
    for (let life = 0; life < 9; life++) {
      let dead;
      const handler = async (_run, own) => {
        await first(own);
        dead = true;
        return never();
      };
      const node = await join(`n${life}`, {}, handler);
      for (let waited = 0; !dead && waited < 4000; waited += 500) await world.advance(500);
      node.freeze();
    }
    expect(runs).toHaveLength(times);
    expect(await timers.get('k')).toMatchObject({ state: 'failed', last: { outcome: 'abandoned' } });
  });

  test('many that kill their nodes do not use up the attempts of those between them', async () => {
    const { timers, world } = await createFleet({ ttl: 1000 });
    const keys = Array.from({ length: 16 }, (_, index) => `${index % 2 ? 'poison' : 'good'}${index}`);
    await timers.setMany(keys.map((key, index) => ({ key, at: at(1000 + index) })));
    await world.advance(2000);
    const left = () => all(timers.list());
    for (let life = 0; life < 100 && (await left()).some(({ state }) => state !== 'failed'); life++) {
      const node = await world.join(`n${life}`);
      node.timers('t').handle({ concurrency: 4 }, async ({ key }) => {
        if (key.startsWith('poison')) node.freeze();
        await world.sleep(20);
      });
      await world.advance(1500);
      node.freeze();
    }
    expect((await left()).map(({ key }) => key)).toEqual(keys.filter((key) => key.startsWith('poison')).sort());
  });

  test.each(['lands at once', 'lands late', 'is lost'])('an unanswered claim that %s runs once', async (fate) => {
    const { timers, join, runs, until } = await createFleet();
    const node = await join('a');
    let late;
    node.link.intercept = async (operation, args, send) => {
      if (!isClaim(operation, args)) return send();
      node.heal();
      if (fate === 'lands at once') await send();
      if (fate === 'lands late') late = send;
      throw down();
    };
    await timers.set('k', { at: at(1000) });
    await until(1001);
    await late?.();
    await until(30_000);
    expect(runs).toMatchObject([{ attempt: 1, now: expect.toSatisfy((now) => now < 1200) }]);
    expect(await timers.get('k')).toBeUndefined();
  });

  test.each([
    ['delete', (timers) => timers.delete('k'), []],
    ['set', (timers) => timers.set('k', { at: at(3000) }), [3000]],
    ['pause', (timers) => timers.pause('k'), []],
  ])('a %s between the read and the claim wins', async (_, change, ticks) => {
    const { timers, join, column, until } = await createFleet();
    const node = await join('a');
    node.link.intercept = async (operation, args, send) => {
      if (isClaim(operation, args)) {
        node.heal();
        await change(timers);
      }
      return send();
    };
    await timers.set('k', { at: at(1000) });
    await until(9000);
    expect(column('tick')).toEqual(ticks);
  });

  test('a set whose reply is lost rejects, and can be repeated', async () => {
    const { timers, client, join, runs, until } = await createFleet();
    client.link.intercept = (operation, _, send) =>
      send().then((r) => (operation === 'write' ? Promise.reject(down()) : r));
    await expect(timers.setMany(due(3, 1000))).rejects.toMatchObject({ code: 'SOLOIST_UNREACHABLE' });
    client.heal();
    await timers.setMany(due(3, 1000));
    await join('a');
    await until(2000);
    expect(runs).toHaveLength(3);
  });
});

describe('records that others have changed', () => {
  async function tamper(value) {
    const fleet = await createFleet();
    await fleet.timers.setMany([
      { key: 'bad', at: at(1000) },
      { key: 'good', at: at(2000) },
    ]);
    const store = await fleet.world.store();
    const [record] = await store.get(['timers/t/bad']);
    await store.write([{ ...record, value: value(record.value) }]);
    const node = await fleet.join('a', { concurrency: 1 });
    await fleet.until(5000);
    return { ...fleet, store, node };
  }

  test.each(['not JSON', '[]', '{"spec":{"delayMs":5},"cursor":0}', '{"spec":{"everyMs":0},"cursor":0}'])(
    'a corrupt one (%s) shows as failed, harms no other, and gives way to a set',
    async (value) => {
      const { timers, column, node, store, until } = await tamper(() => value);
      expect([column('now'), node.errors.map(({ code }) => code)]).toEqual([[2000], ['SOLOIST_CORRUPT']]);
      expect(await all(timers.list({ state: 'failed' }))).toMatchObject([{ key: 'bad', state: 'failed' }]);
      expect((await store.get(['timers/t/bad']))[0].value).toBe(value);
      await expect(timers.trigger('bad')).rejects.toMatchObject({ code: 'SOLOIST_CORRUPT' });
      await timers.set('bad', { in: 1 });
      await until(6000);
      expect(column('key')).toEqual(['good', 'bad']);
      expect((await node.admin.status()).timers).toMatchObject([{ stored: 0, failed: 0, due: 0 }]);
    },
  );

  test('one that was deleted leaves nothing due', async () => {
    const { column, node } = await tamper(() => undefined);
    expect(column('now')).toEqual([2000]);
    expect((await node.admin.status()).timers).toMatchObject([{ due: 0, running: 0 }]);
  });

  test('one in a time zone that this process lacks waits for another node', async () => {
    const spec = { cron: '* * * * *', dialect: 'unix', timezone: 'Mars/Olympus' };
    const { column, timers, node } = await tamper((value) => JSON.stringify({ ...JSON.parse(value), spec }));
    expect(column('key')).toEqual(['good']);
    expect(await timers.get('bad')).toMatchObject({ state: 'waiting', schedule: spec });
    expect(node.errors).toMatchObject([{ message: expect.stringContaining('Mars/Olympus') }]);
  });
});

test('a list with large data is written a few at a time, so that claims can go between', async () => {
  const world = createWorld();
  const node = await world.join('a');
  const sizes = [];
  node.link.intercept = (operation, [writes], send) => {
    if (operation === 'write' && writes[0].to) sizes.push(writes.length);
    return send();
  };
  const data = 'x'.repeat(30_000);
  await world.wait(
    node.timers('t').setMany(Array.from({ length: 600 }, (_, key) => ({ key: `${key}`, in: '1d', data }))),
  );
  expect(sizes.reduce((sum, size) => sum + size)).toBe(600);
  expect(Math.max(...sizes)).toBeLessThanOrEqual(20);
});
