// A job's own role is followed only by its leader and its preferred node, and must still behave as any role does.
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { ScheduledJob } from '../../../src/jobs/scheduled-job.js';
import { aborted, createWorld, down, never } from '../../support/world.js';

const named = (prefix, count) => Array.from({ length: count }, (_, index) => `${prefix}-${index}`);
const idle = () => {};
const RARELY = { cron: '@yearly' };

function createFleet({ hints, ...defaults }) {
  const world = createWorld(defaults);
  const nodes = {};
  /** Each is `[node, event, role]`. */
  const events = [];
  const start = async (name, declare) => {
    const node = await world.join(name, { hints });
    nodes[name] = Object.assign(node, { led: new Set() });
    node.on('granted', ({ role }) => node.led.add(role) && events.push([name, 'granted', role]));
    node.on('revoked', ({ role }) => node.led.delete(role) && events.push([name, 'revoked', role]));
    await world.wait(Promise.all([declare(node)].flat().map(({ ready }) => ready)));
    return node;
  };
  return {
    world,
    nodes,
    events,
    start,
    async startAll(names, declare) {
      for (const name of names) await start(name, declare);
      await world.advance('30s');
      events.length = 0;
    },
    leader: (role) =>
      Object.keys(nodes)
        .filter((name) => nodes[name].led.has(role) && !nodes[name].link.held)
        .join(),
    loads: (prefix) => Object.values(nodes).map(({ led }) => [...led].filter((role) => role.startsWith(prefix)).length),
    revoked: () => events.filter(([, event]) => event === 'revoked').map(([, , role]) => role),
  };
}

const declaring = (roles, jobs) => (node) => [
  ...named('role', roles).map((name) => node.role(name)),
  ...named('job', jobs).map((name) => node.schedule(name, RARELY, idle)),
];

describe.each([true, false])('with hints: %s', (hints) => {
  describe('jobs beside roles', () => {
    test('are spread evenly, and so are the roles', async () => {
      const { startAll, loads } = createFleet({ hints, rebalance: true });
      await startAll('abcdef', declaring(24, 90));
      expect(loads('role')).toEqual([4, 4, 4, 4, 4, 4]);
      for (const load of loads('job')) expect(Math.abs(load - 15)).toBeLessThanOrEqual(1);
    });

    test('do not hold up rebalancing while they are added steadily', async () => {
      const { world, nodes, start, loads, revoked } = createFleet({ hints, rebalance: true });
      for (const name of 'abc') await start(name, declaring(24, 0));
      for (const name of named('job', 15)) {
        for (const node of Object.values(nodes)) node.schedule(name, RARELY, idle);
        await world.advance('2s');
      }
      expect(loads('role')).toEqual([8, 8, 8]);
      expect(revoked().filter((role) => role.startsWith('role'))).toHaveLength(16);
    });

    test('move no role and few jobs when added, and undo no step-down', async () => {
      const { world, nodes, startAll, leader, revoked, events } = createFleet({ hints, rebalance: true });
      await startAll('abc', declaring(24, 30));
      const { to } = await world.wait(nodes.a.admin.stepDown('role-0'));
      events.length = 0;
      for (const name of named('new', 10)) {
        for (const node of Object.values(nodes)) node.schedule(name, RARELY, idle);
        await world.advance('12s');
      }
      expect(leader('role-0')).toBe(to);
      expect(revoked().filter((role) => role.startsWith('role'))).toEqual([]);
      expect(revoked().filter((role) => role.startsWith('job')).length).toBeLessThan(10);
    });
  });

  describe("a job's role", () => {
    async function withJob(options, defaults) {
      const fleet = createFleet({ hints, ...defaults });
      const runs = [];
      await fleet.startAll('abc', (node) => {
        node.job = node.schedule('j', { every: '1s', ...options }, () => void runs.push(node.node));
        return node.job;
      });
      const expectRunsOn = async (name) => {
        runs.length = 0;
        await fleet.world.advance('3s');
        expect([fleet.leader('j'), [...new Set(runs)]]).toEqual([name, [name]]);
      };
      return { ...fleet, admin: fleet.nodes.a.admin, expectRunsOn };
    }
    const PREFER = { prefer: ['a', 'b', 'c'] };

    test('is pinned, and goes back when unpinned', async () => {
      const { world, admin, events, expectRunsOn } = await withJob(PREFER, { rebalance: true });
      expect(await world.wait(admin.pin('j', 'c'), 2000)).toEqual({ role: 'j', from: 'a', to: 'c', result: 'moved' });
      await world.advance('30s');
      await expectRunsOn('c');
      await world.wait(admin.unpin('j'));
      await world.advance('12s');
      await expectRunsOn('a');
      expect(events.map((event) => event.join(' '))).toEqual([
        'a revoked j',
        'c granted j',
        'c revoked j',
        'a granted j',
      ]);
    });

    test('has no leader while the node of a strict pin is down', async () => {
      const { world, nodes, admin, start, leader } = await withJob();
      await world.wait(admin.pin('j', 'c', { strict: true }));
      nodes.c.freeze();
      await world.advance('30s');
      expect(leader('j')).toBe('');
      await start('c', (node) => node.schedule('j', { every: '1s' }, idle));
      expect(leader('j')).toBe('c');
    });

    test('steps down to a node that was not following it, and stays there', async () => {
      const { world, admin, expectRunsOn } = await withJob(PREFER, { rebalance: true });
      expect(await world.wait(admin.stepDown('j'), 2000)).toMatchObject({ from: 'a', to: 'b', result: 'moved' });
      await world.advance('30s');
      await expectRunsOn('b');
      expect(await world.wait(admin.rebalance(), 2000)).toEqual([{ role: 'j', from: 'b', to: 'a', result: 'moved' }]);
      await expectRunsOn('a');
    });

    test('is left by a drained node, by one that is not ready, and by one that stops the job', async () => {
      const { world, nodes, admin, expectRunsOn } = await withJob(PREFER);
      expect(await world.wait(admin.drain('a'), 2000)).toEqual([{ role: 'j', from: 'a', to: 'b', result: 'moved' }]);
      nodes.b.setReady(false);
      await world.advance('1s');
      await expectRunsOn('c');
      await world.wait(admin.undrain('a'));
      await world.wait(nodes.c.job.stop());
      await world.advance('1s');
      await expectRunsOn('a');
    });

    test('is observed, from a candidate and from outside', async () => {
      const { world, nodes, admin } = await withJob(PREFER);
      const observers = [nodes.c, await world.join('x', { hints })].map((node) => node.observe('j'));
      await world.wait(Promise.all(observers.map(({ ready }) => ready)));
      for (const observer of observers) expect([observer.leader, ...observer.candidates].join('')).toBe('aabc');
      await world.wait(admin.stepDown('j'));
      await world.advance('1s');
      expect(observers.map(({ leader }) => leader)).toEqual(['b', 'b']);
    });

    test('is shared with a role of its name, which can stop without it', async () => {
      const { world, nodes, events, expectRunsOn } = await withJob(PREFER);
      const roles = Object.values(nodes).map((node) => node.role('j'));
      await world.wait(Promise.all(roles.map(({ ready }) => ready)));
      expect(roles.map(({ isLeader, leader }) => `${isLeader} ${leader}`)).toEqual(['true a', 'false a', 'false a']);
      await world.wait(Promise.all(roles.map((role) => role.stop())));
      await expectRunsOn('a');
      expect(events).toEqual([]);
    });

    test('is moved only by an operator when sticky', async () => {
      const { world, admin, expectRunsOn } = await withJob({ prefer: ['c'], sticky: true }, { rebalance: true });
      await expectRunsOn('a');
      await world.wait(admin.rebalance());
      await expectRunsOn('c');
    });

    describe('with its preferred node frozen, and that session far from expiry', () => {
      async function withFrozenNode(work = idle) {
        const fleet = createFleet({ hints });
        const options = { every: '1m', prefer: ['frozen', 'a'], startAtOnce: true };
        const declare = (node) => (node.job = node.schedule('j', options, () => work(fleet.world)));
        await fleet.start('a', declare);
        await fleet.start('c', declare);
        const frozen = await fleet.world.join('frozen', { hints, ttl: '5m' });
        await fleet.world.wait(Promise.all([declare(frozen).ready, frozen.schedule('k', RARELY, idle).ready]));
        await fleet.world.advance('5s');
        return { ...fleet, frozen };
      }

      test.each([
        ['dies', ({ a }) => a.freeze(), 10_000],
        ['closes', ({ a }) => void a.close(), 0],
        ['stops the job', ({ a }) => void a.job.stop(), 0],
        ['stops the job during a long run', ({ a }) => void a.job.stop().catch(idle), 15_000, (w) => w.sleep(20_000)],
      ])('is taken by a third node when its leader %s', async (_how, end, endsInMs, work) => {
        const { world, nodes, frozen, leader } = await withFrozenNode(work);
        frozen.freeze();
        expect(leader('j')).toBe('a');
        end(nodes);
        await world.advance(endsInMs + 3500);
        expect(leader('j')).toBe('c');
      });

      test('is taken when it is new', async () => {
        const { world, nodes, frozen, leader } = await withFrozenNode();
        const options = { ...RARELY, prefer: ['frozen'] };
        frozen.link.intercept = (operation, [writes], send) =>
          operation === 'write' && writes.some(({ key }) => key === 'roles/new') ? never() : send();
        frozen.schedule('new', options, idle);
        await world.advance('500ms');
        frozen.freeze();
        await world.advance('5s');
        nodes.c.schedule('new', options, idle);
        await world.advance('3500ms');
        expect(leader('new')).toBe('c');
      });
    });

    test('steps down at once to a healthy successor, though its preferred node is frozen', async () => {
      const { world, nodes, startAll } = createFleet({ hints, rebalance: true });
      await startAll('abcdef', (node) => named('j', 6).map((name) => node.schedule(name, RARELY, idle)));
      const stepDown = () => world.wait(nodes.b.admin.stepDown('j-4'), 2000);
      // An even spread puts this job on a, but a successor is chosen by the job's own scores.
      expect(await stepDown()).toMatchObject({ from: 'a', result: 'moved' });
      await world.advance('5s');
      nodes.a.freeze();
      expect(await stepDown()).toMatchObject({ result: 'moved' });
    });

    test('steps down at once while its preferred node is frozen, though the reply to the release is lost', async () => {
      const { world, nodes, startAll, leader } = createFleet({ hints, rebalance: true });
      await startAll('abcdef', (node) => named('j', 6).map((name) => node.schedule(name, RARELY, idle)));
      const operator = await world.join('operator', { hints });
      await world.wait(operator.admin.stepDown('j-4'));
      await world.advance('5s');
      const { link } = nodes[leader('j-4')];
      link.intercept = async (operation, _args, send) => {
        if (operation !== 'write') return send();
        link.intercept = undefined;
        await send();
        throw down();
      };
      nodes.a.freeze();
      expect(await world.wait(operator.admin.stepDown('j-4'), 3000)).toMatchObject({ result: 'moved' });
      expect(link.intercept).toBeUndefined();
    });

    test('steps down to a third node while its preferred node is frozen', async () => {
      const { world, nodes, admin, leader } = await withJob({ prefer: ['b', 'c'] });
      nodes.b.freeze();
      await world.wait(admin.stepDown('j'), 12_000);
      expect(leader('j')).toMatch(/^[ac]$/);
    });
  });

  describe('news that comes late', () => {
    const delayRoster = (world, node) => {
      node.link.intercept = async (operation, _args, send) => {
        const answer = await send();
        if (operation === 'list') await world.sleep(300);
        return answer;
      };
    };

    test('does not cost a newcomer its turn of lead', async () => {
      const { world, start } = createFleet({ hints });
      const turns = [];
      let endTurn;
      const lead = (node) =>
        node.lead('r', (term) => {
          turns.push(node.node);
          return Promise.race([aborted(term), new Promise((resolve) => (endTurn = resolve))]);
        });
      delayRoster(world, await start('a', lead));
      await start('b', lead);
      endTurn();
      await world.advance('5s');
      expect(turns).toEqual(['a', 'b']);
    });

    test.each([
      ['role', declaring(1, 0)],
      ['job', declaring(0, 1)],
    ])('of a drain that has been lifted moves no %s', async (_kind, declare) => {
      const { world, nodes, startAll, events } = createFleet({ hints });
      await startAll('ab', declare);
      const read = new Promise((resolve) => {
        nodes.a.link.intercept = async (operation, [kind], send) => {
          const answer = await send();
          if (operation !== 'list' || kind !== 'rules' || answer.length === 0) return answer;
          resolve();
          await world.sleep(300);
          return answer;
        };
      });
      const drained = nodes.b.admin.drain('a', { timeout: '1s' });
      await world.wait(read);
      await world.wait(nodes.b.admin.undrain('a'));
      await world.wait(drained);
      await world.advance('5s');
      expect(events).toEqual([]);
    });
  });

  test('a role that is replaced stays on its preferred node', async () => {
    const { world, nodes, startAll, leader } = createFleet({ hints, rebalance: true });
    await startAll('ab', (node) => node.role('r', { prefer: ['a'] }));
    const role = nodes.a.role('r', { prefer: ['a'], replace: true });
    await world.advance('30s');
    expect([leader('r'), role.isLeader]).toEqual(['a', true]);
  });

  describe.each([2, 3, 4, 12])('with %i roles and jobs, after a crash and a restart', (count) => {
    test.each([
      ['one rebalance', false],
      ['automatic rebalancing', { after: '2s' }],
    ])('%s stops nothing that is in its place', async (_how, rebalance) => {
      const { world, nodes, start, startAll, events, revoked } = createFleet({ hints, rebalance });
      await startAll('abc', declaring(count, count));
      await world.wait(nodes.a.admin.rebalance());
      events.length = 0;
      nodes.c.freeze();
      await start('c', declaring(count, count));
      await world.advance('3s');
      const moves = rebalance ? [] : await world.wait(nodes.a.admin.rebalance());
      await world.advance('30s');
      expect(moves.filter(({ result }) => result === 'failed')).toEqual([]);
      expect([revoked(), (await world.wait(nodes.a.admin.status())).imbalance]).toEqual([[], 0]);
    });
  });
});

describe('what the store is asked', () => {
  /** Counts calls, and records read and written, other than those that a node at rest makes. */
  function meter(node, counts) {
    node.link.intercept = async (operation, [argument], send) => {
      const answer = await send();
      if (['poll', 'renewSession', 'now'].includes(operation)) return answer;
      counts.calls++;
      if (operation === 'get' || operation === 'list') {
        const keys = operation === 'get' ? argument : answer.map(({ key }) => key);
        counts.read += keys.length;
        counts.rolesRead += keys.filter((key) => key.startsWith('roles/')).length;
      }
      if (operation === 'write') counts.rolesWritten += argument.filter(({ key }) => key.startsWith('roles/')).length;
      return answer;
    };
  }

  async function costs(jobs) {
    const world = createWorld({ rebalance: true });
    const nodes = [];
    for (const name of 'abc') nodes.push(await world.join(name));
    const during = async (action) => {
      const counts = { calls: 0, read: 0, rolesRead: 0, rolesWritten: 0 };
      for (const node of nodes) meter(node, counts);
      await action();
      await world.advance('30s');
      return counts;
    };
    return {
      start: await during(() => nodes.map(declaring(0, jobs))),
      oneMore: await during(() => nodes.map((node) => node.schedule('more', RARELY, idle))),
      visitor: await during(async () => {
        const visitor = await world.join('visitor');
        await world.advance('2s');
        await world.wait(visitor.close());
      }),
    };
  }

  test('includes a search for offered roles only after a step-down, not after a rebalance or a stop', async () => {
    const { world, nodes, start, startAll, loads } = createFleet({ hints: true, rebalance: true });
    let offers = 0;
    const counted = (node) => {
      node.link.intercept = (operation, [keys], send) => {
        if (operation === 'announce') offers += keys.filter((key) => key.startsWith('offers/')).length;
        return send();
      };
      return declaring(0, 120)(node);
    };
    await startAll('abc', counted);
    await start('d', counted);
    await world.advance('1s');
    await world.wait(nodes.a.admin.rebalance());
    await world.wait(nodes.b.close());
    await world.advance('30s');
    expect([offers, loads('job').filter((load) => load > 30).length]).toEqual([0, 3]);
    await world.wait(nodes.a.admin.stepDown('job-0'));
    expect(offers).toBe(1);
  });

  test('grows with the jobs only at start-up, where each is taken once', async () => {
    const [few, many] = [await costs(300), await costs(1800)];
    expect(many.start.rolesWritten).toBe(1800);
    expect(many.start.rolesRead).toBeLessThanOrEqual(5 * 1800);
    expect(many.start.calls).toBeLessThan(1800 / 5);
    expect(many.oneMore).toEqual(few.oneMore);
    expect(many.visitor).toEqual(few.visitor);
    expect(many.visitor.rolesRead).toBe(0);
  });
});

test('one more job in a shared role is no news to the jobs that are in it', async () => {
  const { world, nodes, startAll } = createFleet({});
  const join = (node, name) => node.schedule(name, { ...RARELY, role: 'shared' }, idle);
  await startAll('abc', (node) => named('job', 20).map((name) => join(node, name)));
  const told = vi.spyOn(ScheduledJob.prototype, 'ledBy');
  onTestFinished(() => told.mockRestore());
  for (const node of Object.values(nodes)) join(node, 'more');
  await world.advance('5s');
  expect(told.mock.calls.length).toBe(0);
});
