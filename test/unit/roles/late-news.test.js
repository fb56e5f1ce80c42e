// A role's record and the roster are read apart, so a node can hear of a move before it hears of the nodes in it.
import { describe, expect, test } from 'vitest';
import { deferred } from '../../../src/base/deferred.js';
import { createWorld, never } from '../../support/world.js';

const ROLES = ['r1', 'r2', 'r3', 'r4', 'r5', 'r6'];

describe.each([true, false])('with hints: %s', (hints) => {
  function fleet(defaults) {
    const world = createWorld(defaults);
    const start = async (name, roles = ROLES, options = {}, connectOptions = {}) => {
      const node = await world.join(name, { hints, ...connectOptions });
      const handles = roles.map((role) => node.role(role, options));
      await world.wait(Promise.all(handles.map(({ ready }) => ready)));
      return Object.assign(node, { handles, led: () => handles.filter(({ isLeader }) => isLeader).length });
    };
    const delayRoster = (node, delayMs = 200) => {
      node.link.intercept = async (operation, _args, send) => {
        const answer = await send();
        if (operation === 'list') await world.sleep(delayMs);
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

  test('a step-down to a known node does not wait for the roster', async () => {
    const { world, start, delayRoster } = fleet();
    const [a, b] = [await start('a'), await start('b')];
    await world.advance('5s');
    delayRoster(a, 5000);
    for (const role of a.handles) void role.stepDown();
    await world.advance(600);
    expect(b.led()).toBe(6);
  });

  test('a step-down is not undone because the successor has just left', async () => {
    const { world, start, delayRoster } = fleet();
    const options = { prefer: ['a', 'c'] };
    const [a, b, c] = [
      await start('a', ['r'], options),
      await start('b', ['r'], options),
      await start('c', ['r'], options),
    ];
    await world.advance('5s');
    delayRoster(a);
    await world.wait(c.close());
    await world.wait(a.handles[0].stepDown());
    await world.advance('5s');
    expect([a.led(), b.led()]).toEqual([0, 1]);
  });

  test('automatic rebalancing does not undo a pin that it has yet to read', async () => {
    const { world, start, delayRoster } = fleet({ rebalance: { after: '10s' } });
    const [a, b] = [await start('a', ['r'], { prefer: ['a'] }), await start('b', ['r'], { prefer: ['a'] })];
    await world.advance('8500ms');
    delayRoster(b, 2000);
    expect(await world.wait(a.admin.pin('r', 'b'))).toMatchObject({ result: 'moved' });
    await world.advance('5s');
    expect(b.led()).toBe(1);
  });

  test('automatic rebalancing moves roles that were still being taken when it looked', async () => {
    const { world, start } = fleet({ rebalance: { after: 100 } });
    const a = await world.join('a', { hints });
    const gate = deferred();
    a.link.intercept = async (operation, [writes], send) => {
      const answer = await send();
      if (operation === 'write' && writes.some(({ key }) => key.startsWith('roles/'))) await gate.promise;
      return answer;
    };
    const handles = ROLES.map((role) => a.role(role));
    await world.advance('1s');
    const b = await start('b');
    await world.advance('2s');
    gate.resolve();
    await world.advance('5s');
    expect([handles.filter(({ isLeader }) => isLeader).length, b.led()]).toEqual([3, 3]);
  });

  test('a move that is asked for while a term is ending is obeyed', async () => {
    const { world, start, delayRoster } = fleet();
    const options = { prefer: ['a', 'b'] };
    const [a, , c] = [
      await start('a', ['r'], options),
      await start('b', ['r'], options),
      await start('c', ['r'], options),
    ];
    await world.advance('5s');
    const ending = deferred();
    a.handles[0].on('revoked', () => ending.promise);
    void a.handles[0].stepDown();
    // The pin never reaches a's roster, so only the request can name c.
    delayRoster(a, 60_000);
    const pinning = c.admin.pin('r', 'c');
    await world.advance('1s');
    ending.resolve();
    expect(await world.wait(pinning)).toMatchObject({ result: 'moved', to: 'c' });
  });

  test('a role that is started again is ready only once others can see it', async () => {
    const { world, start } = fleet();
    const [a, b] = [await start('a', ['r']), await start('b', ['r'])];
    await world.advance('5s');
    const delays = { list: 1000, write: 100 };
    b.link.intercept = (operation, _args, send) => world.sleep(delays[operation] ?? 0).then(send);
    await world.wait(b.handles[0].stop());
    await world.advance(150);
    await world.wait(b.handles[0].start());
    expect(await world.wait(a.admin.status())).toMatchObject({ roles: [{ candidates: ['a', 'b'] }] });
  });

  test('a job that joins a role is ready only once others can see it', async () => {
    const { world, start } = fleet();
    const [a, b] = [await start('a', ['r']), await start('b', ['r'])];
    await world.advance('5s');
    b.link.intercept = (operation, [writes], send) =>
      operation === 'write' && writes.some(({ key }) => key.startsWith('pages/'))
        ? world.sleep(200).then(send)
        : send();
    await world.wait(b.schedule('j', { every: '1h', role: 'r' }, () => {}).ready);
    expect(await world.wait(a.admin.status())).toMatchObject({ jobs: [{ name: 'j', orphaned: false }] });
  });

  test.each(['automatic', 'an operator'])(
    'a move (%s) that a newcomer made wrong while the work was ending is put right',
    async (mover) => {
      const { world, start } = fleet();
      const rebalance = { after: '1s', limit: ROLES.length };
      const a = await world.join('a', { hints, shutdownTimeout: '1m', rebalance: mover === 'automatic' && rebalance });
      const work = deferred();
      const handles = ROLES.map((role) => a.role(role).on('revoked', () => work.promise));
      await world.wait(Promise.all(handles.map(({ ready }) => ready)));
      const b = await start('b', ROLES, {}, { rebalance });
      const moved = mover === 'automatic' ? undefined : b.admin.rebalance({ timeout: '1m' });
      await world.advance('5s');
      for (const name of ['c', 'd', 'e', 'f']) await start(name, ROLES, {}, { rebalance });
      await world.advance('10s');
      work.resolve();
      await world.advance('20s');
      await moved;
      expect(b.led()).toBeLessThanOrEqual(1);
    },
  );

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

describe('when a leader closes', () => {
  async function pair() {
    const world = createWorld();
    const [a, b] = [await world.join('a'), await world.join('b')];
    await world.wait(a.role('r').ready);
    const role = b.role('r');
    await world.wait(role.ready);
    await world.advance(100);
    for (const { link } of [a, b]) link.calls.length = 0;
    return { world, a, b, role };
  }

  test('its successor reads the role and takes it before it reads the roster, and the leader reads nothing', async () => {
    const { world, a, b, role } = await pair();
    a.link.intercept = (operation, _args, send) => (operation === 'closeSession' ? world.sleep(5).then(send) : send());
    await world.wait(a.close());
    expect([role.isLeader, b.link.calls.slice(0, 2)]).toEqual([true, ['get', 'write']]);
    expect(b.link.calls).toContain('listSessions');
    expect(a.link.calls).toEqual(['write', 'announce', 'closeSession']);
  });

  test('a successor whose write hangs reads the roster even so', async () => {
    const { world, a, b } = await pair();
    b.link.intercept = (operation, _args, send) => (operation === 'write' ? never() : send());
    a.link.intercept = (operation, _args, send) => (operation === 'closeSession' ? never() : send());
    void a.close();
    await world.advance(50);
    expect(b.link.calls).toContain('listSessions');
  });
});
