import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/index.js';
import { launch, tempFolder, until } from '../servers/process.js';
import { startRedis } from '../servers/redis.js';
import { useServer } from '../support/server.js';

const server = useServer(startRedis);
const PEER = fileURLToPath(new URL('peer.js', import.meta.url));

function start(mode, ...args) {
  const peer = launch(process.execPath, [PEER, mode, server.url, ...args]);
  onTestFinished(() => peer.stop());
  return peer;
}
const eventsOf = (peers) =>
  peers
    .flatMap((peer) =>
      peer
        .output()
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
    )
    .sort((a, b) => a.at - b.at);

async function operator() {
  const cluster = await connect({ store: server.url, node: 'operator', ttl: '30s' });
  onTestFinished(() => cluster.close());
  return cluster;
}

test('12 roles are 4/4/4; a kill moves only its own; back under its name, the node gets the same four', async () => {
  const { admin } = await operator();
  const peers = ['a', 'b', 'c'].map((name) => start('roles', name));
  const settled = (count) => async () => {
    const { roles } = await admin.status();
    const ready = roles.length === 12 && roles.every((role) => role.leader && role.candidates.length === count);
    return ready && roles.map(({ leader }) => leader);
  };
  await until(settled(3));
  await admin.rebalance();
  const before = await until(settled(3));
  expect(before.toSorted().join('')).toBe('aaaabbbbcccc');

  await peers[2].stop();
  const killedAt = Number(process.hrtime.bigint() / 1000n);
  const during = await until(settled(2));
  expect(during).toEqual(before.map((leader) => (leader === 'c' ? expect.stringMatching(/^[ab]$/) : leader)));

  peers.push(start('roles', 'c'));
  expect(await until(settled(3))).toEqual(during);
  expect((await admin.rebalance()).filter(({ result }) => result === 'moved')).toHaveLength(4);
  expect(await until(settled(3))).toEqual(before);
  expect((await admin.rebalance()).map(({ result }) => result)).toEqual(Array(12).fill('already-right'));

  await until(() => eventsOf([peers[3]]).length === 4);
  const last = new Map();
  for (const event of eventsOf(peers)) {
    const previous = last.get(event.role);
    last.set(event.role, event);
    if (event.event !== 'granted' || !previous) continue;
    const died = previous.node === 'c' && previous.at < killedAt && event.at > killedAt;
    expect([previous.event === 'revoked' || died, event.token > previous.token]).toEqual([true, true]);
  }
});

test('3 processes of 4 waiters lose no update, see rising tokens and get even turns', async () => {
  const cluster = await operator();
  const counter = join(tempFolder({ counter: '0' }), 'counter');
  const gate = await cluster.lock('counter');
  const peers = ['a', 'b', 'c'].map((name) => start('locks', name, counter));
  await until(async () => (await cluster.admin.status()).locks[0].waiters.length === 12);
  await gate.release();
  expect((await Promise.all(peers.map(({ exited }) => exited))).map(({ code }) => code)).toEqual([0, 0, 0]);

  const events = eventsOf(peers);
  expect([readFileSync(counter, 'utf8'), events.map(({ count }) => count)]).toEqual(['360', [...Array(360).keys()]]);
  expect(events.every(({ token }, index) => index === 0 || token > events[index - 1].token)).toBe(true);
  const turns = [...new Set(events.map(({ waiter }) => waiter))].map(
    (w) => events.filter((e) => e.waiter === w).length,
  );
  expect(360 ** 2 / (12 * turns.reduce((sum, count) => sum + count ** 2, 0))).toBeGreaterThanOrEqual(0.99);
});
