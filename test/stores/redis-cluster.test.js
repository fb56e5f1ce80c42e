import { Cluster } from 'ioredis';
import { createCluster } from 'redis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { redisStore } from '../../src/stores/redis/index.js';
import { startRedisCluster } from '../servers/redis.js';
import { conformance } from '../support/conformance.js';
import { attempt, create, openStore, read, replace } from '../support/open-store.js';
import { scenarios } from '../support/scenarios.js';
import { useServer } from '../support/server.js';

const server = useServer(startRedisCluster);
conformance(server, { lacks: ['relay'] });
scenarios(server);

describe('Redis Cluster', () => {
  const sources = {
    'a URL with one node': async () => `redis://127.0.0.1:${server.port}`,
    'an ioredis Cluster': async () => {
      const client = new Cluster([{ host: '127.0.0.1', port: server.port }], { lazyConnect: true });
      onTestFinished(() => client.disconnect());
      return redisStore(client);
    },
    'a redis cluster client': async () => {
      const client = await createCluster({ rootNodes: [{ url: `redis://127.0.0.1:${server.port}` }] }).connect();
      onTestFinished(() => client.destroy());
      return redisStore(client);
    },
  };

  test.each(Object.keys(sources))('%s follows a slot that moves, with braces in every name', async (kind) => {
    const cluster = `{}${kind}}`;
    const store = await openStore(await sources[kind](), { cluster });
    const heard = [];
    await store.watch(({ keys }) => heard.push(keys));
    await store.openSession({ id: 's', node: '{n}' }, 60_000);
    const [first] = await store.write([create('locks/{a}'), create('jobs/{b}'), create('roles/{}')]);
    let during;
    await server.moveSlot(`{${encodeURIComponent(cluster)}}`, async (from) => {
      await from.command('CONFIG', 'RESETSTAT');
      during = Promise.all([attempt(store, replace('locks/{a}', first)), store.renewSession('s')]);
      await expect.poll(() => from.command('INFO', 'errorstats')).toContain('errorstat_ASK');
    });
    expect(await during).toMatchObject([{ status: 'applied' }, true]);
    expect((await read(store, 'locks/{a}')).value).toBe('w');
    await store.announce(['locks/{a}']);
    await expect.poll(() => heard).toContainEqual(['locks/{a}']);
  });

  test('nodes pass over a primary that died, and find the replica that took its place', async () => {
    const dying = await server.ownerOf('{heir}');
    const other = server.nodes.find((node) => node !== dying);
    const url = `redis://127.0.0.1:${dying.port},127.0.0.1:${other.port}`;
    const store = await openStore(url, { cluster: 'heir' });
    await store.openSession({ id: 's', node: 'a' }, 60_000);
    const first = await attempt(store, create('locks/a'));
    await server.replaceOwner('{heir}');
    await expect.poll(() => store.renewSession('s')).toBe(true);
    const newcomer = await openStore(url, { cluster: 'heir' });
    expect((await attempt(newcomer, replace('locks/a', first))).status).toBe('applied');
  });
});
