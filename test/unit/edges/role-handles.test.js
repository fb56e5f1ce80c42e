import { expect, test } from 'vitest';
import { aborted, createWorld } from '../../support/world.js';

test('a role that jobs share, stopped and started, waits for its last callback and has a new token', async () => {
  const world = createWorld();
  const a = await world.join('a');
  a.schedule('j', { every: '1h', role: 'r' }, () => {});
  const steps = [];
  const tokens = [];
  const role = a.lead('r', async (term) => {
    steps.push('begin');
    tokens.push(term.token);
    await aborted(term);
    await world.sleep(1000);
    steps.push('end');
  });
  await world.advance('1s');
  await world.wait(Promise.all([role.stop(), role.start()]));
  await world.advance('1s');
  expect(steps).toEqual(['begin', 'end', 'begin']);
  expect(tokens[1]).toBeGreaterThan(tokens[0]);
});

test('an observer that is stopped during its first read is ready', async () => {
  const world = createWorld();
  const a = await world.join('a');
  const observer = a.observe('r');
  await undefined;
  await world.wait(observer.stop());
  await expect(world.wait(observer.ready, 1000)).resolves.toBeUndefined();
});

test('a listener that closes the cluster while it closes joins that close', async () => {
  const world = createWorld();
  const a = await world.join('a');
  let inner;
  const role = a.role('r').on('revoked', () => {
    inner = a.close();
  });
  await world.wait(role.ready);
  const outer = a.close();
  await world.wait(outer);
  expect(inner).toBe(outer);
  expect(await world.wait((await world.store()).listSessions())).toEqual([]);
});
