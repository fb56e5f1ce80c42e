// Without hints, a node learns from the store's latest announcements which records to read again.
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { TrackedRecord } from '../../src/records/tracked-record.js';
import { appended, keysBetween } from '../../src/stores/announcements.js';
import { createWorld, down } from '../support/world.js';

const YEARLY = { cron: '@yearly' };
const joinAll = async (world, names) => {
  const nodes = [];
  for (const name of names) nodes.push(await world.join(name, { hints: false }));
  return nodes;
};

describe('the text of the latest announcements', () => {
  const log = '\n1 2 ["a/x"]\n2 3 ["a/y","a/x"]\n3 4 ["a/z"]';

  test('gives the keys between two values of the counter', () => {
    expect(keysBetween(log, '1', '3')).toEqual(['a/x', 'a/y']);
    expect(keysBetween(log, '3', '4')).toEqual(['a/z']);
  });

  test.each([
    ['begins later', log.slice(1)],
    ['ends sooner', '\n1 2 ["a/x"]'],
    ['has a gap', '\n1 2 ["a/x"]\n3 4 ["a/z"]'],
    ...['', '["a/y"', '[7]', '"a/y"', 'null', '{}'].map((list) => [`lists ${list}`, `\n1 2 ${list}\n2 4 ["a/z"]`]),
  ])('gives nothing if it %s', (_, text) => {
    expect(keysBetween(text, '1', '4')).toBeUndefined();
  });

  test('stays under 25,000 bytes', () => {
    let text = '';
    for (let count = 0; count < 200; count++) {
      text = appended(text, String(count), String(count + 1), Array(count).fill(`a/${'任'.repeat(80)}`));
      expect(Buffer.byteLength(text)).toBeLessThan(25_000);
    }
  });
});

test('adding or stopping a job costs about the same beside 1,200 as beside 60', async () => {
  const steps = vi.spyOn(TrackedRecord.prototype, 'step');
  onTestFinished(() => steps.mockRestore());
  async function costsBeside(count) {
    const world = createWorld();
    const nodes = await joinAll(world, 'abc');
    let rows = 0;
    for (const node of nodes) {
      for (let index = 0; index < count; index++) node.schedule(`job-${index}`, YEARLY, () => {});
      node.link.intercept = async (operation, _args, send) => {
        const result = await send();
        if (operation === 'get' || operation === 'list') rows += result.length;
        return result;
      };
    }
    await world.advance('60s');
    const costOf = async (change) => {
      rows = 0;
      steps.mockClear();
      await change();
      await world.advance('30s');
      return [steps.mock.calls.length, rows];
    };
    let jobs;
    const adding = await costOf(() => (jobs = nodes.map((node) => node.schedule('one', YEARLY, () => {}))));
    return [...adding, ...(await costOf(() => world.wait(Promise.all(jobs.map((job) => job.stop())))))];
  }
  const [few, many] = [await costsBeside(60), await costsBeside(1200)];
  for (const [index, cost] of many.entries()) expect(cost).toBeLessThanOrEqual(1.5 * few[index]);
});

test('a node at rest does not ask for them', async () => {
  const world = createWorld();
  const [a] = await joinAll(world, 'a');
  a.role('r');
  await world.advance('10s');
  expect(a.link.calls.splice(0)).toContain('announcedBetween');
  await world.advance('1m');
  expect(a.link.calls).not.toContain('announcedBetween');
});

test.each([
  ['names its keys', (send) => send()],
  ['cannot name its keys', () => undefined],
  ['fails to say', () => Promise.reject(down())],
])('a command is heard when the store %s', async (_, answer) => {
  const world = createWorld();
  const [a, b] = await joinAll(world, 'ab');
  let runs = 0;
  a.schedule('j', YEARLY, () => runs++);
  await world.advance('10s');
  a.link.intercept = (operation, _args, send) => (operation === 'announcedBetween' ? answer(send) : send());
  await world.wait(b.admin.trigger('j'));
  await world.advance('1s');
  expect(runs).toBe(1);
});

test('a node hears that another has begun to handle its timers', async () => {
  const world = createWorld();
  const [a, b] = await joinAll(world, 'ab');
  a.timers('t').handle(() => {});
  await world.advance('3s');
  const listed = [];
  a.link.intercept = (operation, [kind], send) => {
    if (operation === 'list') listed.push(kind);
    return send();
  };
  b.timers('t').handle(() => {});
  await world.advance('1s');
  expect(listed).toContain('handlers');
});

test('a write whose command died before announcing it is found with a later announcement', async () => {
  const world = createWorld();
  const [a, b, command] = await joinAll(world, ['a', 'b', 'command']);
  let runs = 0;
  a.schedule('j', YEARLY, () => runs++);
  await world.advance('10s');
  command.link.intercept = (operation, _args, send) => (operation === 'announce' ? undefined : send());
  await world.wait(command.admin.trigger('j'));
  await world.advance('5m');
  expect(runs).toBe(0);
  b.role('unrelated');
  await world.advance('1s');
  expect(runs).toBe(1);
});
