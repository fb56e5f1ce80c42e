// Expiry, watches and throttling, with a real API server misbehaving in one way at a time.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { until } from '../../servers/process.js';
import { attempt, create, openStore, read } from '../../support/open-store.js';
import { throughProxy } from './through-proxy.js';

async function opened(store, ttlMs) {
  const id = randomUUID();
  await store.openSession({ id, node: 'node' }, ttlMs);
  return id;
}

export function faults(server) {
  describe('expiry', () => {
    test("a newcomer tells a long-dead session from a renewed one by the server's timestamps", async () => {
      const { direct, cluster } = await throughProxy(server);
      const [dead, alive] = [await opened(direct, 1000), await opened(direct, 1000)];
      const firstLook = async () => {
        const newcomer = await openStore(server.url, { cluster });
        await direct.renewSession(alive);
        const { expired } = await newcomer.poll();
        await sleep(200);
        return expired.length > 0 && expired;
      };
      expect(await until(firstLook)).toEqual([dead]);
      expect(await (await openStore(server.url, { cluster })).declareDead(dead)).toBe(true);
    });

    test('an API server whose clock is an hour ahead expires nothing for a node that has been looking', async () => {
      const { direct, store, proxy } = await throughProxy(server);
      await store.poll();
      const id = await opened(direct, 30_000);
      proxy.intercept = (call) => {
        call.headers = { date: new Date(Date.now() + 3_600_000).toUTCString() };
      };
      expect(await store.declareDead(id)).toBe(false);
      expect((await store.poll()).expired).toEqual([]);
    });

    test('a renewal that lands between the judgement and the delete wins', async () => {
      const { direct, store, proxy } = await throughProxy(server);
      const id = await opened(direct, 200);
      await until(async () => (await store.poll()).expired.includes(id));
      proxy.intercept = ({ verb }) => verb === 'delete' && direct.renewSession(id);
      expect(await store.declareDead(id)).toBe(false);
      expect(proxy.sent('delete')).toMatchObject([{ status: 409 }]);
      expect(await direct.renewSession(id)).toBe(true);
    });

    test('a 404 that is not from the API server proves no death', async () => {
      const { direct, store, proxy } = await throughProxy(server);
      const id = await opened(direct, 30_000);
      proxy.intercept = (_, response) => response.writeHead(404).end('default backend');
      await expect(store.declareDead(id)).rejects.toMatchObject({ code: 'SOLOIST_UNREACHABLE' });
      await expect(store.renewSession(id)).rejects.toMatchObject({ code: 'SOLOIST_UNREACHABLE' });
    });

    test("a dead session cannot renew while someone's finalizer keeps its object", async () => {
      const { direct, store, proxy } = await throughProxy(server);
      const id = await opened(store, 200);
      await store.renewSession(id);
      const [{ path }] = proxy.sent('patch');
      await server.call('PATCH', path, { metadata: { finalizers: ['example.com/backup'] } });
      await until(() => direct.declareDead(id));
      expect(await store.renewSession(id)).toBe(false);
      expect(await direct.listSessions()).toEqual([]);
    });
  });

  describe('watches', () => {
    test('polls at rest are answered from the watch, and still show what changes', async () => {
      const { direct, store, proxy } = await throughProxy(server);
      const first = await opened(direct, 60_000);
      const hints = [];
      await store.watch((hint) => hints.push(hint));
      await direct.announce(['roles/a']);
      await until(() => hints.length > 0);
      const second = await opened(direct, 60_000);
      await until(() => proxy.sent('watch')[0].text.includes(second));
      await direct.closeSession(first);
      await until(() => hints.length > 1);
      for (let polls = 0; polls < 50; polls++) {
        expect(await store.poll()).toEqual({ changes: hints[0].after, sessions: second, expired: [] });
      }
      // The second is the periodic list, on a machine that stalled.
      expect(proxy.sent('list').length).toBeLessThanOrEqual(2);
    });

    test('a watch that ends with 410 lists again, backs off, and then hints again', async () => {
      const { direct, store, proxy } = await throughProxy(server);
      const id = await opened(direct, 60_000);
      // A restarted server has forgotten its early history, and nothing else.
      await server.restart();
      await until(() => direct.renewSession(id));
      proxy.intercept = ({ verb, query }) => {
        if (verb === 'watch' && proxy.sent('watch').length <= 2) query.set('resourceVersion', '1');
      };
      const hints = [];
      await store.watch((hint) => hints.push(hint));
      await until(() => proxy.sent('watch')[2]?.status === 200);
      const [first, second, third] = proxy.sent('watch');
      expect([first, second].map(({ text }) => JSON.parse(text).object.code)).toEqual([410, 410]);
      expect(third.atMs - first.atMs).toBeGreaterThan(700);
      expect(proxy.sent('list')).toHaveLength(3);
      await direct.announce(['roles/a']);
      await expect.poll(() => hints).toMatchObject([{ keys: ['roles/a'] }]);
    });

    test('a watch that goes silent hides neither a renewal nor a death, and is replaced', async () => {
      const { direct, store, proxy } = await throughProxy(server, { timeoutMs: 2000 });
      const id = await opened(direct, 1500);
      const hints = [];
      await store.watch((hint) => hints.push(hint));
      await direct.hint(['locks/a']);
      await until(() => hints.length > 0);
      proxy.silent = true;
      await sleep(500);
      const renewedAtMs = performance.now();
      await direct.renewSession(id);
      await until(async () => (await store.poll()).expired.includes(id));
      expect(performance.now() - renewedAtMs).toBeGreaterThanOrEqual(1500);
      proxy.silent = false;
      await until(() => proxy.sent('watch')[1]?.status === 200);
      await direct.hint(['locks/b']);
      await expect.poll(() => hints.at(-1)).toEqual({ keys: ['locks/b'] });
    });
  });

  describe('throttling', () => {
    test('a 429 is waited out by every call but a renewal, and the write is made once', async () => {
      const { direct, store, proxy } = await throughProxy(server);
      const id = await opened(store, 30_000);
      proxy.calls.length = 0;
      proxy.intercept = (_, response) => {
        if (proxy.calls.length === 1) response.writeHead(429, { 'retry-after': '2' }).end('Too many requests');
      };
      const writing = attempt(store, create('locks/a'));
      await until(() => proxy.calls.length > 0);
      await store.renewSession(id);
      await Promise.all([store.now(), writing]);
      const [refused, renewal, ...later] = proxy.calls;
      expect(renewal.verb).toBe('patch');
      expect(later.map(({ verb }) => verb).sort()).toEqual(['create', 'get']);
      for (const { atMs } of later) expect(atMs - refused.atMs).toBeGreaterThan(1990);
      expect(await read(direct, 'locks/a')).toMatchObject({ revision: (await writing).revision });
    });

    test('a pause that outlasts the deadline fails the call, and says why', async () => {
      const { store, proxy } = await throughProxy(server, { timeoutMs: 2000 });
      proxy.calls.length = 0;
      proxy.intercept = (_, response) => response.writeHead(429, { 'retry-after': '30' }).end('Too many requests');
      await expect(store.poll()).rejects.toThrow('throttling this client (429)');
      expect(proxy.calls).toHaveLength(1);
    });
  });
}
