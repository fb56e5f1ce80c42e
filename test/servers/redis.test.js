import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { useServer } from '../support/server.js';
import { startRedisSentinel } from './redis.js';

const server = useServer(startRedisSentinel);

test('a failover goes through after a stall of the Sentinels, and leaves the new primary a replica', async () => {
  const before = await server.roles();
  await server.failover(async () => {
    await Promise.all(server.sentinels.map((sentinel) => sentinel.freeze()));
    await sleep(2500);
    for (const sentinel of server.sentinels) sentinel.thaw();
  });
  expect(await before.replica.command('INFO', 'replication')).toMatch(/role:master\s+connected_slaves:1/);
  expect(server.sentinels[0].output()).not.toContain('+tilt');
});
