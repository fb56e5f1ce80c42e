// What must neither hold up a rebalance nor undo one.
import { describe, expect, test } from 'vitest';
import { deferred } from '../../../src/base/deferred.js';
import { aborted, createWorld } from '../../support/world.js';

const RARELY = { cron: '@yearly' };
const idle = () => {};
const AUTOMATIC = { rebalance: { after: '10s' } };
const SHARED = Array.from({ length: 6 }, (_, index) => `shared${index}`);

async function withRoles(world, name, count) {
  const node = await world.join(name);
  const roles = Array.from({ length: count }, (_, index) => node.role(`r${index}`));
  await world.wait(Promise.all(roles.map(({ ready }) => ready)));
  return Object.assign(node, { led: () => roles.filter(({ isLeader }) => isLeader).length });
}

const status = (world, node) => world.wait(node.admin.status());

test('other jobs neither hold up a shared role that prefers a node, nor undo its step-down', async () => {
  const world = createWorld(AUTOMATIC);
  const nodes = [];
  for (const name of ['a', 'b']) {
    nodes.push(await world.join(name));
    await world.wait(nodes.at(-1).schedule('invoice', { ...RARELY, role: 'billing', prefer: ['b'] }, idle).ready);
    await world.advance('2s');
  }
  let jobs = 0;
  const leaderAfterDeclaring = async () => {
    for (let round = 0; round < 4; round++, jobs++) {
      for (const node of nodes) node.schedule(`job${jobs}`, RARELY, idle);
      await world.advance('4s');
    }
    return (await status(world, nodes[0])).roles[0].leader;
  };
  expect(await leaderAfterDeclaring()).toBe('b');
  await world.wait(nodes[0].admin.stepDown('billing'));
  await leaderAfterDeclaring();
  await world.advance('20s');
  expect(await leaderAfterDeclaring()).toBe('a');
});

test.each([8, 10, 31])('jobs that join a shared role node by node do not hold up %i other roles', async (count) => {
  const world = createWorld(AUTOMATIC);
  const nodes = [];
  for (const name of ['a', 'b', 'c']) {
    nodes.push(await withRoles(world, name, count));
    nodes.at(-1).schedule('first', { ...RARELY, role: 'billing' }, idle);
    await world.advance('2s');
  }
  for (let job = 0; job < 8; job++) {
    for (const node of [nodes[1], nodes[2], nodes[0]]) {
      node.schedule(`job${job}`, { ...RARELY, role: 'billing' }, idle);
      await world.advance(100);
    }
    await world.advance('4s');
  }
  const { roles } = await status(world, nodes[0]);
  expect(roles.filter(({ name, leader, preferred }) => name !== 'billing' && leader !== preferred)).toEqual([]);
});

test('a job on an older process of the same name moves no role', async () => {
  const world = createWorld(AUTOMATIC);
  const web = await world.join('a');
  const workers = [await withRoles(world, 'a', 30), await withRoles(world, 'b', 30)];
  await world.advance('30s');
  const revoked = [];
  for (const worker of workers) worker.on('revoked', ({ role }) => revoked.push(role));
  web.schedule('one', RARELY, idle);
  await world.advance('30s');
  expect([revoked, workers.map((worker) => worker.led())]).toEqual([[], [15, 15]]);
});

test('a role on a younger process of the same name moves no job', async () => {
  const world = createWorld(AUTOMATIC);
  const nodes = [await world.join('a'), await world.join('a'), await world.join('b')];
  for (const node of nodes) for (let job = 0; job < 30; job++) node.schedule(`job${job}`, RARELY, idle);
  await world.advance('30s');
  const revoked = [];
  for (const node of nodes) node.on('revoked', ({ role }) => revoked.push(role));
  nodes[1].role('one');
  await world.advance('30s');
  expect(revoked).toEqual([]);
});

test('roles do not wait out the ttl of a process of the same name that has only jobs', async () => {
  const world = createWorld(AUTOMATIC);
  await withRoles(world, 'a', 8);
  await world.wait((await world.join('b', { ttl: '5m' })).schedule('job', RARELY, idle).ready);
  const b = await withRoles(world, 'b', 8);
  await world.advance('12s');
  expect(b.led()).toBe(4);
});

test.each([3, 5, 7])("one role's flapping candidate moves none of %i others to and fro", async (count) => {
  const world = createWorld(AUTOMATIC);
  const nodes = [await withRoles(world, 'a', count), await withRoles(world, 'b', count), await world.join('c')];
  for (const node of nodes) node.role('x');
  await world.advance('30s');
  const revoked = [];
  for (const node of nodes) node.on('revoked', ({ role }) => role === 'x' || revoked.push(role));
  for (let flap = 0; flap < 20; flap++) {
    nodes[2].setReady(flap % 2 === 1);
    await world.advance(3700);
  }
  expect(revoked).toEqual([]);
});

test('a node that keeps stalling gets its share between stalls', async () => {
  const world = createWorld(AUTOMATIC);
  const [a, b] = [await withRoles(world, 'a', 8), await withRoles(world, 'b', 8)];
  const store = await world.store();
  const key = `members/${(await status(world, a)).nodes[1].session}`;
  /** As the thread that renews does. The node takes the mark off when it wakes. */
  async function stall() {
    b.freeze();
    const [{ version, value }] = await store.get([key]);
    await store.write([{ key, version, value: JSON.stringify({ ...JSON.parse(value), stalled: true }) }]);
    await store.announce([key]);
  }
  await world.advance('1s');
  for (let round = 0; round < 4; round++) {
    await stall();
    await world.advance(3000);
    if (round < 3) expect(a.led()).toBe(8);
    b.thaw();
    await world.advance(1000);
  }
  expect(b.led()).toBe(4);
});

test('one rebalance is enough after a node that was not ready is killed and restarted', async () => {
  const world = createWorld();
  const [a, b] = [await withRoles(world, 'a', 30), await withRoles(world, 'b', 30)];
  b.setReady(false);
  await world.advance('1s');
  b.freeze();
  await withRoles(world, 'b', 30);
  await world.wait(a.admin.rebalance());
  await world.advance('30s');
  expect((await status(world, a)).imbalance).toBe(0);
});

test('and so is one of a set of shards', async () => {
  const world = createWorld();
  const start = async (name) => {
    const node = await world.join(name);
    await world.wait(node.shards('out', { count: 12 }, aborted).ready);
    return node;
  };
  const [a, b] = [await start('a'), await start('b')];
  await world.advance('3s');
  b.freeze();
  await start('b');
  const moves = await world.wait(a.admin.rebalance({ roles: ['out'] }));
  await world.advance('30s');
  expect([moves.filter(({ result }) => result === 'failed'), (await status(world, a)).imbalance]).toEqual([[], 0]);
});

test('a pin to the leader takes back a move that is still waiting for a run', async () => {
  const world = createWorld();
  const run = deferred();
  const nodes = [];
  for (const name of ['a', 'b']) {
    nodes.push(await world.join(name));
    await world.wait(nodes.at(-1).schedule('j', { delay: '1d' }, () => run.promise).ready);
    await world.advance('2s');
  }
  const { admin } = nodes[0];
  expect(await world.wait(admin.pin('j', 'b', { timeout: '1s' }))).toMatchObject({ result: 'failed' });
  expect(await world.wait(admin.pin('j', 'a', { timeout: '1s' }))).toMatchObject({ result: 'already-right' });
  run.resolve();
  await world.advance('30s');
  expect((await status(world, nodes[0])).jobs).toMatchObject([{ leader: 'a' }]);
});

/** Three nodes that share six roles, all of which the first still leads. */
async function withSharedRoles(world) {
  const nodes = [];
  for (const name of ['a', 'b', 'c']) {
    nodes.push(await world.join(name));
    for (const role of SHARED) nodes.at(-1).schedule(`${role}-first`, { ...RARELY, role }, idle);
    await world.advance('2s');
  }
  const revoked = [];
  for (const node of nodes) node.on('revoked', ({ role }) => revoked.push(role));
  return { nodes, revoked };
}

// With a period that divides `rebalance.after`, a wait that merely ran on would always end while the nodes disagree.
test.each([
  [8000, 0, false],
  [8000, 300, false],
  [5000, 300, false],
  [2000, 200, true],
  [500, 0, true],
])(
  'shared roles that gain a job every %i ms, on nodes %i ms apart, move once each (and lose one: %s)',
  async (periodMs, apartMs, stops) => {
    const world = createWorld(AUTOMATIC);
    const { nodes, revoked } = await withSharedRoles(world);
    const added = nodes.map(() => []);
    for (let round = 0; round < 60_000 / periodMs; round++) {
      for (const [index, node] of nodes.entries()) {
        added[index].push(SHARED.map((role) => node.schedule(`${role}-${round}`, { ...RARELY, role }, idle)));
        if (stops && round % 2 === 1) for (const job of added[index].shift()) void job.stop();
        await world.advance(apartMs);
      }
      await world.advance(periodMs - nodes.length * apartMs);
    }
    expect((await status(world, nodes[0])).nodes.map(({ leads }) => leads.length)).toEqual([2, 2, 2]);
    expect(revoked).toHaveLength(4);
  },
);

test('a shared role moves to the one node that keeps gaining jobs for it', async () => {
  const world = createWorld(AUTOMATIC);
  const { nodes } = await withSharedRoles(world);
  for (let round = 0; round < 6; round++) {
    for (const role of SHARED) nodes[2].schedule(`${role}-${round}`, { ...RARELY, role }, idle);
    await world.advance('3s');
  }
  expect((await status(world, nodes[0])).nodes.map(({ leads }) => leads.length)).toEqual([0, 0, 6]);
});

test('a role that is declared for a moment, again and again, holds up no other', async () => {
  const world = createWorld(AUTOMATIC);
  const nodes = [];
  for (const name of ['a', 'b', 'c']) nodes.push(await withRoles(world, name, 30));
  for (let round = 0; round < 8; round++) {
    const roles = nodes.flatMap((node) => ['x', 'y', 'z'].map((name) => node.role(name)));
    await world.advance('500ms');
    for (const role of roles) void role.stop();
    await world.advance('4s');
  }
  expect((await status(world, nodes[0])).imbalance).toBe(0);
});

describe.each(['role', 'job'])('the %ss that a node does not declare, but can displace,', (kind) => {
  /** `x` is on a and b, `y` on b and c, and `z` on c and d. `revoked` lists the hand-overs of `y` and `z`. */
  async function withChain([x, y, z], options) {
    const world = createWorld({ ...AUTOMATIC, ...options });
    const [counts, groups] = [
      { x, y, z },
      { a: 'x', b: 'xy', c: 'yz', d: 'z' },
    ];
    const [nodes, revoked] = [{}, []];
    const start = async (name, declaresAfterMs = 0) => {
      const node = await world.join(name);
      nodes[name] = node;
      node.on('revoked', ({ role }) => role.startsWith('x') || revoked.push(role));
      await world.advance(declaresAfterMs);
      for (const group of groups[name]) {
        for (let index = 0; index < counts[group]; index++) {
          if (kind === 'job') node.schedule(`${group}-${index}`, RARELY, idle);
          else node.role(`${group}-${index}`);
        }
      }
    };
    for (const name of 'abcd') await start(name);
    await world.advance('30s');
    revoked.length = 0;
    return { world, nodes, start, revoked };
  }
  const SIZES = [
    [8, 1, 4],
    [4, 3, 6],
    [3, 5, 7],
    [6, 7, 8],
  ];

  test('stay where they are when it crashes and restarts', async () => {
    for (const sizes of SIZES) {
      const { world, nodes, start, revoked } = await withChain(sizes, { ttl: '30s' });
      nodes.a.freeze();
      await start('a');
      await world.advance('60s');
      expect(revoked).toEqual([]);
    }
  });

  test.each([
    ['leaves and joins', ({ world, nodes }) => world.wait(nodes.a.close()), ({ start }) => start('a', 300)],
    ['is ready and not', ({ nodes }) => nodes.a.setReady(false), ({ nodes }) => nodes.a.setReady(true)],
    [
      'is drained and undrained',
      ({ world, nodes }) => world.wait(nodes.d.admin.drain('a')),
      ({ world, nodes }) => world.wait(nodes.d.admin.undrain('a')),
    ],
  ])('stay where they are while it %s, again and again', async (_how, leave, comeBack) => {
    for (const sizes of SIZES) {
      const chain = await withChain(sizes);
      for (let flap = 0; flap < 4; flap++) {
        await leave(chain);
        await chain.world.advance('8s');
        await comeBack(chain);
        await chain.world.advance('2s');
      }
      expect(chain.revoked).toEqual([]);
    }
  });
});
