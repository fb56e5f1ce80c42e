import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { serveDashboard } from '../../src/dashboard/serve.js';
import { connect } from '../../src/index.js';
import { manualClock, memoryStore } from '../../src/testing/index.js';

export const NEVER = { at: '2999-01-01T00:00:00Z' };

export async function join(store, node = 'pod-a', options = {}) {
  const cluster = await connect({ store, node, cluster: 'billing', rebalance: false, ...options });
  onTestFinished(() => cluster.close());
  return cluster;
}

/** One node on a clock that moves only when told to, with a job named "invoice". */
export async function stillCluster() {
  const clock = manualClock('2030-01-01T00:00:30Z');
  const store = memoryStore({ clock });
  const cluster = await join(store);
  await cluster.schedule('invoice', NEVER, () => {}).ready;
  await clock.advance(0);
  return { clock, store, cluster, admin: cluster.admin };
}

export async function serve(admin, options) {
  const { url, close } = await serveDashboard(admin, options);
  onTestFinished(close);
  return url;
}

/** A user's own server. */
export async function listen(listener) {
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/`;
}

/** Unlike fetch, this lets a test set Host and Origin. */
export async function send(url, { method = 'GET', headers } = {}) {
  const [response] = await once(request(url, { method, headers, agent: false }).end(), 'response');
  const body = await text(response);
  const json = body && response.headers['content-type']?.includes('json') ? JSON.parse(body) : undefined;
  return { status: response.statusCode, headers: response.headers, body, json };
}

export const look = (url, query = '', headers = {}) => send(`${url}view.json?${query}`, { headers });

export function press(url, action, name, headers = { origin: new URL(url).origin }) {
  return send(`${url}action.json?${new URLSearchParams({ do: action, name })}`, { method: 'POST', headers });
}

export const jobOf = async (admin, name) => (await admin.status()).jobs.find((job) => job.name === name);
