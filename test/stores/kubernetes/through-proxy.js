import { randomUUID } from 'node:crypto';
import { onTestFinished } from 'vitest';
import { startProxy } from '../../servers/kubernetes-proxy.js';
import { openStore } from '../../support/open-store.js';

export async function useProxy(server) {
  const proxy = await startProxy(server);
  onTestFinished(() => proxy.stop());
  return proxy;
}

/** Two store objects on a fresh cluster: `store` behind a proxy, and `direct`. */
export async function throughProxy(server, options) {
  const proxy = await useProxy(server);
  const cluster = randomUUID();
  const direct = await openStore(server.url, { cluster });
  const store = await openStore(server.urlVia(proxy.port), { cluster, ...options });
  return { proxy, cluster, direct, store };
}
