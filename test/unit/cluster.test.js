import { afterEach, expect, test, vi } from 'vitest';
import { toMs } from '../../src/base/duration.js';
import { systemRuntime } from '../../src/base/runtime.js';
import { connect } from '../../src/index.js';
import { memoryStore } from '../../src/testing/index.js';
import { scenarios } from '../support/scenarios.js';
import { createWorld } from '../support/world.js';

const shared = memoryStore();
scenarios({ provider: () => shared });

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

async function overwrite(world, key, value) {
  const store = await world.store();
  await store.write([{ key, value, version: (await store.get([key]))[0]?.version }]);
  await store.announce([key]);
}

test.each([
  [{}, /No store is given/],
  [{ store: 'postgress://user:secret@127.0.0.1/db' }, /Did you mean "postgres"/],
  [{ store: 'user secret' }, /not a URL/],
  [{ store: shared, ttl: 10 }, /ttl: 10 is too short/],
  [{ store: shared, node: 'x'.repeat(201) }, /too long/],
  [{ store: shared, clutser: 'a' }, /Did you mean "cluster"/],
])('connect refuses bad options (%#)', async (options, message) => {
  vi.stubEnv('SOLOIST_STORE', '');
  const error = await connect(options).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'SOLOIST_CONFIG', message: expect.stringMatching(message) });
  expect(error.message).not.toContain('secret');
});

test('durations are read whole, or refused', () => {
  const read = ['1h30m', 'PT15S', 'P1DT2H', '1.5s', '250', '2 minutes', 5].map((text) => toMs(text, 'x'));
  expect(read).toEqual([5_400_000, 15_000, 93_600_000, 1500, 250, 120_000, 5]);
  for (const text of ['', '1,5s', '5s or so', '-1s', 'P1M', '1M', '1h30', Number.NaN, null]) {
    expect(() => toMs(text, 'x'), String(text)).toThrow('is not a duration');
  }
});

test('a timer longer than 2^31 ms does not fire early', () => {
  vi.useFakeTimers();
  const callback = vi.fn();
  systemRuntime.setTimer(toMs('30d', 'x'), callback);
  vi.advanceTimersByTime(toMs('30d', 'x') - 1);
  expect(callback).not.toHaveBeenCalled();
  vi.advanceTimersByTime(1);
  expect(callback).toHaveBeenCalledOnce();
});

test('a newer format is refused', async () => {
  const world = createWorld();
  await overwrite(world, 'meta/format', '{"format":2}');
  await expect(world.join('a')).rejects.toMatchObject({ code: 'SOLOIST_FORMAT' });
});

test.each(['not json', '[]', '{"holder":7,"cursor":"x"}'])(
  'the record %s harms only its own key, and is reported',
  async (value) => {
    const world = createWorld();
    const keys = ['jobs/bad', 'locks/bad', 'members/bad', 'roles/worse', 'rules/bad'];
    for (const key of keys) await overwrite(world, key, value);
    const node = await world.join('a');
    const ran = new Set();
    for (const job of ['good', 'bad']) node.schedule(job, { every: '1s' }, () => ran.add(job));
    const role = node.role('worse');
    await world.advance('2s');
    await expect(world.wait(node.lock('bad'))).rejects.toMatchObject({ code: 'SOLOIST_CORRUPT' });
    expect([[...ran], role.isLeader]).toEqual([['good'], false]);
    expect(node.errors.map(({ code }) => code)).toContain('SOLOIST_CORRUPT');
    expect((await world.wait(node.admin.status())).corrupt).toEqual(keys);
    await world.wait(node.admin.prune());
    await world.advance('5s');
    expect([ran.has('bad'), role.isLeader]).toEqual([true, true]);
  },
);

test('a wiped store makes nodes step down, and rebuild with no two leaders and no tick twice', async () => {
  const world = createWorld();
  const roles = [];
  const ticks = [];
  const nodes = [];
  for (const name of 'ab') {
    const node = await world.join(name);
    nodes.push(node);
    roles.push(node.role('r'));
    node.schedule('j', { every: '1s', catchUp: 'all' }, ({ id }) => ticks.push(id));
    await world.advance('2500ms');
  }
  world.server.wipe();
  // The leader does not hear of it, and trusts its term to the end.
  nodes[0].cut();
  const leaders = [];
  for (let step = 0; step < 200; step++) {
    await world.advance(100);
    if (step === 100) nodes[0].heal();
    leaders.push(roles.filter((role) => role.isLeader).length);
  }
  expect([Math.min(...leaders), Math.max(...leaders), leaders.at(-1)]).toEqual([0, 1, 1]);
  expect(ticks.at(-1)).toBe('j@2030-01-01T00:00:25.000Z');
  expect(new Set(ticks).size).toBe(ticks.length);
});

test('a logger is told of leadership and runs', async () => {
  const world = createWorld();
  const lines = [];
  const method = (level) => (fields, message) => lines.push(`${level} ${message} ${fields.job ?? fields.role}`);
  const logger = Object.fromEntries(['debug', 'info', 'warn', 'error'].map((level) => [level, method(level)]));
  (await world.join('a', { logger })).schedule('j', { every: '1s' }, () => Promise.reject(new Error('no')));
  await world.advance('1500ms');
  expect(lines).toEqual(['info leading j', 'debug run started j', 'error run failed j']);
});
