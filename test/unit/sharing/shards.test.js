import { describe, expect, test } from 'vitest';
import { aborted, createWorld, down, never } from '../../support/world.js';
import { plant } from '../recovery/support.js';

const CONFIG = { code: 'SOLOIST_CONFIG' };
const range = (count) => [...Array(count).keys()];
const counts = (nodes) => nodes.map(({ set }) => set.owned.length).sort((a, b) => a - b);
const ownersOf = (nodes) => new Map(nodes.flatMap(({ node, set }) => set.owned.map((shard) => [shard, node])));
const moved = (before, after) =>
  [...after].filter(([shard, node]) => before.get(shard) !== node).map(([shard]) => shard);
const idle = () => {};

async function start(world, names, count, { work = idle, ...options } = {}) {
  const nodes = [];
  for (const name of names) nodes.push(await world.join(name, options));
  for (const node of nodes) node.set = node.shards('s', { count }, (term) => work(term, node));
  await world.wait(Promise.all(nodes.map(({ set }) => set.ready)));
  return nodes;
}

test('the shard of a key is part of the stored format', async () => {
  const node = await createWorld().join('a');
  const keys = ['', 'a', 'order:42', '发票🎻', 'x'.repeat(1000)];
  const shardsOf = (count) => {
    const set = node.shards(`of ${count}`, { count }, idle);
    void set.stop();
    return keys.map((key) => set.shardOf(key));
  };
  expect([1, 7, 64, 4096].map(shardsOf)).toEqual([
    [0, 0, 0, 0, 0],
    [4, 0, 4, 3, 2],
    [11, 51, 53, 16, 18],
    [3083, 435, 1397, 2000, 594],
  ]);
});

test('a lone node owns every shard once it is ready, and keeps one whose callback has returned', async () => {
  const world = createWorld();
  const terms = [];
  const [{ set }] = await start(world, 'a', 5, { work: (term) => terms.push(term) });
  expect([set.owned, set.owns('key')]).toEqual([range(5), true]);
  await world.advance('1m');
  expect(terms.map(({ shard, valid }) => valid && shard).sort()).toEqual(range(5));
  await world.wait(set.stop());
  expect([set.owned, set.owns('key'), terms.every(({ signal }) => signal.aborted)]).toEqual([[], false, true]);
});

test('bad input is refused with its cause', async () => {
  const world = createWorld();
  const node = await world.join('a');
  for (const count of [0, -1, 1.5, '4', undefined, Number.NaN, 4097]) {
    expect(() => node.shards('s', { count }, idle)).toThrow(/count: .* from 1 to 4096/);
  }
  expect(() => node.shards('', { count: 1 }, idle)).toThrow(/not a shard set name/);
  expect(() => node.shards('s', idle)).toThrow(/not an object/);
  expect(() => node.shards('s', { cuont: 1 }, idle)).toThrow(/Did you mean "count"/);
  expect(() => node.shards('s', { count: 1 })).toThrow(/not a function/);
  const set = node.shards('s', { count: 1 }, idle);
  expect(() => set.owns(42)).toThrow(/not text/);
  expect(() => node.shards('s', { count: 1 }, idle)).toThrow(/already has/);
  for (const index of range(99)) node.shards(`s${index}`, { count: 1 }, idle);
  expect(() => node.shards('more', { count: 1 }, idle)).toThrow(/100 sets/);
  await world.wait(node.close());
  expect(() => node.shards('late', { count: 1 }, idle)).toThrow(/closed/);
});

describe.each([true, false])('with hints: %s', (hints) => {
  test('shards spread within one, and at a death only the orphans move', async () => {
    const world = createWorld({ rebalance: { after: '20s' } });
    const nodes = await start(world, 'abcd', 30, { hints });
    await world.advance('25s');
    expect(counts(nodes)).toEqual([7, 7, 8, 8]);
    const [dead, ...rest] = nodes;
    const [before, orphans] = [ownersOf(nodes), dead.set.owned];
    dead.freeze();
    await world.advance('13s');
    expect(moved(before, ownersOf(rest)).sort((a, b) => a - b)).toEqual(orphans);
    await world.advance('25s');
    expect(counts(rest)).toEqual([10, 10, 10]);
  });

  test('a shard is handed over only when its work has ended, and with a higher token', async () => {
    const world = createWorld({ rebalance: { after: 100 } });
    const log = range(4).map(() => []);
    const work = async (term) => {
      log[term.shard].push(term.token);
      await aborted(term);
      await world.sleep(3000);
      log[term.shard].push(term.token);
    };
    const [a] = await start(world, 'a', 4, { work, hints });
    const [b] = await start(world, 'b', 4, { work, hints });
    await world.advance('5s');
    expect(counts([a, b])).toEqual([2, 2]);
    await world.wait(a.close());
    await world.advance('2s');
    expect(b.set.owned).toEqual(range(4));
    for (const [first, ...rest] of log) expect([rest.length, rest[0], rest[1] > first]).toEqual([2, first, true]);
  });
});

test('1,024 shards on 8 nodes: a join or a death moves little, and rest costs what one role does', async () => {
  const world = createWorld({ rebalance: { after: '1s' } });
  let grants = 0;
  const work = () => grants++;
  const nodes = await start(world, 'abcdefgh', 1024, { work });
  const settle = async (live, duration) => {
    grants = 0;
    await world.advance(duration);
    expect(counts(live).at(-1) - counts(live)[0]).toBeLessThanOrEqual(1);
    expect(ownersOf(live).size).toBe(1024);
  };
  const callsAtRest = async (each, fleet) => {
    await each.advance('40s');
    for (const { link } of fleet) link.calls.length = 0;
    await each.advance('20s');
    return fleet.flatMap(({ link }) => link.calls).length;
  };
  await settle(nodes, '4s');
  const [other, plain] = [createWorld(), []];
  for (const name of 'abcdefgh') plain.push(await other.join(name));
  for (const node of plain) node.role('r');
  expect(await callsAtRest(world, nodes)).toBeLessThanOrEqual(1.02 * (await callsAtRest(other, plain)));

  nodes.pop().freeze();
  await settle(nodes, '15s');
  expect(grants).toBeLessThanOrEqual(1.25 * 128);
  nodes.push(...(await start(world, 'i', 1024, { work })));
  await settle(nodes, '4s');
  expect(grants).toBeLessThanOrEqual(1.25 * 128);
}, 120_000);

test('each set is even in itself, among nodes of one name too, and moves no role, job or other set', async () => {
  const world = createWorld({ rebalance: { after: 100 } });
  const nodes = await start(world, 'aab', 7);
  for (const node of nodes) {
    for (const index of range(4)) node.role(`r${index}`);
    for (const index of range(4)) node.schedule(`j${index}`, { every: '1h' }, idle);
  }
  await world.advance('15s');
  const revoked = [];
  for (const node of nodes) node.on('revoked', ({ role }) => role.startsWith('t/') || revoked.push(role));
  const second = nodes.map((node) => ({ set: node.shards('t', { count: 5 }, idle) }));
  await world.advance('15s');
  expect([counts(nodes), counts(second), revoked]).toEqual([[2, 2, 3], [1, 2, 2], []]);
});

test('a shard whose callback throws rests, is offered again, and leaves a node where it always fails', async () => {
  const world = createWorld({ rebalance: { after: '20s' } });
  const starts = [];
  let broken;
  const work = (_term, { node }) => {
    broken ??= node;
    starts.push([node === broken, world.now()]);
    if (starts.at(-1)[0] && world.now() < 20_000) throw new Error('no disk');
  };
  const nodes = await start(world, 'ab', 1, { work });
  expect(ownersOf(nodes).size).toBe(0);
  await world.advance('10s');
  expect(starts.map(([here]) => here)).toEqual([true, true, true, false]);
  for (const index of [1, 2, 3])
    expect(starts[index][1] - starts[index - 1][1]).toBeGreaterThanOrEqual(250 * 2 ** index);
  const [error] = nodes.flatMap(({ errors }) => errors);
  expect(error).toMatchObject({ code: 'SOLOIST_CALLBACK', message: expect.stringContaining('shard 0 of "s" threw') });
  await world.advance('30s');
  expect(ownersOf(nodes).get(0)).toBe(broken);
});

test('the spread is even again after a fault that every node had', async () => {
  const world = createWorld({ rebalance: { after: '5s' } });
  const work = () => {
    if (world.now() < 200_000) throw new Error('the database is down');
  };
  const nodes = await start(world, 'abc', 9, { work });
  await world.advance('5m');
  expect(counts(nodes)).toEqual([3, 3, 3]);
});

describe('the count', () => {
  test('another is refused while a node has the shards, and is taken once none has', async () => {
    const world = createWorld();
    const [a] = await start(world, 'a', 4);
    const b = await world.join('b');
    const refused = b.shards('s', { count: 8 }, () => expect.unreachable());
    await expect(world.wait(refused.ready)).rejects.toThrow(/in use with a count of 4, not 8/);
    expect([b.errors, a.set.owned]).toMatchObject([[CONFIG], range(4)]);
    await world.wait(a.close());
    const set = b.shards('s', { count: 8 }, idle);
    await world.wait(set.ready);
    await world.advance('2s');
    expect([set.owned, refused.owned]).toEqual([range(8), []]);
  });

  test('of nodes that start together with different counts, one count wins', async () => {
    const world = createWorld();
    const nodes = [await world.join('a'), await world.join('b'), await world.join('c')];
    const sets = nodes.map((node, index) => node.shards('s', { count: 2 + index }, idle));
    const outcomes = await world.wait(Promise.allSettled(sets.map(({ ready }) => ready)));
    expect(outcomes.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected', 'rejected']);
    await world.advance('5s');
    for (const key of 'abcdefgh') expect(sets.filter((set) => set.owns(key))).toHaveLength(1);
  });

  test('work that is still ending keeps it', async () => {
    const world = createWorld();
    const [a] = await start(world, 'a', 2, { work: never, shutdownTimeout: '1s' });
    await expect(world.wait(a.set.stop())).rejects.toThrow(/role "s\/shard-0"/);
    const b = await world.join('b');
    await expect(world.wait(b.shards('s', { count: 3 }, idle).ready)).rejects.toMatchObject(CONFIG);
  });

  test('a node that comes back to find another count takes nothing', async () => {
    const world = createWorld();
    const [a] = await start(world, 'a', 8);
    a.cut();
    await world.advance('12s');
    const [b] = await start(world, 'b', 2);
    const granted = [];
    a.on('granted', ({ role }) => granted.push(role));
    a.link.intercept = async (operation, [first], send) => {
      if (operation === 'get' && first.includes('shards/s')) await world.sleep(2000);
      return send();
    };
    await world.advance('20s');
    expect([a.connected, granted, b.set.owned]).toEqual([true, [], [0, 1]]);
    expect(a.errors.at(-1)).toMatchObject(CONFIG);
  });

  test('a node that comes back to its own count goes on', async () => {
    const world = createWorld();
    const [a] = await start(world, 'a', 3);
    a.cut();
    await world.advance('12s');
    expect(a.set.owned).toEqual([]);
    a.heal();
    await world.advance('5s');
    expect(a.set.owned).toEqual(range(3));
  });

  test('holds again after the store has lost its data, with one owner for each shard throughout', async () => {
    const world = createWorld();
    const nodes = await start(world, 'ab', 4);
    world.server.wipe();
    for (let step = 0; step < 60; step++) {
      await world.advance(500);
      expect(ownersOf(nodes).size).toBe(nodes[0].set.owned.length + nodes[1].set.owned.length);
    }
    expect(ownersOf(nodes).size).toBe(4);
    const late = await world.join('c');
    await expect(world.wait(late.shards('s', { count: 3 }, idle).ready)).rejects.toMatchObject(CONFIG);
  });

  test('a lost reply changes nothing', async () => {
    const world = createWorld();
    const a = await world.join('a');
    let lost = 0;
    a.link.intercept = async (operation, _args, send) => {
      const reply = await send();
      if (operation === 'write' && lost++ < 2) throw down();
      return reply;
    };
    const set = a.shards('s', { count: 2 }, idle);
    await world.wait(set.ready);
    expect(set.owned).toEqual([0, 1]);
  });

  test.each([2, 3])('`replace` starts a count of %i when the earlier work has ended', async (count) => {
    const world = createWorld();
    const [a] = await start(world, 'a', 2, { work: (term) => aborted(term).then(() => world.sleep(1000)) });
    const starts = [];
    const from = world.now();
    const set = a.shards('s', { count, replace: true }, () => starts.push(world.now() - from));
    await world.advance('3s');
    expect([set.owned, a.set.owned, Math.min(...starts) >= 1000]).toEqual([range(count), [], true]);
  });

  test('a corrupt record is refused until it is pruned, with what dead nodes left', async () => {
    const world = createWorld();
    const a = await world.join('a');
    await plant(world, 'shards/s', 'garbage');
    await plant(world, 'shards/old', { count: 2, sessions: ['gone'] });
    await expect(world.wait(a.shards('s', { count: 2 }, idle).ready)).rejects.toMatchObject({
      code: 'SOLOIST_CORRUPT',
    });
    expect((await world.wait(a.admin.prune())).corrupt).toEqual(['shards/s']);
    expect(await (await world.store()).list('shards')).toEqual([]);
    await world.wait(a.shards('s', { count: 2 }, idle).ready);
  });
});

test('operators see one row, and drain, pin and rebalance move shards', async () => {
  const world = createWorld();
  const [a] = await start(world, 'a', 4);
  const [b] = await start(world, 'b', 4);
  const { admin } = a;
  const owners = [
    { node: 'a', shards: range(4) },
    { node: 'b', shards: [] },
  ];
  const status = await world.wait(admin.status());
  expect(status.shards).toEqual([{ name: 's', count: 4, owners, unowned: [], misplaced: 2 }]);
  expect(status).toMatchObject({ roles: [], nodes: [{ leads: [] }, { leads: [] }] });
  expect(await world.wait(admin.rebalance())).toMatchObject([{ result: 'moved' }, { result: 'moved' }]);
  expect(counts([a, b])).toEqual([2, 2]);
  await world.wait(admin.drain('a'));
  expect(b.set.owned).toEqual(range(4));
  await world.wait(admin.undrain('a'));
  await world.wait(admin.pin('s/shard-3', 'a'));
  expect(a.set.owned).toEqual([3]);
  expect(await world.wait(admin.rebalance({ roles: ['s'], dryRun: true }))).not.toEqual([]);
  expect((await world.wait(admin.prune())).roles).toEqual([]);
  b.setReady(false);
  await world.advance('2s');
  expect(a.set.owned).toEqual(range(4));
  a.setReady(false);
  await world.advance('2s');
  expect((await world.wait(admin.status())).shards[0].unowned).toEqual(range(4));
});

test('a job and a shard of one name are refused in either order, and the first goes on', async () => {
  const world = createWorld();
  const node = await world.join('a');
  const ran = [];
  const schedule = (name) => node.schedule(name, { every: '1s' }, ({ job }) => void ran.push(job));
  const refusal = (name) => `The job "${name}" has the name of a shard.`;
  schedule('first/shard-1');
  expect(() => node.shards('first', { count: 2 }, () => {})).toThrow(refusal('first/shard-1'));
  const sets = [node.shards('first', { count: 1 }, () => {}), node.shards('a/b', { count: 2 }, () => {})];
  expect(() => schedule('a/b/shard-1')).toThrow(refusal('a/b/shard-1'));
  for (const name of ['a/b/shard-2', 'a/b/shard-01']) schedule(name);
  await world.advance('1500ms');
  expect(sets.map(({ owned }) => owned)).toEqual([[0], [0, 1]]);
  expect(ran.sort()).toEqual(['a/b/shard-01', 'a/b/shard-2', 'first/shard-1']);
});
