import { describe, expect, test } from 'vitest';
import { aborted, createWorld, down, never } from '../../support/world.js';

/** Nodes that each campaign for "r". */
async function contest(names, options, defaults) {
  const world = createWorld(defaults);
  const events = [];
  const enter = async (name) => {
    const node = await world.join(name);
    node.r = node.role('r', options);
    for (const event of ['granted', 'revoked']) node.r.on(event, () => events.push(`${name} ${event}`));
    await world.wait(node.r.ready);
    return node;
  };
  const nodes = [];
  for (const name of names) nodes.push(await enter(name));
  const leader = () =>
    nodes
      .filter(({ r }) => r.isLeader)
      .map(({ node }) => node)
      .join();
  return { world, nodes, events, enter, leader };
}

describe('a term', () => {
  test('is invalid in the first statement after a freeze', async () => {
    const { world, nodes, leader } = await contest('ab');
    const { term } = nodes[0].r;
    nodes[0].freeze();
    await world.advance('20s');
    expect([nodes[0].r.isLeader, term.valid, term.remainingMs, leader()]).toEqual([false, false, 0, 'b']);
  });

  test('is revoked by a stop that comes straight after a freeze', async () => {
    const { world, nodes, events } = await contest('a');
    nodes[0].freeze();
    await world.advance('20s');
    const stopped = nodes[0].r.stop();
    nodes[0].thaw();
    await world.wait(stopped);
    expect(events).toEqual(['a granted', 'a revoked']);
  });

  test('aborts before a successor starts, with the store silent and a listener hanging', async () => {
    const { world, nodes, events } = await contest('ab');
    nodes[0].r.on('revoked', never);
    nodes[0].r.term.signal.addEventListener('abort', () => events.push('a aborted'));
    nodes[0].link.intercept = never;
    await world.advance('11s');
    expect(events).toEqual(['a granted', 'a aborted', 'a revoked', 'b granted']);
  });

  test('is not revived by a renewal whose reply comes after the deadline', async () => {
    const { world, nodes } = await contest('a');
    const [a] = nodes;
    const { term } = a.r;
    let reply;
    a.link.intercept = (operation, _args, send) =>
      operation === 'renewSession' ? send().then(() => new Promise((resolve) => (reply = resolve))) : send();
    await world.advance('7s');
    a.freeze();
    await world.advance('2500ms');
    reply(true);
    await world.advance(0);
    expect(term.valid).toBe(false);
  });

  test('is not granted by a reply that comes after the ttl', async () => {
    const world = createWorld();
    const node = await world.join('a');
    let granted = 0;
    node.link.intercept = async (operation, [writes], send) => {
      if (operation === 'renewSession' || operation === 'openSession') throw down();
      const result = await send();
      if (operation === 'write' && writes[0].key === 'roles/r') await world.sleep(11_000);
      return result;
    };
    for (const source of [node, node.role('r')]) source.on('granted', () => granted++);
    await world.advance('15s');
    expect(granted).toBe(0);
  });

  test('comes back, with a higher token, after an outage', async () => {
    const { world, nodes, events } = await contest('a');
    const { token } = nodes[0].r.term;
    nodes[0].cut();
    await world.advance('1m');
    nodes[0].heal();
    await world.advance('5s');
    expect(events).toEqual(['a granted', 'a revoked', 'a granted']);
    expect(nodes[0].r.term.token).toBeGreaterThan(token);
  });

  test('is held, and shown as stuck, while its work ignores the signal', async () => {
    const world = createWorld();
    const [a, b] = [await world.join('a'), await world.join('b')];
    a.lead('r', () => world.sleep(20_000));
    await world.advance('1s');
    const role = b.role('r');
    await world.wait(role.ready);
    expect(await world.wait(b.admin.stepDown('r', { timeout: '15s' }))).toMatchObject({ result: 'failed' });
    expect((await world.wait(b.admin.status())).nodes[0].stuck).toEqual([{ kind: 'role', name: 'r' }]);
    expect(role.isLeader).toBe(false);
    await world.advance('5s');
    expect(role.isLeader).toBe(true);
  });

  test('outlives a listener that throws', async () => {
    const world = createWorld();
    const node = await world.join('a');
    const role = node.role('r').on('granted', () => Promise.reject(new Error('oops')));
    await world.advance('1s');
    expect([role.isLeader, node.errors]).toMatchObject([
      true,
      [{ code: 'SOLOIST_CALLBACK', cause: { message: 'oops' } }],
    ]);
  });
});

describe('lead', () => {
  async function turns(callback, options, hints) {
    const world = createWorld();
    const order = [];
    for (const name of 'abc') {
      const lead = () => {
        order.push(name);
        return world.sleep(1000).then(() => callback(name));
      };
      (await world.join(name, { hints })).lead('r', lead, options);
      await world.advance(10);
    }
    await world.advance('12s');
    return order.join('');
  }

  test.each([true, false])('takes turns (hints: %s)', async (hints) => {
    expect(await turns(() => {}, {}, hints)).toMatch(/^abcabcabc/);
  });

  test('leads once without requeue', async () => {
    expect([...(await turns(() => {}, { requeue: false }))].sort().join('')).toBe('abc');
  });

  test('backs off after a throw', async () => {
    const world = createWorld();
    const node = await world.join('a');
    const starts = [];
    node.lead('r', () => {
      starts.push(Math.round(world.now() / 250) / 4);
      throw new Error('oops');
    });
    await world.advance('6s');
    expect(starts).toEqual([0, 0.75, 2.25, 5.25]);
    expect(node.errors).toHaveLength(4);
  });

  test('is asked to end by close, which then hands over without waiting for the ttl', async () => {
    const { world, nodes, leader } = await contest('b', { autoStart: false });
    const a = await world.join('a');
    await world.wait(a.lead('r', aborted).ready);
    await world.wait(nodes[0].r.start());
    expect(leader()).toBe('');
    await world.wait(a.close(), 0);
    expect(leader()).toBe('b');
  });
});

test('an observer follows the leader and the candidates without campaigning', async () => {
  const { world, nodes } = await contest('ab');
  const seen = [];
  const observer = (await world.join('o')).observe('r');
  observer.on('leader', (name) => seen.push(name)).on('candidates', (names) => seen.push(names.join('+')));
  await world.wait(observer.ready);
  for (const node of nodes) await world.wait(node.close());
  await world.advance('5s');
  expect(seen.filter((news) => news !== undefined && news !== 'b')).toEqual(['a', 'a+b', '']);
  expect([seen.includes('b'), observer.leader]).toEqual([true, undefined]);
});

describe('preference', () => {
  test('follows the order of prefer, among ready and undrained nodes', async () => {
    const { world, nodes, leader } = await contest('abc', { prefer: ['c', 'b'] }, { rebalance: true });
    await world.advance('9s');
    expect(leader()).toBe('a');
    await world.advance('2s');
    expect(leader()).toBe('c');
    nodes[2].setReady(false);
    await world.advance(10);
    expect(leader()).toBe('b');
    expect(await world.wait(nodes[0].admin.drain('b'))).toEqual([{ role: 'r', from: 'b', to: 'a', result: 'moved' }]);
    await world.wait(nodes[0].admin.undrain('b'));
    await world.advance('11s');
    expect(leader()).toBe('b');
  });

  test('a sticky role is moved only by an operator', async () => {
    const { world, nodes, leader } = await contest('ab', { prefer: ['b'], sticky: true }, { rebalance: true });
    await world.advance('30s');
    const { admin } = nodes[0];
    expect(await world.wait(admin.rebalance({ dryRun: true }))).toMatchObject([
      { result: 'planned', from: 'a', to: 'b' },
    ]);
    expect([leader(), (await world.wait(admin.status())).imbalance]).toEqual(['a', 1]);
    await world.wait(admin.rebalance());
    expect(leader()).toBe('b');
  });

  test('automatic rebalancing does not undo a step-down', async () => {
    const { world, nodes, leader } = await contest('ab', { prefer: ['a'] }, { rebalance: true });
    await world.advance('11s');
    await world.wait(nodes[0].r.stepDown());
    await world.advance('1m');
    expect(leader()).toBe('b');
  });

  test.each([
    [false, 'a'],
    [true, ''],
  ])('a pinned role whose node is down (strict: %s) is led by %j', async (strict, expected) => {
    const { world, nodes, leader } = await contest('ab');
    await expect(world.wait(nodes[0].admin.pin('r', 'bb'))).rejects.toThrow('Did you mean "b"?');
    expect(await world.wait(nodes[0].admin.pin('r', 'b', { strict }))).toMatchObject({ result: 'moved', to: 'b' });
    nodes[1].freeze();
    await world.advance('15s');
    expect(leader()).toBe(expected);
    await world.wait(nodes[0].admin.unpin('r'));
    await world.advance('1s');
    expect(leader()).toBe('a');
  });
});

describe('twelve roles', () => {
  async function fleet(names, rebalance = true) {
    const world = createWorld({ rebalance });
    const enter = async (name) => {
      const node = await world.join(name);
      node.roles = Array.from({ length: 12 }, (_, index) => node.role(`role-${index}`));
      node.led = () => node.roles.filter((role) => role.isLeader).map((role) => role.name);
      await world.advance(10);
      return node;
    };
    const nodes = [];
    for (const name of names) nodes.push(await enter(name));
    return { world, nodes, enter };
  }

  test('return to 4/4/4 after a death, and a flapping node is handed nothing', async () => {
    const { world, nodes, enter } = await fleet('abc');
    await world.advance('11s');
    const before = nodes.map((node) => node.led());
    expect(before.map((roles) => roles.length)).toEqual([4, 4, 4]);
    nodes[2].freeze();
    await world.advance('11s');
    expect(nodes.map((node) => node.led())).toEqual([...before.slice(0, 2).map((r) => expect.arrayContaining(r)), []]);
    nodes[2] = await enter('c');
    let granted = 0;
    for (let flap = 0; flap < 5; flap++) {
      const flapping = (await enter('d')).on('granted', () => granted++);
      await world.advance('4s');
      await world.wait(flapping.close());
    }
    await world.advance('11s');
    expect([granted, nodes.map((node) => node.led())]).toEqual([0, before]);
    expect((await world.wait(nodes[0].admin.rebalance())).every(({ result }) => result === 'already-right')).toBe(true);
  });

  test('are shared by two nodes of one name', async () => {
    const { world, nodes } = await fleet('aa');
    await world.advance('11s');
    expect(nodes.map((node) => node.led().length)).toEqual([6, 6]);
  });

  test('move no more than the limit at a time', async () => {
    const { world, nodes } = await fleet('ab', { after: '1s', limit: 2 });
    let [moving, most] = [0, 0];
    for (const role of nodes[0].roles) {
      role.on('revoked', async () => {
        most = Math.max(most, ++moving);
        await world.sleep(300);
        moving--;
      });
    }
    await world.advance('5s');
    expect([most, nodes[1].led().length]).toEqual([2, 6]);
  });
});

test('traffic at rest does not grow with roles, jobs and locks', async () => {
  const trafficWith = async (count) => {
    const world = createWorld();
    const node = await world.join('a');
    for (let index = 0; index < count; index++) {
      node.role(`role-${index}`);
      node.schedule(`job-${index}`, { cron: '@yearly' }, () => {});
      void node.lock(`lock-${index}`);
    }
    await world.advance('1m');
    node.link.calls.length = 0;
    await world.advance('1m');
    return node.link.calls;
  };
  expect(await trafficWith(500)).toEqual(await trafficWith(1));
});

test('creates whose replies were lost add nothing to the traffic at rest, once their records are in use', async () => {
  const trafficAfter = async (lostCreates) => {
    const world = createWorld();
    const node = await world.join('a');
    node.link.intercept = async (operation, [writes], send) => {
      const outcomes = await send();
      const lost = (index) =>
        lostCreates && writes[index].version === undefined && outcomes[index].status === 'applied';
      if (operation !== 'write') return outcomes;
      return outcomes.map((outcome, index) => (lost(index) ? { status: 'unknown', error: down() } : outcome));
    };
    const role = node.role('r');
    node.schedule('j', { cron: '@yearly' }, () => {});
    const lock = await world.wait(node.lock('l'));
    await world.advance(60_000 - world.now());
    expect([role.isLeader, lock.valid, node.errors.length > 0]).toEqual([true, true, lostCreates]);
    node.link.calls.length = 0;
    await world.advance('1m');
    return node.link.calls.filter((operation) => operation === 'get');
  };
  expect(await trafficAfter(true)).toEqual(await trafficAfter(false));
});
