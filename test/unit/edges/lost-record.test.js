import { expect, test } from 'vitest';
import { createWorld, never } from '../../support/world.js';

// A command is killed when `remainingMs` runs out, and not before.
test.each([false, true])('a term whose record is lost has no time left (handing over: %s)', async (handingOver) => {
  const world = createWorld();
  const [a, b] = [await world.join('a'), await world.join('b')];
  const role = a.lead('r', never);
  await world.wait(role.ready);
  const { term } = role;
  const other = b.role('r');
  if (handingOver) role.stepDown().catch(() => {});
  await world.advance(100);
  expect(term.remainingMs).toBeGreaterThan(0);

  const store = await world.store();
  const [{ key, version }] = await world.wait(store.get(['roles/r']));
  await world.wait(store.write([{ key, version, value: undefined }]));
  await world.wait(store.announce([key]));
  await world.advance('2s');
  expect(other.isLeader).toBe(true);
  expect(term.remainingMs).toBe(0);
});
