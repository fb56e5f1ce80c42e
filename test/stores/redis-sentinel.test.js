import { randomUUID } from 'node:crypto';
import { Redis } from 'ioredis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { redisStore } from '../../src/stores/redis/index.js';
import { until } from '../servers/process.js';
import { startRedisSentinel } from '../servers/redis.js';
import { conformance } from '../support/conformance.js';
import { attempt, create, openStore, read } from '../support/open-store.js';
import { scenarios } from '../support/scenarios.js';
import { useServer } from '../support/server.js';

const server = useServer(startRedisSentinel);
conformance(server, { lacks: ['relay', 'wipe'] });
scenarios(server);

describe('Redis behind Sentinels', () => {
  const applied = (store, write) =>
    until(async () => {
      const outcome = await attempt(store, write);
      return outcome.status === 'applied' && outcome;
    });

  test('a failover to a lagging replica repeats no token, and loses nothing that waited for the replica', async () => {
    const cluster = randomUUID();
    const hasty = await openStore(server.url, { cluster });
    const careful = await openStore(`${server.url}&waitForReplicas=1`, { cluster, timeoutMs: 2000 });
    const kept = await applied(careful, create('locks/kept'));
    await careful.openSession({ id: 's', node: 'a' }, 60_000);
    expect(await hasty.examine()).toContainEqual(expect.objectContaining({ check: 'replication', level: 'warning' }));

    const { primary, replica } = await server.roles();
    await replica.freeze();
    await primary.command('CLIENT', 'KILL', 'TYPE', 'replica');
    const lost = await applied(hasty, create('locks/lost'));
    const [unsure, ...refused] = await Promise.all([
      attempt(careful, create('locks/unsure')),
      careful.renewSession('s').catch(({ code }) => code),
      read(careful, 'locks/lost').catch(({ code }) => code),
    ]);
    await server.failover(() => replica.thaw());

    expect(unsure.status).toBe('unknown');
    expect(refused).toEqual(['SOLOIST_UNREACHABLE', 'SOLOIST_UNREACHABLE']);
    expect((await applied(hasty, create('locks/lost'))).revision).toBeGreaterThan(lost.revision);
    expect((await until(() => read(careful, 'locks/kept'))).revision).toBe(kept.revision);
    expect(await careful.renewSession('s')).toBe(true);
  });

  test('nodes leave a primary that was replaced while it still takes writes', async () => {
    const sentinels = server.sentinels.map(({ port }) => ({ host: '127.0.0.1', port }));
    const client = new Redis({ sentinels, name: server.name, lazyConnect: true });
    const stores = [
      await openStore(server.url, { cluster: 'a' }),
      await openStore(redisStore(client), { cluster: 'b' }),
    ];
    const { primary, replica } = await server.roles();
    onTestFinished(() => server.rejoin());
    await server.promote();
    for (const [index, store] of stores.entries()) {
      const count = () => replica.command('HLEN', `soloist:{${'ab'[index]}}:records:locks`);
      await until(() => attempt(store, create(`locks/${randomUUID()}`)).then(count));
    }
    expect((await primary.command('ROLE'))[0]).toBe('master');
  });

  test('a silent Sentinel is passed over', async () => {
    await server.sentinels[0].freeze();
    onTestFinished(() => server.sentinels[0].thaw());
    const store = await openStore(server.url, { timeoutMs: 2000 });
    expect((await attempt(store, create('locks/a'))).status).toBe('applied');
  });

  test('the Sentinels get their own credentials', async () => {
    for (const sentinel of server.sentinels)
      await sentinel.command('ACL', 'SETUSER', 'app', 'on', '>right', '&*', '+@all');
    const open = (password) => openStore(`${server.url}&sentinelUsername=app&sentinelPassword=${password}`);
    expect((await attempt(await open('right'), create('locks/a'))).status).toBe('applied');
    await expect(open('wrong')).rejects.toMatchObject({ code: 'SOLOIST_FORBIDDEN' });
  });

  test('a Sentinel that is taken for a server, or does not know the name, is refused', async () => {
    for (const url of [`redis://127.0.0.1:${server.port}`, server.url.replace(/\?.*/, '')]) {
      await expect(openStore(url)).rejects.toMatchObject({
        code: 'SOLOIST_CONFIG',
        remedy: expect.stringContaining('?sentinel='),
      });
    }
    await expect(openStore(`${server.url}x`)).rejects.toThrow('No such master');
  });
});
