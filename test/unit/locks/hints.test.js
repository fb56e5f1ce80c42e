import { expect, test } from 'vitest';
import { fleet } from './support.js';

const reads = (...nodes) => nodes.map(({ link }) => link.calls.splice(0).filter((call) => call === 'get').length);

test('a grant is heard at once by its node, and costs the rest of the line no read', async () => {
  const { world, a, b, c, ask } = await fleet();
  const first = await a.lock('n');
  const [second, third] = [await ask(b, 'n'), await ask(c, 'n')];
  reads(a, b, c);
  void first.release();
  await world.advance(0);
  expect([second.lock.valid, third, reads(a, b, c)]).toEqual([true, {}, [0, 1, 0]]);
  void second.lock.release();
  await world.advance(0);
  expect(third.lock.valid).toBe(true);
});

test("the other holders hear of a grant too, so that their own release isn't refused", async () => {
  const { world, a, b, c, ask } = await fleet();
  const [first, second] = [await a.lock('n', { permits: 2 }), await b.lock('n', { permits: 2 })];
  const third = await ask(c, 'n', { permits: 2 });
  void first.release();
  await world.advance(0);
  b.link.calls.length = 0;
  void second.release();
  await world.advance(0);
  expect([third.lock.valid, b.link.calls]).toEqual([true, ['write']]);
});

test('a waiter that has not heard of the last grant takes over when that holder dies', async () => {
  const { world, a, b, c, ask } = await fleet();
  const first = await a.lock('n');
  const [second, third] = [await ask(b, 'n'), await ask(c, 'n')];
  void first.release();
  await world.advance(0);
  b.freeze();
  await world.advance('11s');
  expect(third.lock.token).toBeGreaterThan(second.lock.token);
});

test('a grant whose write got no reply is hinted to all, as a later try may have granted to another', async () => {
  const { world, a, b, ask } = await fleet();
  const first = await a.lock('n');
  await ask(b, 'n');
  const hints = [];
  await (await world.store()).watch(({ keys }) => hints.push(...keys));
  a.link.intercept = async (operation, _args, send) => {
    const reply = await send();
    if (operation === 'write' && reply[0].status === 'applied') throw new Error('no answer');
    return reply;
  };
  void first.release();
  await world.advance(200);
  expect(hints).toEqual(['locks/n']);
});
