import { describe, expect, onTestFinished, test } from 'vitest';
import { parseAddress } from '../../src/stores/zookeeper/address.js';
import { Client, ensembleAt } from '../../src/stores/zookeeper/client.js';
import { loadCodec, op } from '../../src/stores/zookeeper/codec.js';
import { freePort, until } from '../servers/process.js';
import { startRelay } from '../servers/relay.js';
import { startZooKeeper } from '../servers/zookeeper.js';
import { conformance } from '../support/conformance.js';
import { attempt, create, openStore, read } from '../support/open-store.js';
import { scenarios } from '../support/scenarios.js';
import { useServer } from '../support/server.js';

const server = useServer(startZooKeeper);
conformance(server);
scenarios(server);

async function raw(steps) {
  const ensemble = ensembleAt(parseAddress(server.url), await loadCodec(), 15_000);
  const client = new Client(ensemble, { sessionTimeoutMs: 30_000, resume: false });
  return client.run(steps).finally(() => client.close());
}

describe('ZooKeeper', () => {
  test.each([
    'zookeeper://',
    'zookeeper:///chroot',
    'zookeeper://127.0.0.1:1,',
    'zookeeper://me:secret@127.0.0.1:99999',
    'zookeeper://secret@127.0.0.1:1',
    'zookeeper://127.0.0.1:1/a//b',
    'zookeeper://127.0.0.1:1/a/..',
    'zookeeper://127.0.0.1:1?password=secret',
  ])('refuses the URL %s', async (url) => {
    const error = await openStore(url).catch((thrown) => thrown);
    expect(error.code).toBe('SOLOIST_CONFIG');
    expect(error.message).not.toContain('secret');
  });

  test('the ttl is the one that the server grants', async () => {
    const store = await openStore(server.url);
    expect(await store.openSession({ id: 'long', node: 'n' }, 600_000)).toBe(60_000);
    expect(await store.examine()).toMatchObject([
      { check: 'access', level: 'warning' },
      { check: 'server', message: expect.stringContaining('from 200ms to 1m') },
    ]);
  });

  test('a session is not dead within a ttl of its renewal, even if its ephemeral node goes early', async () => {
    const store = await openStore(server.url, { cluster: 'early' });
    await store.openSession({ id: 's', node: 'n' }, 60_000);
    await raw((link) => link.transact([op.remove('/soloist/early/alive/s')]));
    expect(await store.declareDead('s')).toBe(false);
    expect(await store.renewSession('s')).toBe(false);
  });

  test('a chroot is made, and keeps clusters of one name apart', async () => {
    const [a, b] = await Promise.all(['/x/a', '/x/b/'].map((path) => openStore(server.url + path, { cluster: 'c' })));
    await attempt(a, create('jobs/é', 'text'));
    expect(await read(b, 'jobs/é')).toBeUndefined();
    expect((await raw((link) => link.read('/x/a/soloist/c/records/jobs/%C3%A9'))).text).toMatch(/^\w+\ntext$/);
  });

  test('nodes made with a password are closed to others', async () => {
    const as = (login) => openStore(`${server.url.replace('//', `//${login}`)}/closed`, { cluster: 'c' });
    const store = await as('me:p%40ss@');
    await store.openSession({ id: 's', node: 'n' }, 30_000);
    expect((await attempt(store, create('jobs/a'))).status).toBe('applied');
    expect((await store.examine())[0].level).toBe('ok');
    await expect(raw((link) => link.read('/closed/soloist/c/records/jobs/a'))).rejects.toThrow('NO_AUTH');
    for (const login of ['', 'me:wrong@']) {
      const error = await as(login).catch((thrown) => thrown);
      expect(error.code).toBe('SOLOIST_FORBIDDEN');
      expect(error.message).not.toContain('wrong');
    }
  });

  test('a session moves past hosts that are down or silent', async () => {
    const relays = [await startRelay(server.port), await startRelay(server.port)];
    onTestFinished(() => Promise.all(relays.map((relay) => relay.stop())));
    const url = server.urlVia(await freePort(), ...relays.map(({ port }) => port));
    relays[1].cut();
    const store = await until(() => openStore(url, { timeoutMs: 1000 }));
    await store.openSession({ id: 's', node: 'n' }, 60_000);
    relays[0].cut();
    relays[1].heal();
    await until(() => store.renewSession('s'));
    expect(await until(() => store.listSessions())).toEqual([{ id: 's', node: 'n', expired: false }]);
  });

  test('lists a kind whose names pass the packet limit, after a batch that does', async () => {
    const store = await openStore(server.url);
    for (let batch = 0; batch < 4; batch++) {
      const writes = Array.from({ length: 500 }, (_, i) => create(`jobs/${'é'.repeat(100)}${batch}-${i}`));
      expect((await store.write(writes)).filter(({ status }) => status !== 'applied')).toEqual([]);
    }
    expect(await store.list('jobs')).toHaveLength(2000);
  });

  test('sessions, records and hints outlast a restart of the server', async () => {
    const store = await openStore(server.url);
    const heard = [];
    await store.watch(({ keys = [] }) => heard.push(...keys));
    await store.openSession({ id: 's', node: 'n' }, 60_000);
    const { revision } = await attempt(store, create('jobs/a'));
    await server.kill();
    await expect(store.renewSession('s')).rejects.toMatchObject({ code: 'SOLOIST_UNREACHABLE' });
    await server.restart();
    expect(await store.renewSession('s')).toBe(true);
    // A server that is starting can accept the watcher's connection and never answer, which costs one call.
    expect((await until(() => read(store, 'jobs/a'))).revision).toBe(revision);
    await until(() => store.hint(['jobs/a']).then(() => heard.includes('jobs/a')));
  });
});
