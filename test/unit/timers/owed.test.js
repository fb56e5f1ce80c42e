// What a timer still owes after a fault, an import or an operator's call.
import { describe, expect, test } from 'vitest';
import { timerKey } from '../../../src/stores/timers/keys.js';
import { aborted, down, never } from '../../support/world.js';
import { all, at, createFleet } from './support.js';

const failsFirst = ({ attempt }) => {
  if (attempt === 1) throw new Error('no');
};

/** Each of that many nodes starts what is due in the sets, and dies. */
async function crash(world, times, sets = ['t'], options = {}) {
  for (let life = 0; life < times; life++) {
    const node = await world.join(`dying${life}`);
    for (const set of sets) node.timers(set).handle(options, never);
    await world.advance(3000);
    node.freeze();
  }
}

test('a claim that never started makes no later tick an overlap', async () => {
  const { timers, join, column, until } = await createFleet({ ttl: '1m' });
  const node = await join('a', { catchUp: 'all' });
  await timers.set('k', { every: 1000 });
  node.link.intercept = async (operation, args, send) => {
    if (operation !== 'write' || !args[0][0].to) return send();
    await send();
    node.cut();
    throw down();
  };
  await until(4100);
  node.heal();
  await until(5900);
  expect(column('tick')).toEqual([1000, 2000, 3000, 4000, 5000]);
});

test('a pause keeps a tick that still waits out its jitter', async () => {
  const { timers, until } = await createFleet();
  await timers.set('k', { every: '1m', jitter: '1m' });
  const { nextAt } = await timers.get('k');
  await until(60_000);
  expect(nextAt.getTime()).toBeGreaterThan(at(60_000).getTime());
  await timers.pause('k');
  await timers.resume('k');
  expect(await timers.get('k')).toMatchObject({ nextAt });
});

test.each([false, true])('a trigger brings the retry of a one-off forward, with its id; paused: %s', async (paused) => {
  const { timers, join, runs, until } = await createFleet();
  await join('a', { retry: { attempts: 2, backoff: '1h' } }, failsFirst);
  await timers.set('k', { at: at(1000) });
  await until(2000);
  if (paused) await timers.pause('k');
  await timers.trigger('k');
  await until(3000);
  expect(runs).toMatchObject([{ attempt: 1 }, { attempt: 2, reason: 'trigger', id: runs[0].id }]);
  expect(await timers.get('k')).toBeUndefined();
});

describe('an import with other data', () => {
  const schedule = { every: '1m' };

  test('does not bring back a retry that has succeeded', async () => {
    const { timers, join, column, until } = await createFleet();
    await join('a', { retry: 3 }, failsFirst);
    await timers.set('k', { ...schedule, data: 1 });
    await until(60_100);
    const lines = await all(timers.export());
    await until(70_000);
    await timers.set('k', { ...schedule, data: 2 });
    await timers.import(lines);
    await until(80_000);
    expect([column('attempt'), (await timers.get('k')).data]).toEqual([[1, 2], 1]);
  });

  test.each([true, false])('keeps the retry that the stored timer owes; progress: %s', async (withProgress) => {
    const { timers, join, runs, until } = await createFleet();
    await join('a', { retry: 3 }, failsFirst);
    await timers.set('k', { ...schedule, data: 1 });
    const lines = withProgress ? await all(timers.export()) : [{ key: 'k', ...schedule, data: 1, paused: false }];
    await timers.set('k', { ...schedule, data: 2 });
    await until(60_100);
    await timers.import(lines);
    await until(80_000);
    expect(runs).toMatchObject([
      { attempt: 1, data: 2 },
      { attempt: 2, data: 1 },
    ]);
  });
});

test.each([
  ['rerun', [{ tick: 60_000, attempt: 2 }]],
  ['abandon', []],
])("an export keeps a dead node's tick for the next store's onCrash: %s", async (onCrash, expected) => {
  const old = await createFleet();
  const dead = await old.join('a', {}, never);
  await old.timers.set('k', { every: '1m' });
  await old.until(60_100);
  dead.freeze();
  const lines = JSON.parse(JSON.stringify(await all(old.timers.export())));

  const { timers, join, runs, until } = await createFleet();
  await until(70_000);
  const notRun = [];
  const failed = [];
  const node = await join('b', { onCrash });
  node.on('notRun', ({ outcome, id }) => notRun.push([outcome, id])).on('runFailed', ({ id }) => failed.push(id));
  await timers.import(lines);
  await until(80_000);
  expect(runs).toMatchObject(expected);
  expect(notRun).toEqual([['abandoned', old.runs[0].id]]);
  expect(failed).toEqual(onCrash === 'rerun' ? [] : [old.runs[0].id]);
  expect(await timers.get('k')).toMatchObject({ state: 'waiting' });
});

describe('after crashes', () => {
  test('a one-off has all its retries', async () => {
    const { timers, join, column, world } = await createFleet({ ttl: 1000 });
    await timers.set('k', { at: at(0) });
    await crash(world, 2, ['t'], { retry: 2 });
    const willRetry = [];
    const node = await join('a', { retry: 2 }, () => Promise.reject(new Error('no')));
    node.on('runEnded', (event) => willRetry.push(event.willRetry));
    await world.advance('1m');
    expect([column('attempt'), willRetry]).toEqual([
      [3, 4, 5],
      [true, true, false],
    ]);
    expect(await timers.get('k')).toMatchObject({ state: 'failed' });
  });

  test('a timer that is set again during its last allowed run is run', async () => {
    const { timers, join, column, world } = await createFleet({ ttl: 1000 });
    await timers.set('k', { at: at(0), data: 'poison' });
    await crash(world, 6);
    await timers.set('k', { in: '5s', data: 'mended' });
    await join('a');
    await world.advance('10s');
    expect([column('data'), await timers.get('k')]).toEqual([['mended'], undefined]);
  });

  test('so is a repeating timer that is given other data', async () => {
    const { timers, join, column, world } = await createFleet({ ttl: 1000 });
    await timers.set('k', { every: 3000, data: 'poison' });
    await crash(world, 6);
    await timers.set('k', { every: 3000, data: 'mended' });
    await join('a');
    await world.advance('5s');
    expect([column('data')[0], (await timers.get('k')).state]).toEqual(['mended', 'waiting']);
  });

  test.each([
    [0, ['k0']],
    [10, ['k0', 'k1']],
  ])("no other suspect starts beside a slow one's last run; retry: %i", async (retry, keys) => {
    const { timers, join, column, world } = await createFleet({ ttl: 1000 });
    const line = (ms) => ({ key: `k${ms}`, at: at(ms), progress: { cursor: at(ms) - 1, crashes: 5 } });
    await timers.import([0, 1].map(line));
    await join('a', { retry }, () => world.sleep(900_000), { ttl: '10m' });
    await world.advance('14m');
    expect(column('key')).toEqual(keys);
  });

  test("a slow suspect holds back another set's for ten seconds, and no longer", async () => {
    const { timers, client, runs, world } = await createFleet({ ttl: 1000 });
    await client.timers('slow').set('k', { at: at(0) });
    await timers.set('k', { at: at(1000) });
    await crash(world, 2, ['slow', 't']);
    await world.advance(2000);
    const node = await world.join('a');
    node.timers('slow').handle(never);
    await world.advance(1000);
    node.timers('t').handle(({ key }) => void runs.push(key));
    await world.advance(8000);
    expect(runs).toEqual([]);
    await world.advance(2000);
    expect(runs).toEqual(['k']);
  });
});

test.each([
  ['at its time', 1000],
  ['after an early trigger', 90_000],
])('a one-off that failed %s keeps its id and instant through a trigger, with new attempts', async (_, ms) => {
  const { timers, join, column, until } = await createFleet();
  await join('a', { retry: 1 }, () => Promise.reject(new Error('no')));
  await timers.set('k', { at: at(ms) });
  if (ms > 1000) await timers.trigger('k');
  for (const time of [10_000, 20_000]) {
    await until(time);
    expect((await timers.get('k')).state).toBe('failed');
    await timers.pause('k');
    await timers.trigger('k');
  }
  await until(100_000);
  expect(column('attempt')).toEqual([1, 2, 1, 2, 1, 2]);
  expect([new Set(column('id')).size, new Set(column('tick')).size]).toEqual([1, 1]);
});

test.each([
  ['owed a retry', 1500],
  ['had failed', 5000],
])('an exported one-off that %s runs only at the time that its line is given', async (_, exportAt) => {
  const source = await createFleet();
  await source.join('a', { retry: 1 }, () => Promise.reject(new Error('no')));
  await source.timers.set('k', { at: at(1000) });
  await source.until(exportAt);
  const [line] = await all(source.timers.export());
  const { timers, join, runs, until } = await createFleet();
  await join('a');
  await timers.import([{ ...line, at: at(9000) }]);
  await until(20_000);
  expect(runs).toMatchObject([{ tick: 9000, now: 9000, attempt: 1 }]);
});

test('a line with no progress is refused if it never fires, paused or not', async () => {
  const { timers } = await createFleet();
  await expect(timers.import([{ key: 'k', cron: '0 9 30 2 *', paused: false }])).rejects.toThrow('never fires');
});

test('a triggered one-off that had failed by crashes outlasts an orderly shutdown', async () => {
  const { timers, join, world, column } = await createFleet({ ttl: 1000 });
  await timers.import([{ key: 'k', at: at(0), progress: { cursor: +at(0), crashes: 6, failed: true } }]);
  const a = await join('a', {}, (run) => aborted(run).then(() => run.signal.throwIfAborted()));
  await timers.trigger('k');
  await world.advance('2s');
  await world.wait(a.close());
  await join('b');
  await world.advance('10s');
  expect([column('node'), await timers.get('k')]).toEqual([['a', 'b'], undefined]);
});

test('the trigger of a one-off that failed before its own time stays due through an export', async () => {
  const [source, target] = [await createFleet(), await createFleet()];
  const progress = { cursor: at(86_400_000) - 1, crashes: 7, failed: true };
  await source.timers.import([{ key: 'k', at: at(86_400_000), progress }]);
  await source.join('a', {}, never);
  await source.timers.trigger('k');
  await source.until(2000);
  await target.timers.import(await all(source.timers.export()));
  await target.join('b');
  await target.until(10_000);
  expect(target.runs).toHaveLength(1);
});

describe.each([
  ['Asia/Kolkata', 'asia/kolkata'],
  ['Asia/Kolkata', 'Asia/Calcutta'],
  ['Europe/Kiev', 'Europe/Kyiv'],
  [undefined, 'Etc/UTC'],
])('a timer in the zone %s that is set again in %s', (first, second) => {
  const cron = '* * * * *';

  test('keeps its due tick, with no write', async () => {
    const { timers, client, join, column, until } = await createFleet();
    await timers.set('k', { cron, timezone: first });
    await until(61_000);
    client.link.calls.length = 0;
    await timers.set('k', { cron, timezone: second });
    const wrote = client.link.calls.includes('write');
    await join('a');
    await until(70_000);
    expect([column('tick'), wrote]).toEqual([[60_000], false]);
  });

  test.each([
    ['during the run', 60_500, 1],
    ['before the retry', 61_500, 1],
    ['with other data', 61_500, 2],
  ])('keeps its retry: %s', async (_, ms, data) => {
    const { timers, join, runs, until, world } = await createFleet();
    await join('a', { retry: 1 }, (run) => world.sleep(1000).then(() => failsFirst(run)));
    await timers.set('k', { cron, timezone: first, data: 1 });
    await until(ms);
    await timers.set('k', { cron, timezone: second, data });
    await until(70_000);
    expect(runs).toMatchObject([{ attempt: 1 }, { attempt: 2, tick: 60_000, data }]);
  });
});

test.each([
  { cron: '0 9 * * *', timezone: 'Asia/Tokyo' },
  { cron: '0 0 * * *', timezone: 'Etc/UTC' },
])('a timer is moved by another zone or expression: %o', async (schedule) => {
  const { timers } = await createFleet();
  await timers.set('k', { cron: '0 9 * * *' });
  await timers.set('k', schedule);
  expect(await timers.get('k')).toMatchObject({ schedule, nextAt: at(86_400_000) });
});

test('a timer in a zone that this process lacks can be set to another', async () => {
  const { timers, world } = await createFleet();
  const cron = '0 9 * * *';
  await timers.set('k', { cron, timezone: 'Asia/Tokyo' });
  const store = await world.store();
  const [{ key, version, value }] = await store.get([timerKey('t', 'k')]);
  await store.write([{ key, version, value: value.replace('Asia/Tokyo', 'Mars/Olympus') }]);
  expect(await timers.get('k')).toMatchObject({ schedule: { timezone: 'Mars/Olympus' } });
  await timers.set('k', { cron });
  expect(await timers.get('k')).toMatchObject({ schedule: { timezone: 'UTC' }, nextAt: at(9 * 3_600_000) });
});

describe('a pause that `state` does not show yet', () => {
  test.each([
    ['a repeating timer', { every: 1000 }, () => {}, { tick: 6000, attempt: 1 }],
    ['the retry of a one-off', { at: at(1000) }, failsFirst, { tick: 1000, attempt: 2 }],
  ])('lets a run finish, and then holds %s', async (_, schedule, end, next) => {
    const { timers, join, runs, until, world } = await createFleet();
    await join('a', { retry: 1 }, (run) => world.sleep(500).then(() => end(run)));
    await timers.set('k', schedule);
    await until(1200);
    await timers.pause('k');
    expect(await timers.get('k')).toMatchObject({ state: 'running' });
    await until(5500);
    expect([runs.length, await timers.get('k')]).toMatchObject([1, { state: 'paused', nextAt: null }]);
    await timers.resume('k');
    await until(6200);
    expect(runs).toMatchObject([{ tick: 1000 }, next]);
  });

  test('holds a failed timer once it is set again, and `resume` alone does not run it', async () => {
    const { timers, join, runs, until } = await createFleet();
    await join('a', {}, failsFirst);
    await timers.set('k', { at: at(1000) });
    for (const [index, call] of ['pause', 'resume', 'pause'].entries()) {
      await until(2000 + 1000 * index);
      await timers[call]('k');
      expect([runs.length, await timers.get('k')]).toMatchObject([1, { state: 'failed' }]);
    }
    await timers.set('k', { at: at(5000) });
    await until(8000);
    expect([runs.length, await timers.get('k')]).toMatchObject([1, { state: 'paused' }]);
    await timers.resume('k');
    await until(9000);
    expect(runs).toMatchObject([{ tick: 1000 }, { tick: 5000 }]);
  });

  test('holds a failed repeating timer after the run that a trigger gives it', async () => {
    const { timers, join, column, until } = await createFleet();
    await timers.import([{ key: 'k', every: 1000, progress: { cursor: +at(0), crashes: 6, failed: true } }]);
    await join('a');
    await timers.pause('k');
    expect(await timers.get('k')).toMatchObject({ state: 'failed' });
    await timers.trigger('k');
    await until(3500);
    expect([column('reason'), (await timers.get('k')).state]).toEqual([['trigger'], 'paused']);
    await timers.resume('k');
    await until(4500);
    expect(column('reason')).toEqual(['trigger', 'tick']);
  });
});
