import { expect, test } from 'vitest';
import { jobWorld } from '../jobs/support.js';

test('a trigger of an everywhere job leaves out nodes that take no work', async () => {
  const world = jobWorld();
  const start = (name) => world.start(name, { every: '1h', strategy: 'everywhere' });
  const [a, , c] = [await start('a'), await start('b'), await start('c')];
  await world.wait(a.admin.drain('b'));
  c.setReady(false);
  await world.advance('1s');
  const { count, runs } = await world.wait(a.admin.trigger('j', { wait: true }), 5000);
  expect({ count, nodes: runs.map(({ node }) => node) }).toEqual({ count: 1, nodes: ['a'] });
});

test('an empty list names nothing to prune or to rebalance', async () => {
  const world = jobWorld();
  const a = await world.start('a', { every: '1s' });
  await world.wait(a.role('r').ready);
  await world.advance('3s');
  await world.wait(a.job.stop());
  await world.advance('1s');
  expect(await world.wait(a.admin.prune({ jobs: [] }))).toEqual({ jobs: [], roles: [], corrupt: [] });
  expect(await world.wait(a.admin.rebalance({ roles: [] }))).toEqual([]);
  expect((await world.wait(a.admin.prune())).jobs).toEqual(['j']);
});

/** Node a has the paused job j, and is adding another. Its page is written; its member record waits for `finish`. */
async function midRewrite() {
  const world = jobWorld();
  const a = await world.start('a', { every: '1h' });
  await world.wait(a.admin.pause('j'));
  const operator = await world.join('operator');
  const store = await world.store();
  let finish;
  a.link.intercept = async (operation, [writes], send) => {
    if (operation !== 'write' || !writes.some(({ key }) => key.startsWith('members/'))) return send();
    a.heal();
    await store.write(writes.filter(({ key }) => key.startsWith('pages/')));
    await new Promise((resolve) => (finish = resolve));
    return send();
  };
  a.schedule('other', { every: '1h' }, () => {});
  await world.advance(10);
  return { world, operator, finish };
}

test('prune removes nothing while a node is rewriting what it declares', async () => {
  const { world, operator, finish } = await midRewrite();
  await expect(world.wait(operator.admin.prune())).rejects.toMatchObject({ code: 'SOLOIST_BUSY' });
  finish();
  await world.advance('1s');
  expect((await world.wait(operator.admin.prune())).jobs).toEqual([]);
  expect((await world.wait(operator.admin.status())).jobs[0]).toMatchObject({ name: 'j', paused: true });
});

test('a command that catches a node in mid-rewrite reads again', async () => {
  const { world, operator, finish } = await midRewrite();
  operator.link.intercept = async (operation, [keys], send) => {
    const result = await send();
    if (operation === 'get' && keys.some((key) => key.startsWith('pages/'))) {
      finish();
      await world.sleep(10);
    }
    return result;
  };
  const moves = await world.wait(operator.admin.rebalance({ roles: ['j'], dryRun: true }));
  expect(moves).toMatchObject([{ role: 'j', result: 'already-right' }]);
});

test('options of the wrong kind are refused before anything is done', async () => {
  const world = jobWorld();
  const { admin } = await world.start('a', { every: '1h' });
  for (const call of [
    () => admin.trigger('j', { wait: '5s' }),
    () => admin.trigger('j', { wait: true, signal: new AbortController() }),
    () => admin.prune({ jobs: null }),
    () => admin.prune({ jobs: 'old' }),
    () => admin.rebalance({ roles: 'j' }),
  ]) {
    await expect(world.wait(call())).rejects.toMatchObject({ code: 'SOLOIST_CONFIG' });
  }
  await world.advance('2s');
  expect(await world.wait(admin.history('j'))).toEqual([]);
});
