// The probes and metrics of `run --listen`.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Registry } from 'prom-client';
import { configError, messageOf, quote } from '../base/errors.js';
import type { Cluster } from '../index.js';
import { registerMetrics } from '../integrations/prometheus.js';

export async function listen(address: string) {
  const [, bracketed, named, port] = /^(?:\[(.+)\]:|([^:]*):)?(\d+)$/.exec(address) ?? [];
  if (!(Number(port) <= 65_535)) {
    throw configError(`--listen: ${quote(address)} is not an address.`, 'Write PORT, HOST:PORT, or :PORT for all.');
  }
  const registry = new Registry();
  const clusters: Cluster[] = [];
  let ready = false;

  const answer = async (path: string | undefined): Promise<[status: number, body: string, type?: string]> => {
    // A node rejoins by itself, so a store's outage is no reason to restart it.
    if (path === '/healthz') return [200, 'ok\n'];
    if (path === '/readyz') return ready && clusters.every((c) => c.connected) ? [200, 'ok\n'] : [503, 'not ready\n'];
    if (path === '/metrics') return [200, await registry.metrics(), registry.contentType];
    return [404, 'Try /healthz, /readyz or /metrics.\n'];
  };
  const server = createServer(async (request, response) => {
    const [status, body, type = 'text/plain; charset=utf-8'] = await answer(request.url?.split('?')[0]).catch(
      (error): [number, string] => [500, `${messageOf(error)}\n`],
    );
    response.writeHead(status, { 'content-type': type }).end(body);
  });
  const host = bracketed ?? named ?? '127.0.0.1';
  await once(server.listen(Number(port), host || undefined), 'listening').catch((cause) => {
    throw configError(`--listen: ${messageOf(cause)}.`, 'Choose another address.', { cause });
  });
  const bound = server.address() as AddressInfo;
  return {
    url: `http://${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}`,
    watch(cluster: Cluster) {
      clusters.push(cluster);
      registerMetrics(cluster, { registry });
    },
    setReady(value: boolean) {
      ready = value;
    },
  };
}
