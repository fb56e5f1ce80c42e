// A role's record and the roster are read apart, so a node can hear of a move before it hears of the nodes in it.
import { describe, expect, test } from 'vitest';
import { createWorld } from '../../support/world.js';

const ROLES = ['r1', 'r2', 'r3', 'r4', 'r5', 'r6'];

describe.each([true, false])('with hints: %s', (hints) => {
  function fleet() {
    const world = createWorld();
    const start = async (name, roles = ROLES) => {
      const node = await world.join(name, { hints });
      const handles = roles.map((role) => node.role(role));
      await world.wait(Promise.all(handles.map(({ ready }) => ready)));
      return Object.assign(node, { handles, led: () => handles.filter(({ isLeader }) => isLeader).length });
    };
    const delayRoster = (node) => {
      node.link.intercept = async (operation, _args, send) => {
        const answer = await send();
        if (operation === 'list') await world.sleep(200);
        return answer;
      };
    };
    return { world, start, delayRoster };
  }
  const failures = (moves) => moves.filter(({ result }) => result === 'failed');

  test('a leader does not take back what it gave to a node that it has yet to hear of', async () => {
    const { world, start, delayRoster } = fleet();
    const a = await start('a');
    delayRoster(a);
    const b = await start('b');
    expect(failures(await world.wait(b.admin.rebalance()))).toEqual([]);
    expect([a.led(), b.led()]).toEqual([3, 3]);
  });

  test('nor what it gave to a node that it takes to be drained', async () => {
    const { world, start, delayRoster } = fleet();
    const [a, b] = [await start('a'), await start('b')];
    await world.wait(b.admin.drain('b'));
    await world.advance('5s');
    delayRoster(a);
    await world.wait(b.admin.undrain('b'));
    expect(failures(await world.wait(b.admin.rebalance()))).toEqual([]);
    expect([a.led(), b.led()]).toEqual([3, 3]);
  });

  test('a third node does not take what is on its way to a newcomer', async () => {
    const { world, start, delayRoster } = fleet();
    const [a, b] = [await start('a'), await start('b')];
    await world.advance('5s');
    delayRoster(b);
    const c = await start('c');
    c.link.intercept = (operation, _args, send) => (operation === 'write' ? world.sleep(50).then(send) : send());
    const moves = await world.wait(Promise.all(ROLES.map((role) => a.admin.pin(role, 'c'))));
    expect(failures(moves)).toEqual([]);
    expect(c.led()).toBe(6);
  });

  test.each([
    ['an operator', (a) => Promise.all(ROLES.map((role) => a.admin.stepDown(role)))],
    ['the leader', (a) => Promise.all(a.handles.map((role) => role.stepDown()))],
  ])('a step-down by %s gives the role to a node that has only just come', async (_, stepDown) => {
    const { world, start, delayRoster } = fleet();
    const a = await start('a');
    delayRoster(a);
    const b = await start('b');
    await world.wait(stepDown(a));
    await world.advance('5s');
    expect([a.led(), b.led()]).toEqual([0, 6]);
  });

  test('a role that was left to a node that has since gone is taken without a wait', async () => {
    const { world, start } = fleet();
    const store = await world.store();
    await store.write([{ key: 'roles/r1', version: undefined, value: '{"next":"gone"}' }]);
    const before = world.now();
    const a = await start('a', ['r1']);
    expect(a.led()).toBe(1);
    expect(world.now() - before).toBeLessThan(100);
  });
});
