import { describe, expect, test } from 'vitest';
import { JOBS } from '../../../src/jobs/record.js';
import { waitingRuns } from '../../../src/jobs/view.js';
import { aborted, down, never, START } from '../../support/world.js';
import { jobWorld } from './support.js';

async function waiting(world, job = 'j') {
  const [stored] = await (await world.store()).get([JOBS.key(job)]);
  return waitingRuns(job, JOBS.read(stored), () => true);
}

/** A handler that takes a second, and counts how many of its calls overlap. */
function counter(world) {
  const count = { now: 0, most: 0, done: 0 };
  count.handler = async () => {
    count.most = Math.max(count.most, ++count.now);
    await world.sleep(1000);
    count.now--;
    count.done++;
  };
  return count;
}

describe("a job's lock", () => {
  /** The lock "db" is held by another node until `release` is called. */
  async function blocked(options, handler) {
    const world = jobWorld();
    const other = await world.join('other');
    const lock = await world.wait(other.lock('db'));
    const node = await world.start('a', { every: '10s', lock: 'db', ...options }, handler);
    return { world, node, other, release: () => world.wait(lock.release()) };
  }

  test.each(['leader', 'race', 'everywhere'])('keeps jobs apart across nodes under %s', async (strategy) => {
    const world = jobWorld();
    const count = counter(world);
    for (const name of ['a', 'b']) {
      const node = await world.join(name);
      for (const job of 'vwxyz') node.schedule(job, { every: '1m', lock: 'db', strategy }, count.handler);
    }
    await world.advance('110s');
    expect(count).toMatchObject({ most: 1, done: strategy === 'everywhere' ? 10 : 5 });
  });

  test('permits limit the runs in the fleet, and each has its own slot', async () => {
    const world = jobWorld();
    const count = counter(world);
    const slots = [];
    const handler = (run) => slots.push(run.lock.slot) && count.handler();
    for (const name of ['a', 'b']) {
      const node = await world.join(name);
      for (const job of 'tuvwxyz')
        node.schedule(job, { every: '1m', strategy: 'race', lock: { name: 'e', permits: 3 } }, handler);
    }
    await world.advance('70s');
    expect([count.most, count.done, slots.slice(0, 3).sort()]).toEqual([3, 7, [0, 1, 2]]);
  });

  test('shared runs go together, and never beside a plain one', async () => {
    const world = jobWorld();
    const readers = counter(world);
    const node = await world.start('a', { every: '1m', lock: 'db' }, () => world.sleep(10_000));
    await world.advance('61s');
    for (const job of 'xyz') node.schedule(job, { delay: '1h', lock: { name: 'db', shared: true } }, readers.handler);
    await world.advance('8s');
    expect(readers.most).toBe(0);
    await world.advance('4s');
    expect(readers).toMatchObject({ most: 3, done: 3 });
  });

  test('a run whose permits differ from those in use fails, and says why', async () => {
    const { world, node } = await blocked({ lock: { name: 'db', permits: 2 } });
    node.on('runEnded', () => {});
    await world.advance('11s');
    expect(await world.wait(node.admin.history('j'))).toMatchObject([{ error: expect.stringContaining('permits') }]);
  });

  test('a run shows as waiting, and its timeout starts when it does', async () => {
    const { world, node, release } = await blocked({ timeout: '3s' }, () => world.sleep(2000));
    await world.advance('35s');
    expect(await waiting(world)).toMatchObject([{ node: 'a', lock: 'db', since: '2030-01-01T00:00:10.000Z' }]);
    expect(node.health()).toMatchObject({ running: 0, waiting: 1 });
    await release();
    await world.advance('4s');
    expect(await world.history(node)).toEqual(['20 skipped ×2', '10 succeeded']);
    expect([await waiting(world), node.health().waiting]).toEqual([[], 0]);
  });

  test.each([
    ['queue', [10, 20, 30]],
    ['allow', [10, 20, 30]],
    ['replace', [30]],
  ])('ticks that come meanwhile follow overlap %s', async (overlap, ticks) => {
    const { world, node, release } = await blocked({ overlap });
    await world.advance('35s');
    await release();
    await world.advance('2s');
    expect(world.ticks()).toEqual(ticks);
    expect((await world.history(node)).at(0)).toBe(overlap === 'replace' ? '10 skipped ×2' : '10 succeeded');
  });

  test('catchUpWindow does not end the wait, but ages the ticks behind it', async () => {
    const { world, node, release } = await blocked({ overlap: 'queue', catchUpWindow: '8s' });
    await world.advance('35s');
    await release();
    await world.advance('2s');
    expect(await world.history(node)).toEqual(['20 missed', '10 succeeded', '30 succeeded']);
  });

  test('a tick that has waited past catchUpWindow outlasts the lost reply to its claim', async () => {
    const { world, node, release } = await blocked({ every: '1m', catchUpWindow: '5s' });
    await world.advance('70s');
    node.link.intercept = async (operation, [writes], send) => {
      const reply = await send();
      if (operation !== 'write' || !writes.some(({ value }) => value?.includes('"running"'))) return reply;
      node.heal();
      throw down();
    };
    await release();
    await world.advance('2s');
    expect([node.link.intercept, await world.history(node)]).toEqual([undefined, ['60 succeeded']]);
  });

  test('and a pause', async () => {
    const { world, node, release } = await blocked({ every: '1m', catchUpWindow: '5s' });
    await world.advance('70s');
    for (const call of ['pause', 'resume']) {
      await world.wait(node.admin[call]('j'));
      await world.advance(100);
    }
    await release();
    await world.advance('2s');
    expect(await world.history(node)).toEqual(['60 succeeded']);
  });

  test("and an earlier run's retry that goes before it", async () => {
    const world = jobWorld();
    const retry = { attempts: 2, backoff: '15s' };
    const options = { every: '10s', overlap: 'allow', lock: 'db', catchUpWindow: '2s', retry };
    const node = await world.start('a', options, () => world.runs.length > 1 || Promise.reject(new Error('no')));
    await world.advance('11s');
    const lock = await world.wait(node.lock('db'));
    await world.advance('16s');
    await world.wait(lock.release());
    await world.advance('1s');
    expect(world.ticks()).toEqual([10, 10, 20]);
  });

  test("a tick that replaces another takes its place in the lock's line, and has a wait of its own", async () => {
    const { world, node, other, release } = await blocked({ overlap: 'replace', lock: { name: 'db', wait: '15s' } });
    await world.advance('11s');
    const later = other.lock('db');
    await world.advance('10s');
    await release();
    await world.wait(later);
    expect(world.ticks()).toEqual([20]);
    // The first wait would end at 45, and that of the tick which replaces it ends at 55.
    await world.advance('28s');
    expect(await waiting(world)).toHaveLength(1);
    expect((await world.history(node)).at(-1)).toBe('30 skipped');
  });

  test.each([0, '4s'])('a wait of %s that runs out skips the tick', async (wait) => {
    const { world, node, release } = await blocked({ lock: { name: 'db', wait } });
    await world.advance('15s');
    const [entry] = await world.wait(node.admin.history('j'));
    expect(entry).toMatchObject({ outcome: 'skipped', error: `the lock "db" was busy${wait ? ' for 4s' : ''}` });
    await release();
    await world.advance('10s');
    expect(world.ticks()).toEqual([20]);
  });

  test('nodes that race for a tick do not find the lock busy because of each other', async () => {
    const world = jobWorld();
    for (const name of 'abc') await world.start(name, { every: '5s', strategy: 'race', lock: { name: 'db', wait: 0 } });
    await world.advance('21s');
    expect(world.ticks()).toEqual([5, 10, 15, 20]);
  });

  describe.each(['leader', 'race'])('under %s', (strategy) => {
    test.each([
      ['dies', (node) => node.freeze()],
      ['closes', (node, world) => world.wait(node.close(), 1000)],
      ['stops the job', (node, world) => world.wait(node.job.stop(), 1000)],
      ['is no longer ready', (node) => node.setReady(false)],
    ])('a tick still runs if its node %s while it waits', async (_, leave) => {
      const options = { every: '1m', lock: 'db', strategy };
      const { world, node, release } = await blocked(options);
      await world.advance('61s');
      const b = await world.start('b', options);
      await leave(node, world);
      await world.advance('15s');
      expect(await waiting(world)).toMatchObject([{ node: 'b' }]);
      await release();
      await world.advance('2s');
      expect(world.runs).toMatchObject([{ node: 'b', tick: 60, attempt: 1 }]);
      expect(await world.history(b)).toEqual(['60 succeeded']);
    });
  });

  test.each([
    ['cancel', ['10 skipped']],
    ['pause', []],
  ])('a %s takes the run out of the line', async (command, history) => {
    const { world, node, other, release } = await blocked({});
    await world.advance('11s');
    await world.wait(other.admin[command]('j'));
    await world.advance('2s');
    expect((await world.wait(node.admin.status())).locks).toMatchObject([{ waiters: [] }]);
    await release();
    await world.advance('2s');
    expect([world.ticks(), await waiting(world), await world.history(node)]).toEqual([[], [], history]);
  });

  test('cancelling the lock cancels the run', async () => {
    const world = jobWorld();
    const node = await world.start('a', { every: '1m', lock: 'db', retry: 2, onCrash: 'rerun' }, aborted);
    await world.advance('61s');
    await world.wait(node.admin.cancelLock('db'));
    await world.advance('20s');
    expect(await world.wait(node.admin.history('j'))).toMatchObject([{ outcome: 'aborted', cancelled: true }]);
    expect(world.ticks()).toEqual([60]);
  });

  test('losing the lock aborts the run', async () => {
    const world = jobWorld();
    let seen;
    const node = await world.start('a', { every: '1m', lock: 'db' }, (run) => aborted((seen = run)));
    await world.advance('61s');
    expect(seen.lock).toMatchObject({ name: 'db', token: expect.any(Number) });
    const store = await world.store();
    const [{ key, version }] = await store.get(['locks/db']);
    await store.write([{ key, version, value: undefined }]);
    await store.announce([key]);
    await world.advance('2s');
    expect(seen.signal.reason.code).toBe('SOLOIST_LOST');
    expect(await world.history(node)).toEqual(['60 aborted']);
  });

  test('the lock is held until a handler that ignores its signal has ended, and not between attempts', async () => {
    const world = jobWorld();
    const options = { every: '1m', lock: 'db', timeout: '1s', retry: { attempts: 2, backoff: '20s' } };
    const node = await world.start('a', options, () => world.sleep(5000));
    node.on('runEnded', () => {});
    await world.advance('63s');
    expect(await world.wait(node.tryLock('db'))).toBeUndefined();
    await world.advance('5s');
    expect(await world.wait(node.tryLock('db'))).toBeDefined();
  });

  test('a handler that asks for its own lock is refused, or let through', async () => {
    const world = jobWorld();
    const answers = [];
    const node = await world.start('a', { every: '10s', lock: 'db' }, async (run) => {
      answers.push(await node.withLock('db', () => {}).catch(({ code }) => code));
      answers.push(await node.withLock('db', { reentrant: true }, ({ token }) => token === run.lock.token));
    });
    await world.advance('11s');
    expect(answers).toEqual(['SOLOIST_DEADLOCK', true]);
  });

  test('a lock that cannot be used fails the run', async () => {
    const world = jobWorld();
    await (await world.store()).write([{ key: 'locks/db', value: 'nonsense' }]);
    const node = await world.start('a', { every: '10s', lock: 'db' });
    node.on('runEnded', () => {});
    await world.advance('12s');
    expect(world.ticks()).toEqual([]);
    expect(await world.wait(node.admin.history('j'))).toMatchObject([
      { outcome: 'failed', error: expect.stringContaining('locks/db') },
    ]);
  });
});

describe('maxRuns', () => {
  test('of many jobs due together, so many run at once, and each runs', async () => {
    const world = jobWorld();
    const count = counter(world);
    const node = await world.join('a', { maxRuns: 4 });
    for (let index = 0; index < 40; index++) node.schedule(`job-${index}`, { every: '1m' }, count.handler);
    await world.advance(60_500);
    expect(node.health()).toMatchObject({ running: 4, waiting: 36 });
    await world.advance('11s');
    expect(count).toMatchObject({ most: 4, done: 40 });
  });

  test('a full node leaves a raced tick to one that has room', async () => {
    const world = jobWorld();
    const options = { every: '10s', strategy: 'race' };
    const a = await world.start('a', options, undefined, { maxRuns: 1 });
    a.schedule('hog', { delay: '1h' }, never);
    await world.advance('11s');
    expect(await waiting(world)).toMatchObject([{ node: 'a', lock: null }]);
    await world.start('b', options);
    await world.advance('10s');
    expect(world.runs.map(({ node, tick }) => `${node} ${tick}`)).toEqual(['b 10', 'b 20']);
  });

  test('a run that waits for a lock takes no room', async () => {
    const world = jobWorld();
    const node = await world.start('a', { every: '10s' }, undefined, { maxRuns: 1 });
    await world.wait(node.lock('db'));
    node.schedule('locked', { every: '1s', lock: 'db' }, () => {});
    await world.advance('21s');
    expect(world.ticks()).toEqual([10, 20]);
  });

  test('a run that waits for room holds no lock, so the run that has the room can take it', async () => {
    const world = jobWorld();
    const node = await world.start('a', { every: '10s', lock: 'db' }, undefined, { maxRuns: 1 });
    node.schedule('first', { delay: '1h' }, () => world.sleep(15_000).then(() => node.withLock('db', () => {})));
    await world.advance('12s');
    expect(await waiting(world)).toMatchObject([{ lock: null }]);
    await world.advance('5s');
    expect(world.runs).toMatchObject([{ tick: 10, at: 15 }]);
  });

  test('a run that lost its lock while it waited for room does not keep the room for long', async () => {
    const world = jobWorld();
    const node = await world.start('a', { every: '1m', lock: 'db' }, undefined, { maxRuns: 1 });
    node.schedule('first', { delay: '1h' }, () => world.sleep(65_000));
    await world.advance('62s');
    const lock = await world.wait((await world.join('other')).lock('db'));
    const starts = [];
    node.schedule('unlocked', { delay: '1h' }, () => void starts.push(Math.round(world.now() / 1000)));
    await world.advance('20s');
    await world.wait(lock.release());
    await world.advance('1s');
    expect([starts, world.ticks()]).toEqual([[70], [60]]);
  });
});

test('bad options are refused', async () => {
  const world = jobWorld();
  const node = await world.join('a');
  const locks = [
    '',
    3,
    null,
    ['a'],
    {},
    { name: 'a', wait: 'soon' },
    { name: 'a', maxHold: 1 },
    { name: 'a', permits: 0 },
  ];
  for (const options of [...locks.map((lock) => ({ lock })), { expectSuccessWithin: 60 }]) {
    const schedule = () => node.schedule('j', { every: '1s', ...options }, () => {});
    expect(schedule).toThrow(expect.objectContaining({ code: 'SOLOIST_CONFIG' }));
  }
  for (const maxRuns of [0, 1.5, '2', null]) await expect(world.join('b', { maxRuns })).rejects.toThrow(/maxRuns/);
});

describe.each(['its lock', 'room'])('a tick that has waited for %s past catchUpWindow', (what) => {
  const options = { at: new Date(START + 1000), catchUpWindow: '5s', lock: what === 'room' ? undefined : 'db' };
  async function stuck() {
    const world = jobWorld();
    const lock = await world.wait((await world.join('holder')).lock('db'));
    const a = await world.join('a', { maxRuns: 1 });
    if (what === 'room') a.schedule('hog', { at: new Date(START + 500), strategy: 'race' }, () => world.sleep(61_000));
    a.job = world.schedule(a, options);
    await world.advance('1m');
    expect(await waiting(world)).toHaveLength(1);
    return { world, a, lock };
  }

  test.each([
    ['a pin', (a) => a.admin.pin('j', 'b')],
    ['a drain', (a) => a.admin.drain('a')],
    ['a stop', (a) => a.job.stop()],
  ])('runs on the next node after %s', async (_, move) => {
    const { world, a, lock } = await stuck();
    const b = await world.start('b', options);
    await world.wait(move(a));
    await world.advance('20s');
    await world.wait(lock.release());
    await world.advance('2s');
    expect([await world.history(b), world.runs.map(({ node }) => node)]).toEqual([['1 succeeded'], ['b']]);
  });

  test.each([
    ['3s', '1 succeeded'],
    ['6s', '1 missed'],
  ])('with no node for %s, is logged as "%s"', async (gap, entry) => {
    const { world, a, lock } = await stuck();
    await world.wait(a.job.stop());
    await world.wait(lock.release());
    await world.advance(gap);
    const b = await world.start('b', options);
    await world.advance('2s');
    expect(await world.history(b)).toEqual([entry]);
  });
});

describe('a waiting tick that is taken up after a restart', () => {
  async function restart(options, handler, lockAt, closeAt, heldOn) {
    const world = jobWorld();
    const all = { every: '10s', catchUpWindow: '5s', lock: 'db', ...options };
    const holder = await world.join('holder');
    const a = (await world.start('a', all, handler)).on('runEnded', () => {});
    await world.advance(lockAt);
    const lock = await world.wait(holder.lock('db'));
    await world.advance(closeAt - lockAt);
    await world.wait(a.close());
    await world.advance('2s');
    await world.start('b', all, handler);
    await world.advance(heldOn);
    await world.wait(lock.release());
    await world.advance(500);
    return world.ticks();
  }

  test('still has later ticks skipped', async () => {
    expect(await restart({}, undefined, 1000, 59_000, '2s')).toEqual([10]);
  });

  test('outlasts a retry that is now ahead of it', async () => {
    const failsFirst = ({ attempt, scheduledAt }) =>
      attempt === 1 && +scheduledAt === START + 10_000 && Promise.reject(new Error('no'));
    const options = { overlap: 'allow', retry: { attempts: 2, backoff: '15s' } };
    expect(await restart(options, failsFirst, 12_000, 24_000, '7s')).toContain(20);
  });
});

test('a waiting tick that a deploy withdraws does not cost a tick of the new schedule', async () => {
  const world = jobWorld();
  const lock = await world.wait((await world.join('holder')).lock('db'));
  const a = await world.start('a', { every: '10s', lock: 'db' });
  await world.advance('59s');
  await world.wait(Promise.all([a.close(), world.sleep(100).then(() => lock.release())]));
  await world.advance('2s');
  await world.start('b', { every: '1m', lock: 'db' });
  await world.advance('20s');
  expect(world.ticks()).toEqual([60]);
});

test("under everywhere, other nodes do not take up a stopped job's waiting tick", async () => {
  const world = jobWorld();
  const options = { every: '1m', catchUpWindow: '5s', strategy: 'everywhere' };
  const a = await world.start('a', options, undefined, { maxRuns: 1 });
  a.schedule('hog', { at: new Date(START + 50_000), strategy: 'race' }, () => world.sleep(30_000));
  await world.advance('62s');
  await world.wait(a.job.stop());
  await world.start('b', options);
  await world.advance('30s');
  world.schedule(a, options);
  await world.advance('5s');
  expect(world.runs).toEqual([]);
});
